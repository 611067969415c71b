"""From the alerts topic to its destinations."""
