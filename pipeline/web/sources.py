"""What the console shows, kept current while it runs."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import orjson

from pipeline.alerts.allow_list import AllowList, AllowStore
from pipeline.alerts.published import Revision
from pipeline.alerts.triage.coverage import covering_rules
from pipeline.errors import RarepathError
from pipeline.web.health import Health
from pipeline.web.leads import MALFORMED, Lead, by_name

RETRY_SECONDS = 3.0
STALE = "Cannot read {}, so this page may be out of date: {}"

log = logging.getLogger(__name__)


class State:
    """The alerts and the allow-list at one moment."""

    def __init__(
        self, by_id: dict[str, Lead], allow_list: AllowList, allowed: Iterable[str]
    ) -> None:
        self.by_id, self.allow_list, self.version = by_id, allow_list, secrets.token_hex(8)
        standing = (lead for lead in by_id.values() if "merged_into" not in lead.ours)
        self.leads = sorted(standing, key=lambda lead: lead.urgency, reverse=True)
        self.verdicts = dict.fromkeys(allowed, "allowed")
        self.verdicts |= {each.id: each.verdict for each in allow_list.feedback}
        self.waiting = sum(lead.id not in self.verdicts for lead in self.leads)
        self.left_out = max((lead.total for lead in self.leads), default=0) - len(self.leads)
        self.stage_ids = {stage.id for lead in self.leads for stage in lead.stages}

    def named(self, ids: Sequence[str]) -> list[Lead]:
        if unknown := [id for id in ids if id not in self.by_id]:
            raise RarepathError(f"there is no alert {unknown[0]}")
        return [self.by_id[id] for id in dict.fromkeys(ids)]

    @cached_property
    def of_hosts(self) -> dict[str, list[Lead]]:
        return by_name(self.leads)


class Sources:
    """Any thread may add alerts. Setting `closed` stops the threads that `follow` began."""

    store_errors: tuple[type[Exception], ...] = ()  # of a store that is on a server

    def __init__(self, title: str, store: AllowStore, history: Path | None = None) -> None:
        self.title, self.history = title, history
        self.detector_health, self.history_health = Health(), Health()
        self.device_names: dict[str, str] = {}  # by address
        self.problems: dict[str, str] = {}  # why a source cannot be read at present
        self.closed = threading.Event()
        self._store, self._lock = store, threading.RLock()
        self._leads: dict[str, Lead] = {}
        self._versions: dict[str, int] = {}
        self._allowed: dict[Lead, bool] = {}  # by the rules of the latest state
        self._state, self._has_news = State({}, AllowList(), ()), False

    @property
    def health(self) -> Health:
        """The detector's own word on its last records is better than the history's."""
        detector, history = self.detector_health, self.history_health
        last_records = detector.last_records or history.last_records
        return replace(
            detector, facts={**detector.facts, **history.facts}, last_records=last_records
        )

    def device_name(self, address: str) -> str | None:
        return self.device_names.get(address)

    def is_news(self, id: str, version: int) -> bool:
        return version > self._versions.get(id, -1)

    def add(self, revisions: Iterable[Revision]) -> None:
        """The latest revision of an alert stays, in whatever order they come."""
        for revision in revisions:
            if not self.is_news(revision.id, revision.version):
                continue
            try:
                lead = Lead(orjson.loads(revision.json))
            except MALFORMED:
                log.warning("the alert %s is not as rarepath wrote it", revision.id)
                continue
            with self._lock:
                if self.is_news(lead.id, revision.version):
                    self._leads[lead.id], self._versions[lead.id] = lead, revision.version
                    self._has_news = True

    def follow(self, name: str, steps: Callable[[], Iterator[object]], pause: float = 0) -> None:
        """Take the first step, and the rest in a thread. After an error the steps begin anew."""

        def keep_up(running: Iterator[object]) -> None:
            while not self.closed.wait(RETRY_SECONDS if name in self.problems else pause):
                try:
                    next(running)
                    self.problems.pop(name, None)
                except Exception as error:  # whatever it is, the pages must say that they are stale
                    self.problems[name] = STALE.format(name, error)
                    running = steps()

        next(first := steps())
        threading.Thread(target=keep_up, args=[first], daemon=True).start()

    @contextmanager
    def store(self) -> Iterator[AllowStore]:
        """A store keeps the list that it last read, so one thread uses it at a time."""
        with self._lock:
            try:
                yield self._store
            except self.store_errors as error:
                raise RarepathError(f"the store of verdicts and rules failed: {error}") from None

    def state(self) -> State:
        with self._lock:
            allow_list = earlier = self._state.allow_list
            try:
                with self.store() as store:
                    allow_list = store.load()
                self.problems.pop("verdicts", None)
            except RarepathError as error:
                self.problems["verdicts"] = STALE.format("the verdicts", error)
            if self._has_news or allow_list is not earlier:
                if _deciding(allow_list) != _deciding(earlier):
                    self._allowed = {}
                self._state = State(dict(self._leads), allow_list, self._allowed_ids(allow_list))
                self._has_news = False
            return self._state

    def _allowed_ids(self, allow_list: AllowList) -> list[str]:
        unknown = [lead for lead in self._leads.values() if lead not in self._allowed]
        covering = covering_rules(allow_list, [lead.alert for lead in unknown])
        known = self._allowed | dict(zip(unknown, map(bool, covering), strict=True))
        self._allowed = {lead: known[lead] for lead in self._leads.values()}
        return [lead.id for lead, allowed in self._allowed.items() if allowed]


def _deciding(allow_list: AllowList) -> tuple[object, ...]:
    """What decides whether an alert is allowed: no rule excuses what was confirmed as malicious."""
    return *allow_list.rules, *(each for each in allow_list.feedback if each.verdict == "malicious")
