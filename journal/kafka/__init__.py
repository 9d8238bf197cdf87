"""A log as a Kafka topic."""
