"""The hash table that holds each feature's state, and the filters that guard it."""
