"""The table of features, the update rules, and the one loop that learns."""
