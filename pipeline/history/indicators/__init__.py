"""Lists of bad addresses and domains: reading them, keeping them, and matching traffic."""
