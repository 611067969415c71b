"""Attacks added to a copy of a network's own logs, to see which of them would be found."""
