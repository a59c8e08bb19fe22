"""The vocabulary, which gives each feature its id, and the arrays by id."""
