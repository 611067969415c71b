"""The detector's stages as agents. `Agent` says what each must keep to."""
