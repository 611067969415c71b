"""The HTML report: one page with no script, which loads nothing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import polars as pl
from markupsafe import Markup

from pipeline import words
from pipeline.alerts import timeline
from pipeline.alerts.ecs import Alert
from pipeline.alerts.graph import Graph
from pipeline.outputs import check_output
from pipeline.records.kinds import kind_of_batch

ALERTS = 200  # the highest scores
HOSTS, COUNTED_HOSTS = 10, 10_000

Side = tuple[str, bool]  # a host, and whether it is what the host receives


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


class Report:
    """Gathers what the page shows, in constant memory."""

    def __init__(self) -> None:
        self._timeline, self._timed = timeline.Timeline(), True
        self._alerts: dict[str, Alert] = {}
        self._totals: Counter[str] = Counter()
        self._flagged: Counter[Side] = Counter()
        self._opened: Counter[Side] = Counter()

    def add_records(self, scored: pl.DataFrame, threshold: float) -> None:
        self._timeline.add(scored, threshold)
        self._timed = kind_of_batch(scored).has_hosts
        self._totals.update(records=len(scored), flagged=int(scored["flagged"].sum()))
        if self._timed:
            sides = scored.select("host", pl.col("direction") == "inbound").filter(
                scored["flagged"]
            )
            counts = sides.group_by(pl.all()).len().rows()
            self._flagged = _bounded(self._flagged, {(h, inbound): n for h, inbound, n in counts})

    def add_alerts(self, alerts: Iterable[Alert]) -> None:
        """A later revision replaces an earlier one."""
        opened = Counter[Side]()
        for alert in alerts:
            ours = alert["rarepath"]
            self._alerts[ours["alert_id"]] = alert
            if ours["status"] == "open":
                self._totals["alerts"] += 1
                if "host" in alert:
                    opened[alert["host"]["ip"][0], alert["network"]["direction"] == "inbound"] += 1
        self._opened = _bounded(self._opened, opened)
        ranked = sorted(self._alerts.items(), key=lambda item: -item[1]["rarepath"]["score"])
        self._alerts = dict(ranked[:ALERTS])

    def html(
        self, title: str, notes: Sequence[str], graph: Graph | None, tables: Sequence[Table]
    ) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("pipeline.alerts", "."),
            autoescape=True,
            finalize=_shown,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {
            "size": words.size,
            "span": words.span,
            "number": "{:,}".format,
            "percent": _percent,
            "epoch": lambda text: datetime.fromisoformat(text).timestamp(),
            "when": lambda text: text[:19].replace("T", " "),
        }
        return environment.get_template("report.html").render(
            title=title,
            notes=notes,
            totals=self._totals,
            chart=timeline.Chart(self._timeline, self._timed) if self._totals["records"] else None,
            width=timeline.WIDTH,
            height=timeline.HEIGHT,
            timed=self._timed,
            alerts=list(self._alerts.values()),
            hosts=[(*s, n, self._opened[s]) for s, n in self._flagged.most_common(HOSTS)],
            graph=graph,
            tables=tables,
        )


def check_replaceable(path: Path) -> None:
    check_output(path, "HTML file", lambda path: path.suffix.lower() in (".html", ".htm"))


def _bounded(counts: Counter[Side], more: dict[Side, int]) -> Counter[Side]:
    counts.update(more)
    if len(counts) <= 2 * COUNTED_HOSTS:
        return counts
    return Counter(dict(counts.most_common(COUNTED_HOSTS)))


def _shown(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 2)
    return (
        words.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
    )


def _percent(share: float) -> str:
    return (
        f"{100 * share:.0f}%"
        if share >= 0.01
        else f"{100 * share:.1g}%"
        if share >= 1e-4
        else "<0.01%"
    )
