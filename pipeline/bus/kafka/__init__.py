"""The adapter to Faust, and the clients of Kafka."""
