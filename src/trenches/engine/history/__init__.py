"""Counts of each value's past rows and clicks, and the boosted trees that correct a blend by them."""
