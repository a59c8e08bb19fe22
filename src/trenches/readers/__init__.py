"""From files and frames to blocks of rows, in input order."""
