"""From a cell to its key. This is the permanent specification of `docs/keys.md`."""
