"""From bytes to blocks of rows: delimited text, JSON Lines, Parquet, Arrow and sparse text."""
