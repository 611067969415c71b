"""When an alert opens, is updated and closes. No clock is read."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy

from pipeline.alerts import levels
from pipeline.alerts.ecs import Alert, document
from pipeline.alerts.settings import AlertSettings
from pipeline.alerts.state import AlertState, Status
from pipeline.alerts.storage import PackedState
from pipeline.durations import DAY

AnyState = AlertState | PackedState

MAX_DOUBLINGS = 20  # The wait between updates doubles at most this often, and stops at a day.
MIN_SILENCE = 60.0  # seconds on the wall clock before an alert is taken to have ended
PACKED_AFTER = 5.0  # An alert is compressed after this many seconds without a record.
REMEMBERED = 7 * DAY  # A closed alert is kept this long, in case its behaviour comes back.
MAX_LINKED = 10  # An alert links to at most this many others on its hosts, within a day of it.


class Revisions:
    """Holds at most `max_open_alerts` open alerts, and as many closed ones."""

    def __init__(self, settings: AlertSettings) -> None:
        self._settings = settings
        self._states: dict[str, AnyState] = {}
        self._changed: set[str] = set()
        self._stored: set[str] = set()  # the alerts that `changes` must report when they go

    def get(self, id: str) -> AlertState | None:
        """Return the alert, and count it as changed, since the caller may change it."""
        return self.put(_unpacked(self._states[id])) if id in self._states else None

    def put(self, state: AlertState) -> AlertState:
        self._states[state.id] = state
        self._changed.add(state.id)
        return state

    def merge(self, absorbed: AlertState, state: AlertState) -> None:
        """An absorbed alert that was never published is dropped. Any other says where it went."""
        state.absorb(deepcopy(absorbed))
        absorbed.merged_into, state.merged_into = state.id, None
        if not absorbed.revisions:
            self._forget(absorbed)

    def after_changes(self, states: Iterable[AlertState], now: float) -> list[Alert]:
        """The revisions that are due, now that these alerts have changed."""
        due: list[tuple[AnyState, Status]] = []
        for state in states:
            if state.merged_into:
                if state.id in self._states:
                    due.append((state, "close"))
                continue
            # A rollout is reported once. It stays closed, though its hosts go on with it.
            closed = state.closed and state.is_change and state.last_clock > state.closes
            state.reopened |= state.closed and not closed
            state.heard, state.news, state.closed = now, True, closed
            if _gist(state) != state.told_gist:
                state.updates = 0
            if self._due(state, now):
                due.append((state, "close" if closed else "update" if state.revisions else "open"))
        return self._revise(due, now) + self._make_room(now)

    def tick(self, now: float, event_clock: float | None) -> list[Alert]:
        due: list[tuple[AnyState, Status]] = []
        for state in list(self._states.values()):
            if isinstance(state, AlertState) and now - state.heard >= PACKED_AFTER:
                state = self._states[state.id] = PackedState(state)
            if not state.closed and self._ended(state, now, event_clock):
                due.append((state, "close"))
            elif self._due(state, now):
                due.append((state, "close" if state.closed else "update"))
            elif state.closed and now - state.told > REMEMBERED:
                self._forget(state)
        return self._revise(due, now)

    def flush(self, now: float) -> list[Alert]:
        unfinished = (state for state in self._states.values() if state.news or not state.closed)
        return self._revise([(state, "close") for state in unfinished], now)

    def dump(self) -> list[AnyState]:
        self._stored = set(self._states)
        return [self._states[id] for id in sorted(self._states)]

    def changes(self) -> tuple[list[AnyState], list[str]]:
        """The alerts that have changed since the last call, and the ids of those forgotten."""
        changed, self._changed, self._stored = sorted(self._changed), set(), set(self._states)
        kept = [self._states[id] for id in changed if id in self._states]
        return kept, [id for id in changed if id not in self._states]

    def apply(self, states: Iterable[AlertState], forgotten: Iterable[str]) -> None:
        for state in states:
            self._states[state.id] = PackedState(state)
            self._stored.add(state.id)
        for id in forgotten:
            self._states.pop(id, None)
            self._stored.discard(id)

    def _due(self, state: AnyState, now: float) -> bool:
        if not state.revisions or not state.news:
            return not state.revisions
        if state.closed:
            return now - state.told >= (DAY if state.updates else self._settings.update_every)
        wait: float = self._settings.update_every * 2 ** min(state.updates, MAX_DOUBLINGS)
        # Files and backlogs pass days of event time in a moment.
        return now - state.told >= min(wait, DAY) or state.last_clock - state.told_clock >= DAY

    def _ended(self, state: AnyState, now: float, event_clock: float | None) -> bool:
        # A reopened alert waits, or an entity that lags behind would close again with every batch.
        settled = not state.reopened or now - state.told >= self._settings.update_every
        if max(event_clock or 0, state.last_clock) > state.closes and settled:
            return True
        silence = min(max(state.closes - state.last_clock, MIN_SILENCE), REMEMBERED)
        return now - state.heard >= (self._settings.close_after or silence)

    def _make_room(self, now: float) -> list[Alert]:
        """Close, and then forget, the alerts that have been silent longest."""
        most = self._settings.max_open_alerts
        if len(self._states) <= most:
            return []
        states = sorted(
            self._states.values(), key=lambda state: (state.heard, state.closes, state.id)
        )
        surplus = [state for state in states if not state.closed][:-most]
        alerts = self._revise([(state, "close") for state in surplus], now)
        for state in [state for state in states if self._states[state.id].closed][:-most]:
            self._forget(state)
        return alerts

    def _forget(self, state: AnyState) -> None:
        del self._states[state.id]
        if state.id in self._stored:
            self._changed.add(state.id)
        else:
            self._changed.discard(state.id)

    def _revise(self, due: list[tuple[AnyState, Status]], now: float) -> list[Alert]:
        due = sorted(due, key=lambda pair: (pair[0].start, pair[0].id))
        links, alerts = self._links([state for state, _ in due]), []
        for known, status in due:
            state = self.put(_unpacked(known))
            state.revisions += 1
            state.updates += status != "open"
            # An index keeps the revision made last, even if this worker's clock is behind.
            state.told, state.news, state.closed = max(now, state.told), False, status == "close"
            state.told_clock, state.told_gist = state.last_clock, _gist(state)
            state.linked = links[state.id]
            if status == "open" or not self._settings.openings_only:
                alerts.append(document(state, status, state.told))
        return alerts

    def _links(self, states: list[AnyState]) -> dict[str, list[str]]:
        """For each of these alerts, the ids of the nearest others in time that share a host."""
        of_host: dict[str, list[AnyState]] = defaultdict(list)
        wanted = {host for state in states for host in state.linking_hosts}
        for other in self._states.values() if wanted else ():
            for host in wanted.intersection(other.linking_hosts):
                of_host[host].append(other)
        links = {}
        for state in states:
            start, end = state.start, state.last_clock
            others = {
                o.id: o for host in state.linking_hosts for o in of_host[host] if o.id != state.id
            }
            gaps = ((max(o.start - end, start - o.last_clock, 0), id) for id, o in others.items())
            links[state.id] = sorted(id for gap, id in sorted(gaps)[:MAX_LINKED] if gap <= DAY)
        return links


def _gist(state: AlertState) -> str:
    """The alert's kind, level and rough size. When these change, an update goes out soon."""
    sizes = len(state.activities) + len(state.stages), len(state.chain.steps) if state.chain else 0
    return f"{levels.name(state)} {levels.level(state)} {sizes} {state.members.count.bit_length()}"


def _unpacked(state: AnyState) -> AlertState:
    return state.unpacked() if isinstance(state, PackedState) else state
