"""Everything that a model holds."""
