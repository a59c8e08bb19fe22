"""What Trenches writes: atomically replaced files, tables, and text for a terminal."""
