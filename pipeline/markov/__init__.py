"""The extensible Markov model and its metrics."""
