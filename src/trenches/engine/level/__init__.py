"""The level of the predictions: the click rate so far, and a shift fitted on recent rows."""
