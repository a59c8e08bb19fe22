"""Downpour-style training on Ray: workers learn from parts of the input, and shards hold the table."""
