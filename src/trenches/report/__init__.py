"""What a run measured, for people: in words, and as a page."""
