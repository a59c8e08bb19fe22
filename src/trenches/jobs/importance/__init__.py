"""What each column is worth: the change in LogLoss when its values are shuffled among the rows."""
