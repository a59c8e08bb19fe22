"""The kinds of model that can be learned on a working set."""
