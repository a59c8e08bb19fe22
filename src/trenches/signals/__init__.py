"""A registry of signals, their versions, and the models that consume them."""
