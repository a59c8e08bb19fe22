"""Going on from a saved model, without learning a row twice."""
