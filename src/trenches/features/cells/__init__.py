"""What the cells of one column mean: keys, numbers, labels, weights and times."""
