"""Delta tables: their live rows, and what was added since a version."""
