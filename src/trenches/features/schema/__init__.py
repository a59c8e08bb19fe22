"""The role and the kind of each column, and the checks on them."""
