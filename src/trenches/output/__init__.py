"""What Trenches writes: files that appear whole, tables, and text for a terminal."""
