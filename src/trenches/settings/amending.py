"""The settings that no amendment can change, each with its reason."""

FIXED = {
    "buckets_per_octave": "the stored keys stand for the old buckets",
    "position": "that column's weights are kept apart from the first row on",
    "stage": "the labels of staged rows mean something else",
    "precision": "the records are laid out for it",
    "shared_value": "the records are laid out for it",
    "negative_rate": "the weights were learned from logs downsampled at the old rate",
    "seed": "the draws made so far, such as each bag's features, depend on it",
    "auto": "its variants would learn from nothing",
    "rate": "the stored n would mean something else",
    "bags": "each bag has learned its own part of the features",
    "dropout": "the weights were learned for the old share",
    "normalize": "the weights were learned for the old scale",
    "hash_bits": "hashed keys cannot be told apart again",
    "prior": "the weights have learned what the click rate does not explain, or all of it",
}
