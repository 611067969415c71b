"""Reading a history: its tables within a period, and what it says about itself."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import orjson
import polars as pl

from pipeline.alerts.ecs import Alert
from pipeline.history import retention
from pipeline.history.folder import Folder, State
from pipeline.history.tables import ALERTS, CONNECTIONS, DEVICES, FINDINGS, Table
from pipeline.history.terms import ALL_TIME, Period

# Over a group of rows of CONNECTIONS. Of an open connection, the latest running total counts.
TOTALS = (
    pl.max_horizontal(pl.sum("connections"), 1).alias("connections"),
    pl.sum("failed"),
    pl.max_horizontal(pl.sum("sent"), pl.max("open_sent")),
    pl.max_horizontal(pl.sum("received"), pl.max("open_received")),
    pl.min("first"),
    pl.max("last"),
)


@dataclass(frozen=True)
class Snapshot:
    """A history that does not change while it is looked at. `opened` gives one."""

    folder: Folder
    state: State
    _narrowed: Mapping[Table, pl.DataFrame] = field(default_factory=dict)
    _devices: dict[Period, pl.DataFrame] = field(default_factory=dict)

    @property
    def span(self) -> Period:
        """The times of the first and the last record. Both are None in an empty history."""
        days = [day for _, day in sorted(self.state.days.items()) if day.records]
        return Period(days[0].first, days[-1].last) if days else ALL_TIME

    @property
    def losses(self) -> list[str]:
        """Sentences on what has been summarised or dropped."""
        return retention.losses(self.state)

    def rows(self, table: Table, period: Period = ALL_TIME) -> pl.LazyFrame:
        """Several rows may share their keys, until `table.merged` is applied."""
        rows = self._narrowed[table].lazy() if table in self._narrowed else self.folder.scan(table)
        last = pl.col("last") + pl.col("longest") if table is CONNECTIONS else None
        return rows if period == ALL_TIME else rows.filter(period.holds(last))

    def narrowed(self, kept: Mapping[Table, pl.Expr]) -> Self:
        """A snapshot of only these rows, which are read once for several questions about them."""
        rows = {table: self.rows(table).filter(test).collect() for table, test in kept.items()}
        return replace(self, _narrowed=rows)

    def devices(self, period: Period = ALL_TIME) -> pl.DataFrame:
        """Each device, address, name and mac that were seen together, ordered by their `last`."""
        if period not in self._devices:
            together = self.rows(DEVICES, period).group_by("device", "address", "name", "mac")
            spans = together.agg(pl.min("first"), pl.max("last"))
            self._devices[period] = spans.sort("last", "device").collect()
        return self._devices[period]

    def alert_rows(self, period: Period = ALL_TIME) -> pl.DataFrame:
        latest = ALERTS.merged(self.rows(ALERTS)).filter(period.holds())
        return latest.sort("first", "id").collect()

    def alerts(self, period: Period = ALL_TIME) -> list[Alert]:
        """The last revision of each alert, in the order in which they began."""
        return list(map(orjson.loads, self.alert_rows(period)["json"]))

    def findings(self, chosen: pl.Expr, period: Period = ALL_TIME) -> pl.DataFrame:
        """The latest state of each finding whose host or peer is `chosen`, the strongest first."""
        latest = FINDINGS.merged(self.rows(FINDINGS).filter(chosen)).filter(period.holds())
        return latest.sort("score", "id", descending=True).collect()


@contextmanager
def opened(path: Path) -> Iterator[Snapshot]:
    """Writers wait meanwhile, so open it for each question and not for a server's lifetime."""
    folder = Folder(path)
    with folder.reading() as state:
        yield Snapshot(folder, state)
