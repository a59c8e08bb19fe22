"""An S3 server and a Kafka cluster on loopback, for the benchmark and the tests."""
