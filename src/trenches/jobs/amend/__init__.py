"""Changes a trained model, and keeps what it has learned."""
