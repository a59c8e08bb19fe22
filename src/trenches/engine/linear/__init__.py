"""Logistic regression: one weight for each feature."""
