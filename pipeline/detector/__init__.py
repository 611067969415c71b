"""The stages, the model and the embedded runner."""
