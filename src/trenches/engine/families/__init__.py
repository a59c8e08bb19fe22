"""The kinds of model that can be learned."""
