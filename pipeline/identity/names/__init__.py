"""Names for the ends of flows, from the sensor's own logs. Nothing is resolved over the network."""

from pipeline.identity.names.joining import Names

__all__ = ["Names"]
