"""The three stages, each a function from one batch of records to the next."""
