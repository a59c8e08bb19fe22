"""What a variant does to the rows before it learns or scores them."""
