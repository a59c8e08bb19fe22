"""From blocks of cells to rows of 64-bit keys and their values."""
