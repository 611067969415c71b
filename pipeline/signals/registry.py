"""Every signal. Settings, score columns, alert kinds and stored state all follow from this list."""

from pkgutil import resolve_name
from typing import Any

from pipeline.signals.interface import Signal

# Where two signals give a record equal evidence, the earlier one is its cause.
_LISTED = (
    "novelty:Novelty",
    "unfamiliar:Unfamiliar",
    "repeats:Repeats",
    "dwell:Dwell",
    "order:Order",
    "reach:Reach",
    "entropy:Entropy",
    "pace:Pace",
    "fan_out:FanOut",
    "rhythm:Rhythm",
    "volume:Volume",
)

_CLASSES: list[type[Signal[Any]]] = [resolve_name(f"pipeline.signals.{each}") for each in _LISTED]
SIGNALS = {signal.name: signal for signal in _CLASSES}
KINDS = {kind.name: kind for kind in sorted((s.kind for s in _CLASSES), key=lambda kind: kind.rank)}
PUBLISHED = tuple(name for signal in _CLASSES for name in signal.published)
QUOTED = tuple(name for signal in _CLASSES for name in signal.quoted)
