"""Hops between inside hosts that make an improbable path are one lead, as they are one alert."""

from collections.abc import Iterable, Iterator

import polars as pl

from pipeline.alerts.chain import HostChain
from pipeline.alerts.correlation.chains import LEAST, Chains
from pipeline.alerts.correlation.paths import usual_path
from pipeline.relations import Relations
from pipeline.signals.hop import Hop


class ChainedLeads:
    def __init__(self, relations: Relations) -> None:
        self._relations, self._search = relations, Chains()
        self._heads: dict[int, int] = {}  # for each hop's lead, that of its chain's first hop
        self._chains: dict[int, HostChain] = {}  # by head

    def watching(self, evidence: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Pass the evidence on, and follow the hops in it."""
        for rows in evidence:
            hops = rows.filter("afresh", cause=Hop.name).with_columns(evidence_hop="score")
            for linked in self._search.add(hops, hops["lead"].to_numpy()):
                head, steps = linked.hops[0].alert, [each.step for each in linked.path]
                self._heads |= {each.alert: head for each in linked.hops}
                self._chains[head] = HostChain(steps, linked.surprise, score=0.0, usual=[])
            yield rows

    def joined(self, found: pl.DataFrame, strength: str) -> pl.DataFrame:
        """Give the rows of chained hops their chain's `lead`, and its strength in that column."""
        heads = {"lead": list(self._heads), "head": list(self._heads.values())}
        surprises = [self._chains[head].surprise for head in heads["head"]]
        chained = pl.DataFrame(heads, schema=dict.fromkeys(heads, pl.UInt64)).with_columns(
            cause=pl.lit(Hop.name, found.schema["cause"]),
            nats=pl.Series(surprises, dtype=pl.Float64),
        )
        return (
            found.join(chained, ["lead", "cause"], how="left", maintain_order="left")
            .with_columns(
                pl.max_horizontal(strength, pl.col("nats") / LEAST),
                lead=pl.coalesce("head", "lead"),
                about_peer=pl.col("about_peer") & pl.col("head").is_null(),
            )
            .drop("head", "nats")
        )

    def chain_of(self, lead: int) -> HostChain | None:
        if self._heads.get(lead) != lead:
            return None
        chain = self._chains[lead]
        ends = chain.hosts[0], chain.hosts[-1]
        chain.usual = usual_path(self._relations.table, ends, chain.steps[0].time)
        return chain
