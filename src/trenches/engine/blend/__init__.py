"""Predicts with a weighted mean of the variants, and finds its weights along the way."""
