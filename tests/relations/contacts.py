"""Contacts and memories of relations, made by hand."""

import numpy as np
import polars as pl

from pipeline.relations import Relations
from pipeline.relations.schema import CONTACT
from tests.flows import ORDINARY, flows
from tests.signals.measuring import observed

NOW, DAY = ORDINARY["ts"], 86_400.0
LAST_WEEK = NOW - 7 * DAY
CLIENT, SERVER = ORDINARY["src_ip"], ORDINARY["dst_ip"]
_USUAL = {
    "client": CLIENT, "server": SERVER, "proto": "tcp", "port": 443, "direction": "outbound",
    "connections": 1, "answered": True, "flagged": None, "address": None, "proxied": False,
}  # fmt: skip


def contacts(count=1, at=LAST_WEEK, **columns):
    """A column is one value for all, or a sequence."""
    given = dict.fromkeys(CONTACT, 0) | _USUAL | {"first": at, "last": at} | columns
    return pl.DataFrame(
        pl.Series(name, list(value) if np.ndim(value) else [value] * count, strict=False)
        for name, value in given.items()
    ).cast(CONTACT)


def hosts(count, net="10.0.1"):
    return [f"{net}.{number}" for number in range(1, count + 1)]


def baseline(*frames):
    return Relations().merged(pl.concat(frames), baseline=True)


def later(relations, *frames):
    for frame in frames:
        relations = relations.merged(frame, baseline=False)
    return relations


def asked(relations, client=CLIENT, server=SERVER, port=443, at=NOW, **columns):
    """What the memory knows about one flow."""
    ends = {"src_ip": client, "dst_ip": server, "dst_port": port}
    return observed(flows(1, ts=at, **ends | columns), relations).familiar


def is_known(relations, **whose):
    return asked(relations, **whose).relation_newness[0] == 0
