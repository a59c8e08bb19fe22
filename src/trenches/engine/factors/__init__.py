"""Factorisation machines: a linear model, and a term for each pair of features from two fields."""
