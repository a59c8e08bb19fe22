"""The HTTP server: predictions, and a learner behind a durable log of impressions and clicks."""
