"""Gathering what the report shows, and writing it.

Python renders all of the page, so it can be read where scripts are off. Its script only filters,
sorts and chooses what is shown.
"""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import polars as pl
from markupsafe import Markup

from pipeline import words
from pipeline.alerts.ecs import SEVERITIES, Alert
from pipeline.outputs import check_output, replace_file
from pipeline.web import wording
from pipeline.web.graph import Graph
from pipeline.web.hosts import hosts_concerned, neighbours
from pipeline.web.leads import Lead
from pipeline.web.traffic import Traffic

LEADS = 500  # the strongest are kept
WARNING = "warning: "


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


class Report:
    """Give it the traffic and the alerts as they come, then `write` it.

    Leads are ranked by level and score, unless they are added already `ranked`, the best first.
    """

    history: Path | None = None  # the folder that holds the run's traffic

    def __init__(self, *, ranked: bool = False) -> None:
        self._ranked, self._traffic = ranked, Traffic()
        self._alerts: dict[str, Alert] = {}
        self._ids: set[str] = set()  # also of the alerts that there is no room for

    def add_traffic(self, records: pl.DataFrame, threshold: float | None = None) -> None:
        """Take records that have been identified, or that were scored against this threshold."""
        self._traffic.add(records, threshold)

    def add_alerts(self, alerts: Iterable[Alert]) -> None:
        """A later revision replaces an earlier one."""
        for alert in alerts:
            id = alert["rarepath"]["alert_id"]
            if "merged_into" in alert["rarepath"]:
                self._ids.discard(id)
                self._alerts.pop(id, None)
            else:
                self._ids.add(id)
                self._alerts[id] = alert
        items = list(self._alerts.items())
        if not self._ranked:
            items.sort(key=lambda item: _strength(item[1]), reverse=True)
        self._alerts = dict(items[:LEADS])
        kept = self._alerts.values()
        self._traffic.suspects = [alert["host"]["ip"][0] for alert in kept if "host" in alert]

    def write(
        self,
        path: Path,
        title: str,
        notes: Sequence[str] = (),
        tables: Sequence[Table] = (),
        *,
        warnings: Sequence[str] = (),
        graph: Graph | None = None,
    ) -> None:
        """A note that begins with `warning: `, as on the terminal, stands out as one."""
        warnings = [*(n.removeprefix(WARNING) for n in notes if n.startswith(WARNING)), *warnings]
        traffic = self._traffic
        traffic.settle()
        leads = [Lead(alert, rank) for rank, alert in enumerate(self._alerts.values(), 1)]
        script = files(__package__).joinpath("templates/script.js").read_text(encoding="utf-8")
        html = _template().render(
            title=title,
            notes=[wording.sentence(note) for note in notes if not note.startswith(WARNING)],
            warnings=list(map(wording.sentence, warnings)),
            tables=tables,
            traffic=traffic,
            leads=leads,
            total=len(self._ids),
            hosts=hosts_concerned(leads, traffic),
            graph=graph,
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        replace_file(path, html.encode())


def check_replaceable(path: Path) -> None:
    check_output(path, "HTML file", lambda path: path.suffix.lower() in (".html", ".htm"))


def _strength(alert: Alert) -> tuple[int, float]:
    return SEVERITIES[alert["rarepath"]["severity"]], alert["rarepath"]["score"]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "size": words.size,
        "span": words.span,
        "counted": words.counted,
        "number": "{:,.0f}".format,
        "percent": wording.percent,
        "signal": wording.signal,
        "feature": wording.feature,
        "minute": wording.minute,
        "seconds": lambda text: datetime.fromisoformat(text).timestamp(),
    }
    environment.globals |= {"period": wording.period, "neighbours": neighbours}
    return environment.get_template("page.html")


def _shown(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 2)
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return words.visible(value)
    return value
