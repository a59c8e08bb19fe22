"""What takes features out of a table as it learns: a bound, and forgetting."""
