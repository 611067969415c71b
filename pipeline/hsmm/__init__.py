"""The hidden semi-Markov model."""
