"""Metrics of predictions, accumulated batch by batch in bounded memory."""
