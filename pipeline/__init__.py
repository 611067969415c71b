"""rarepath finds compromised hosts in Zeek, Suricata and flow logs, and explains each alert."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.api import detect, train

__all__ = ["detect", "train"]


def __getattr__(name: str) -> object:
    """Import the numerical code on first use, so that `rarepath --help` does not wait for it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("pipeline.api"), name)
