"""The stages as Faust agents, on Kafka and Redis."""
