"""What a namespace keeps in Redis."""
