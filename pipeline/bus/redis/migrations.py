"""How the keys of an earlier layout become today's. A released step never changes.

A step reads through the client, and queues its writes in the transaction that raises the layout's
version. Models, entities, open alerts and blocks carry formats of their own, and migrate when
they are read.
"""

from collections.abc import Callable, Mapping
from typing import Any


def _one_grouper(
    redis: Any, transaction: Any, key: Callable[[str], str], partitions: Mapping[str, int]
) -> None:
    """Layout 1 had a grouper on each partition. The first takes over all their open alerts."""
    transaction.delete(key("scoring"))  # how far `score` had come, whichever worker wrote last
    for partition in range(1, partitions["flagged"]):
        if journal := redis.lrange(key(f"state:flagged:{partition}"), 0, -1):
            transaction.rpush(key("state:flagged:0"), *journal)
            transaction.delete(key(f"state:flagged:{partition}"))


def _same_keys(*_: object) -> None:
    """Layout 3 differs only in the formats of its values, which no worker of layout 2 can read."""


STEPS = (_one_grouper, _same_keys)  # each leads from its layout to the next
