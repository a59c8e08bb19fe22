"""The learner's settings, as every program gets them on its command line."""

ALPHA, BETA, L1, L2 = "0.1", "1", "1", "1"
PEER_HASH_BITS = "24"
