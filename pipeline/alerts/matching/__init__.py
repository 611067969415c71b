"""Finding the records that rules and verdicts match, however many of those there are."""
