"""Every signal. Settings, score columns, alert kinds and stored state all follow from this list."""

from pkgutil import resolve_name
from typing import Any

from pipeline.signals.interface import Signal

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
    "long_lived:LongLived",
    "spread:Spread",
    "spraying:Spraying",
    "hop:Hop",
    "role:Role",
    "dns_tunnel:DnsTunnel",
)

_CLASSES: list[type[Signal[Any]]] = [resolve_name(f"pipeline.signals.{each}") for each in _LISTED]
SIGNALS = {signal.name: signal for signal in _CLASSES}
KINDS = {kind.name: kind for kind in sorted((s.kind for s in _CLASSES), key=lambda kind: kind.rank)}
PUBLISHED = tuple(name for signal in _CLASSES for name in signal.published)
# What sentences read of a record beside its own fields: two facts about its peer, and measures.
_QUOTED_MEASURES = (name for signal in _CLASSES for name in signal.quoted)
QUOTED = ("peer_clients", "peer_first_seen", *dict.fromkeys(_QUOTED_MEASURES))
JUDGES = tuple(signal.name for signal in _CLASSES if signal.judges)
