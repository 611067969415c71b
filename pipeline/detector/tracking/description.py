"""What each record says by itself, as arrays.

It depends on no model and on no earlier record. So a run on files describes the next batch on
another core, and the stages that follow seldom need to touch a text.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags
from pipeline.columns import extended, without
from pipeline.detector.tracking import assembly
from pipeline.identity.peers import standing_codes
from pipeline.keys import Keys, mix, text_keys
from pipeline.records.kinds import FLOWS, Observed, kind_of_batch
from pipeline.relations.keyed import port_key
from pipeline.relations.schema import LOOKUPS
from pipeline.signals.lookups import describe_names


@dataclass(frozen=True)
class Description:
    observed: Observed  # fields of `Observations`
    assembled: Observed  # what `assemble` reads beside those
    keys: dict[str, Keys]  # of each flow's `host`, and of the `address` of its destination

    @classmethod
    def of(cls, identified: pl.DataFrame) -> Self:
        kind = kind_of_batch(identified)
        own = kind.observe(identified)
        own |= {name: identified[name].to_numpy(writable=True) for name in ("key", "shard")}
        own |= {"port": kind.port_keys(identified), "peer": own["key"]}
        keys, assembled = {}, {}
        if kind is FLOWS:
            flows = with_domains_as_peers(identified, own["public_lookup"])
            keys = {"host": text_keys(flows["host"]), "address": text_keys(flows["dst_ip"])}
            assembled = assembly.describe(flows, keys["address"], own["port"])
            own["peer"] = text_keys(flows["peer"])
            _describe_lookups(flows, own)
        own["pair"] = mix(own["key"], own["peer"])
        own["is_named"] = _is_named(own)
        own["standing"] = _standings(flows, own) if kind is FLOWS else np.zeros_like(own["shard"])
        return cls(own | describe_names(identified, own["lookup"]), assembled, keys)

    def __getitem__(self, rows: slice) -> Self:
        parts = (self.observed, self.assembled, self.keys)
        return type(self)(*({name: each[rows] for name, each in part.items()} for part in parts))


def with_domains_as_peers(flows: pl.DataFrame, public_lookups: Flags) -> pl.DataFrame:
    """The peer of a lookup is its domain, and the resolver only if it has none."""
    if not public_lookups.any():
        return flows
    peers = flows["query_domain"].zip_with(pl.Series(public_lookups), flows["peer"])
    return extended(without(flows, "peer"), peer=peers)


def _describe_lookups(flows: pl.DataFrame, own: Observed) -> None:
    """A lookup is judged as a visit to its domain, and not as a connection to the resolver."""
    if (lookup := own["lookup"]).any():
        own["internal"] &= ~own["public_lookup"]
        own["unanswered"][lookup] = flows["nxdomain"].eq_missing(True).to_numpy()[lookup]
        own["housekeeping"] &= ~lookup
        own["port"][lookup] = port_key(LOOKUPS, None)


def _is_named(own: Observed) -> Flags:
    outward = ~(own["inbound"] | own["multicast"])
    named: Flags = (own["has_domain"] & ~own["unconfirmed"]) | (own["public_lookup"] & outward)
    return named


def _standings(flows: pl.DataFrame, own: Observed) -> np.ndarray:
    """An outside peer is known by its name if that can be trusted, and else by its address."""
    outside = np.flatnonzero(~(own["internal"] | own["multicast"]))
    ends = pl.concat([flows[name] for name in ("peer", "src_ip", "dst_ip")])
    end = np.where(own["is_named"][outside], 0, 2 - own["inbound"][outside])
    standings = np.zeros(len(flows), np.uint8)
    standings[outside] = standing_codes(ends[end * len(flows) + outside])
    return standings
