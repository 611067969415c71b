"""The memory of relations, gathered from every record of a period in bounded memory."""

import polars as pl

from pipeline.detector.policy.contacts import BUSY_STRANGER, FACTS, contacts_of
from pipeline.records.connections import FAILED
from pipeline.relations import Relations
from pipeline.relations.memory import MAX_RELATIONS, summed
from pipeline.relations.schema import IDENTITY

_UNMEASURED = dict.fromkeys(FACTS, pl.lit(0.0)) | {
    "connections": pl.lit(1.0),
    "answered": ~FAILED,
    "clock": pl.col("ts"),
}


class Census:
    """The relations of a `baseline` vouch for themselves. Others only show who talks to whom."""

    def __init__(self, *, baseline: bool) -> None:
        self._baseline, self._relations = baseline, Relations()
        self._waiting: list[pl.DataFrame] = []

    def add(self, flows: pl.DataFrame) -> None:
        """Take identified flows with any of the FACTS. Their `connections` are added up."""
        lacking = {name: value for name, value in _UNMEASURED.items() if name not in flows}
        self._waiting.append(summed(contacts_of(flows.with_columns(**lacking)), adding=True))
        if sum(map(len, self._waiting)) >= MAX_RELATIONS:
            self._merge()

    def relations(self) -> Relations:
        if self._waiting:
            self._merge()
        return self._relations

    def _merge(self) -> None:
        known = self._relations.table.select(*IDENTITY, before="connections")
        over_addresses = pl.col("connections").sum().over(IDENTITY)  # of a server with a name
        contacts = (
            summed(pl.concat(self._waiting), adding=True)
            .join(known, IDENTITY, how="left", nulls_equal=True)
            .with_columns(over_addresses + pl.col("before").fill_null(0))
        )
        stray = ~pl.col("answered") & (pl.col("direction") == "inbound")
        contacts = contacts.filter(~stray | (pl.col("connections") >= BUSY_STRANGER))
        self._relations = self._relations.merged(contacts, baseline=self._baseline)
        self._waiting = []
