"""DNS tunnel: a client keeps asking for new names under one rare domain, and so sends data."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.keys import Keys, mix, text_keys
from pipeline.records.ports import DNS_PORT
from pipeline.relations.keyed import port_keys
from pipeline.relations.lookup import Lookup
from pipeline.signals.activity import Activity, Kind
from pipeline.signals.baselines import Training
from pipeline.signals.interface import SLACK, Advice, Signal, amount_strength
from pipeline.signals.observations import Column, ModelView, Observations, Rows, State, Traits
from pipeline.words import counted, size

DOMAINS = State(
    "queried_domains",
    [Column("names", "f4"), Column("name_bytes", "f4"), Column("asked", "f8")],
    rows_per_shard=2048,
)

FADING_SECONDS = 86_400.0  # so that a few queries an hour add up
A_NAME = 8  # characters that a name counts for beside its own, so that many short ones count too
LEAST = 1500.0  # characters; each host that connects to the domain allows as many again
FEWEST_NAMES = 12
DOUBLED_AT = 10.0
# Reputation services are asked about hashes, which look like a tunnel's names. A domain is such a
# service if in the baseline this many hosts asked this many characters of it.
SHARED_BY, NOTABLE = 3, 200.0
QUIET = 6 * 3600.0  # seconds for which its alert waits for more


def _sentence(activity: Activity) -> str:
    names, sent = activity.highest["query_names"], activity.highest["query_name_bytes"]
    return (
        f"looked up about {counted(round(names), 'different name')} under "
        f"{activity.peak['query_domain']} on {activity.named_ports} within a day, holding "
        f"{size(sent)}, such as {activity.peak['query']}: this looks like a DNS tunnel"
    )


class Measures(NamedTuple):
    query_names: Floats  # distinct, fading; 0 on flows that asked for no new name
    query_name_bytes: Floats
    query_domain_key: Keys


@dataclass(frozen=True)
class DnsTunnel(Signal[Measures]):
    name = "dns_tunnel"
    kind = Kind("dns_tunnel", 12, _sentence, specific=True, habitual=False, peer="query_domain")
    measures = Measures
    quoted = ("query_names", "query_name_bytes")
    every_row = needs_hosts = True

    # What the baseline allows: `key` is that of a shared domain, or of one entity and a domain.
    usual: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema={"key": pl.UInt64, "load": pl.Float64})
    )

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        return [DOMAINS]

    def measure(self, seen: Observations) -> Measures:
        records, count = seen.records, len(seen.key)
        measured = Measures(np.zeros(count), np.zeros(count), np.zeros(count, np.uint64))
        if "queries" not in records:
            return measured
        asks = records["queries"].is_not_null() & records["query_domain"].is_not_null()
        rows = np.flatnonzero(asks.to_numpy() & ~seen.inbound & ~_is_resolver(seen))
        domains = measured.query_domain_key[rows] = text_keys(records["query_domain"][rows])
        claimed = seen.claim(DOMAINS.table, mix(seen.key[rows], domains), seen.shard[rows])
        added = records[rows].select("queries", "query_bytes").fill_null(0).cast(pl.Float64)
        sums = _add(*claimed, seen.clock[rows], added.to_numpy(order="c", writable=True))
        measured.query_names[rows], measured.query_name_bytes[rows] = sums
        return measured

    def fit(self, training: Training) -> Self:
        load = pl.col("query_name_bytes") + A_NAME * pl.col("query_names")
        highest = (
            training.records.filter(load >= NOTABLE)
            .group_by("key", domain=pl.col("query_domain_key").cast(pl.UInt64))
            .agg(load=load.max().cast(pl.Float64))
        )
        own = highest.select(key=mix(*highest[["key", "domain"]].to_numpy().T), load="load")
        shared = highest.group_by(key="domain").len().filter(pl.col("len") >= SHARED_BY)
        return type(self)(pl.concat([own, shared.select("key", load=math.inf)]).sort("key"))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        strength = np.zeros(len(traits.key))
        if not len(rows := np.flatnonzero(measured.query_names >= FEWEST_NAMES)):
            return strength
        domains, index = measured.query_domain_key[rows], traits.familiar.index
        usual = Lookup.of(self.usual)
        own, shared = (
            usual["load"][usual.find(k)] for k in (mix(traits.key[rows], domains), domains)
        )
        clients = index.servers["clients"][index.servers.find(domains)]
        least = np.where(clients >= index.crowd, math.inf, LEAST * (1 + clients))
        load = measured.query_name_bytes[rows] + A_NAME * measured.query_names[rows]
        limits = np.maximum(least, SLACK * np.maximum(own, shared))
        strength[rows] = amount_strength(load, limits, DOUBLED_AT)
        return strength

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        flagged = evidence > 1
        subjects = measured.query_domain_key.astype(np.uint64) * flagged
        return Advice(quiet=np.where(flagged, QUIET, 0.0), subject=subjects)


def _is_resolver(seen: Observations) -> Flags:
    """Inside hosts ask it, and it repeats their queries. They are charged, where they are seen."""
    services = seen.familiar.index.services
    port = port_keys(pl.Series(["udp"]), pl.Series([DNS_PORT]))
    clients: Integers = services["inside_clients"][services.find(mix(seen.familiar.client, port))]
    return clients > 0


@compiled
def _add(rows: Rows, slots: Integers, fresh: Flags, clocks: Floats, added: Floats) -> Floats:
    """`added` is (records, 2): names and bytes. Returns (2, records): their sums."""
    sums = np.empty((2, len(slots)))
    for record in range(len(slots)):
        row = rows[slots[record]]
        left = (
            0.0 if fresh[record] else math.exp(-abs(clocks[record] - row["asked"]) / FADING_SECONDS)
        )
        row["names"] = left * row["names"] + added[record, 0]
        row["name_bytes"] = left * row["name_bytes"] + added[record, 1]
        row["asked"] = clocks[record]
        sums[0, record], sums[1, record] = row["names"], row["name_bytes"]
    return sums
