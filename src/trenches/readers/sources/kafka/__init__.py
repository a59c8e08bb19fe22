"""Kafka topics, whose offsets are saved in the model and never in the broker."""
