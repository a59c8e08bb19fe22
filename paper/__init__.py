"""The comparisons of "Ad Click Prediction: a View from the Trenches", run on other logs."""
