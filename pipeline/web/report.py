"""The report: one HTML file that loads nothing, in which to investigate leads and their hosts.

Python renders all of the page, so it can be read where scripts are off. Its script only filters,
sorts and chooses what is shown.
"""

import base64
import hashlib
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import orjson
import polars as pl
from markupsafe import Markup

from pipeline.alerts.ecs import Alert
from pipeline.errors import RarepathError
from pipeline.history.pages import host_pages, peer_page
from pipeline.history.reader import opened
from pipeline.outputs import check_output, replace_file
from pipeline.web import rendering, wording
from pipeline.web.filters import Chosen, Filters
from pipeline.web.graph import Graph
from pipeline.web.leads import Lead, by_name
from pipeline.web.profiles import Profile, holders, host_profile, peer_profile
from pipeline.web.timeline import Timeline

# A report shows at most this many of each. It keeps the most urgent leads, and their hosts.
LEADS, HOSTS, PEERS = 500, 500, 30
TABLE_ROWS = 20_000  # of all hosts and peers together
MIN_TABLE_ROWS = 25  # of each table, however many there are
WARNING = "warning: "
ALLOW_LIST = "allow.json"  # where verdicts go, beside the alerts, if the user has named no file


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


class Report:
    """Give it the traffic and the alerts as they come, then `write` it.

    Leads are ranked by level and score, unless they are added already `ranked`, the best first.
    """

    history: Path | None = None  # from which the views of hosts and peers are drawn
    allow_list: Path | None = None  # the run's, to which its commands give verdicts

    def __init__(self, *, ranked: bool = False) -> None:
        self._ranked, self._timeline = ranked, Timeline()
        self._leads: dict[str, Lead] = {}
        self._ids: set[str] = set()  # also of the alerts that there is no room for

    def add_traffic(self, records: pl.DataFrame, threshold: float | None = None) -> None:
        """Take any records, or those that were scored against this threshold."""
        self._timeline.add(records, threshold)

    def add_alerts(self, alerts: Iterable[Alert]) -> None:
        """A later revision replaces an earlier one."""
        for lead in map(Lead, alerts):
            if "merged_into" in lead.ours:
                self._ids.discard(lead.id)
                self._leads.pop(lead.id, None)
            else:
                self._ids.add(lead.id)
                self._leads[lead.id] = lead
        leads = list(self._leads.values())
        if not self._ranked:
            leads.sort(key=lambda lead: lead.urgency, reverse=True)
        self._leads = {lead.id: lead for lead in leads[:LEADS]}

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
        self._timeline.settle()
        leads = list(self._leads.values())
        profiles = self._profiles(leads)
        table_count = sum(bool(len(each.rows)) for p in profiles.values() for each in p.sections)
        total = max([len(self._ids), *(lead.total for lead in leads)])
        counts = (Counter(getattr(lead, name) for lead in leads) for name in ("level", "kind"))
        allow_list = (self.allow_list or path.with_name(ALLOW_LIST)).resolve()
        style, script = rendering.style(), rendering.script("report.js")
        names = {name: profile.known_as for name, profile in profiles.items()}
        templates = rendering.templates(rendering.ReportLinks(self._leads, profiles), names.get)
        html = templates.get_template("report.html").render(
            title=title,
            notes=[wording.sentence(note) for note in notes if not note.startswith(WARNING)],
            warnings=list(map(wording.sentence, warnings)),
            tables=tables,
            timeline=self._timeline,
            leads=leads,
            total=total,
            is_cut_by_top=total > len(self._ids),
            filters=Filters(),
            chosen=Chosen(leads, next(counts), next(counts), Counter()),
            of_hosts=by_name(leads),
            profiles=profiles,
            rows=max(MIN_TABLE_ROWS, TABLE_ROWS // max(table_count, 1)),
            graph=graph,
            files=shlex.join(["--alerts", str(path.resolve()), "--allow-list", str(allow_list)]),
            documents=Markup("\n".join(_embedded(lead.alert) for lead in leads)),
            style=Markup(style),
            script=Markup(script),
            policy=f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'",
        )
        replace_file(path, html.encode())

    def _profiles(self, leads: list[Lead]) -> dict[str, Profile]:
        """Profiles of the leads' hosts and main peers, in the order of their most urgent leads."""
        hosts = dict(list(by_name(leads).items())[:HOSTS])
        profiles = {name: Profile(name, own, is_host=True) for name, own in hosts.items()}
        if not self.history:
            return profiles
        peers = dict.fromkeys(lead.peer for lead in leads if lead.peer and lead.peer not in hosts)
        with opened(self.history) as history:
            devices = history.devices()
            held = {name: holders(devices, name, own[0].start) for name, own in hosts.items()}
            ids = {name: found[0]["device"] if found else name for name, found in held.items()}
            pages = host_pages(history, ids.values())
            for name in (name for name in hosts if ids[name] in pages):
                profile = host_profile(name, pages[ids[name]], hosts[name], history.span)
                profiles[name] = replace(profile, other_holders=held[name][1:])
            for name in list(peers)[:PEERS]:
                own = [lead for lead in leads if name in lead.names]
                with suppress(RarepathError):  # a log may hold a name that cannot be searched for
                    profiles[name] = peer_profile(peer_page(history, name), own, history.span)
        return profiles


def check_replaceable(path: Path) -> None:
    check_output(path, "HTML file", lambda path: path.suffix.lower() in (".html", ".htm"))


def _embedded(alert: Alert) -> str:
    """A line of JSON that cannot end the element which holds it."""
    return orjson.dumps(alert).decode().replace("<", r"\u003c")


def _hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
