"""From flagged records to alerts."""
