"""Fitting a first model to a baseline, and making each later version."""
