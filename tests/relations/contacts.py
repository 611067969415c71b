"""Contacts and memories of relations, made by hand."""

from dataclasses import replace

import numpy as np
import polars as pl

from pipeline.keys import text_keys
from pipeline.relations import Familiarity, Relations
from pipeline.relations.keyed import port_keys
from pipeline.relations.schema import CONTACT
from tests.flows import ORDINARY

NOW, DAY = ORDINARY["ts"], 86_400.0
CLIENT, SERVER = ORDINARY["src_ip"], ORDINARY["dst_ip"]
_USUAL = {
    "client": CLIENT, "server": SERVER, "proto": "tcp", "port": 443, "direction": "outbound",
    "connections": 1, "answered": True, "suspect": False, "hostile": False,
    "address": None, "proxied": False,
}  # fmt: skip


def contacts(count=1, at=NOW, **columns):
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


def asked(relations, client=CLIENT, server=SERVER, port=443, at=NOW):
    """What the memory knows about one record."""
    ends = (text_keys(pl.Series([end])) for end in (client, server))
    ports = port_keys(pl.Series(["tcp"]), pl.Series([port]))
    return Familiarity(relations.index, True, *ends, ports, np.array([at]))


def knowing(checkpoint, *frames):
    """The checkpoint with these contacts for its whole baseline of relations."""
    return replace(checkpoint, model=replace(checkpoint.model, relations=baseline(*frames)))
