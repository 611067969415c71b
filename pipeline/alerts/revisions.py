"""When an alert opens, is updated and closes. No clock is read."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy

from pipeline.alerts import levels
from pipeline.alerts.ecs import Alert, document
from pipeline.alerts.run import Run, Status
from pipeline.alerts.settings import AlertSettings
from pipeline.alerts.storage import PackedRun

Known = Run | PackedRun

DAY = 86_400.0
MOST_DOUBLINGS = 20  # of the wait between updates, which also stops at a day
LEAST_SILENCE = 60.0  # seconds on the wall clock before a run is taken to have ended
PACKED_AFTER = 5.0  # seconds on the wall clock without a record
REMEMBERED = 7 * DAY  # on the wall clock: longer than an episode keeps its id
MOST_LINKED = 10  # alerts of the same host, within a day of this one


class Revisions:
    """Holds at most `max_open_alerts` open runs, and as many closed ones."""

    def __init__(self, settings: AlertSettings) -> None:
        self._settings = settings
        self._runs: dict[str, Known] = {}
        self._changed: set[str] = set()
        self._stored: set[str] = set()  # the runs that `changes` must report when they go

    def get(self, id: str) -> Run | None:
        """A run that the caller may change."""
        return self.put(_unpacked(self._runs[id])) if id in self._runs else None

    def put(self, run: Run) -> Run:
        self._runs[run.id] = run
        self._changed.add(run.id)
        return run

    def merge(self, absorbed: Run, run: Run) -> None:
        """An alert that nobody has heard of just goes. Any other says where it went."""
        run.absorb(deepcopy(absorbed))
        absorbed.merged_into, run.merged_into = run.id, None
        if not absorbed.revisions:
            self._forget(absorbed)

    def heard(self, runs: Iterable[Run], now: float) -> list[Alert]:
        """The revisions that are due, now that these runs have changed."""
        due: list[tuple[Known, Status]] = []
        for run in runs:
            if run.merged_into:
                due += [(run, "close")] * (run.id in self._runs)
                continue
            # A change is reported once: that its hosts go on with it does not open it again.
            closed = run.closed and run.is_change and run.last_clock > run.closes
            run.reopened |= run.closed and not closed
            run.heard, run.news, run.closed = now, True, closed
            run.updates *= _gist(run) == run.told_gist
            if self._due(run, now):
                due.append((run, "close" if closed else "update" if run.revisions else "open"))
        return self._revise(due, now) + self._make_room(now)

    def tick(self, now: float, event_clock: float | None) -> list[Alert]:
        due: list[tuple[Known, Status]] = []
        for run in list(self._runs.values()):
            if isinstance(run, Run) and now - run.heard >= PACKED_AFTER:
                run = self._runs[run.id] = PackedRun(run)
            if not run.closed and self._ended(run, now, event_clock):
                due.append((run, "close"))
            elif self._due(run, now):
                due.append((run, "close" if run.closed else "update"))
            elif run.closed and now - run.told > REMEMBERED:
                self._forget(run)
        return self._revise(due, now)

    def flush(self, now: float) -> list[Alert]:
        unfinished = (run for run in self._runs.values() if run.news or not run.closed)
        return self._revise([(run, "close") for run in unfinished], now)

    def dump(self) -> list[Known]:
        self._stored = set(self._runs)
        return [self._runs[id] for id in sorted(self._runs)]

    def changes(self) -> tuple[list[Known], list[str]]:
        """The runs that have changed since the last call, and the ids of those forgotten."""
        changed, self._changed, self._stored = sorted(self._changed), set(), set(self._runs)
        kept = [self._runs[id] for id in changed if id in self._runs]
        return kept, [id for id in changed if id not in self._runs]

    def apply(self, runs: Iterable[Run], forgotten: Iterable[str]) -> None:
        for run in runs:
            self._runs[run.id] = PackedRun(run)
            self._stored.add(run.id)
        for id in forgotten:
            self._runs.pop(id, None)
            self._stored.discard(id)

    def _due(self, run: Known, now: float) -> bool:
        if not run.revisions or not run.news:
            return not run.revisions
        if run.closed:
            return now - run.told >= (DAY if run.updates else self._settings.update_every)
        wait: float = self._settings.update_every * 2 ** min(run.updates, MOST_DOUBLINGS)
        # Files and backlogs pass days of event time in a moment.
        return now - run.told >= min(wait, DAY) or run.last_clock - run.told_clock >= DAY

    def _ended(self, run: Known, now: float, event_clock: float | None) -> bool:
        # A reopened run waits, or an entity that lags behind would close again with every batch.
        settled = not run.reopened or now - run.told >= self._settings.update_every
        if max(event_clock or 0, run.last_clock) > run.closes and settled:
            return True
        silence = min(max(run.closes - run.last_clock, LEAST_SILENCE), REMEMBERED)
        return now - run.heard >= (self._settings.close_after or silence)

    def _make_room(self, now: float) -> list[Alert]:
        """Close, and then forget, the runs that have been silent longest."""
        most = self._settings.max_open_alerts
        if len(self._runs) <= most:
            return []
        runs = sorted(self._runs.values(), key=lambda run: (run.heard, run.closes, run.id))
        surplus = [run for run in runs if not run.closed][:-most]
        alerts = self._revise([(run, "close") for run in surplus], now)
        for run in [run for run in runs if self._runs[run.id].closed][:-most]:
            self._forget(run)
        return alerts

    def _forget(self, run: Known) -> None:
        del self._runs[run.id]
        if run.id in self._stored:
            self._changed.add(run.id)
        else:
            self._changed.discard(run.id)

    def _revise(self, due: list[tuple[Known, Status]], now: float) -> list[Alert]:
        due = sorted(due, key=lambda pair: (pair[0].start, pair[0].id))
        links, alerts = self._links([run for run, _ in due]), []
        for known, status in due:
            run = self.put(_unpacked(known))
            run.revisions += 1
            run.updates += status != "open"
            # An index keeps the revision made last, even if this worker's clock is behind.
            run.told, run.news, run.closed = max(now, run.told), False, status == "close"
            run.told_clock, run.told_gist, run.linked = run.last_clock, _gist(run), links[run.id]
            if status == "open" or not self._settings.openings_only:
                alerts.append(document(run, status, run.told))
        return alerts

    def _links(self, runs: list[Known]) -> dict[str, list[str]]:
        """For each of these, the nearest in time of the other alerts on its hosts."""
        of_host: dict[str, list[Known]] = defaultdict(list)
        wanted = {host for run in runs for host in run.linking}
        for other in self._runs.values() if wanted else ():
            for host in wanted.intersection(other.linking):
                of_host[host].append(other)
        links = {}
        for run in runs:
            start, end = run.start, run.last_clock
            others = {o.id: o for host in run.linking for o in of_host[host] if o.id != run.id}
            gaps = ((max(o.start - end, start - o.last_clock, 0), id) for id, o in others.items())
            links[run.id] = sorted(id for gap, id in sorted(gaps)[:MOST_LINKED] if gap <= DAY)
        return links


def _gist(run: Run) -> str:
    """What a reader should hear of soon, when it changes."""
    sizes = len(run.activities) + len(run.stages), len(run.chain.steps) if run.chain else 0
    return f"{levels.name(run)} {levels.level(run)} {sizes} {run.members.count.bit_length()}"


def _unpacked(run: Known) -> Run:
    return run.unpacked() if isinstance(run, PackedRun) else run
