"""Held-out LogLoss on real logs, beside LightGBM and CatBoost."""
