"""A version of the model, its baseline, and the archive that stores them."""
