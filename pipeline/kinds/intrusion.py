"""Findings of different stages add up, on one device or on devices that hops link."""

from pipeline.durations import DAY
from pipeline.kinds.kind import Kind, always

KIND = Kind(
    "intrusion",
    meaning="Findings of different stages add up on one device, or on devices that hops link. Some "
    "may be too weak to alert by themselves.",
    harmless="An administrator's new machine does this, and a penetration test.",
    check="Begin with the first host, at the time of the first stage.",
    is_attack=always,
    quiet=3 * DAY,
)
