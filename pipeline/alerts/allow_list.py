"""The allow-list: rules and feedback as immutable data, and the records that they match."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ValidationError

from pipeline.alerts.feedback import Decision, Feedback, Verdict
from pipeline.alerts.matching.conditions import FLOW_CONDITIONS, KDD_CONDITIONS, Pattern
from pipeline.alerts.matching.index import Matches, PatternIndex
from pipeline.alerts.rules import Rule
from pipeline.arrays import Flags
from pipeline.errors import RarepathError
from pipeline.records.kinds import kind_of_batch
from pipeline.words import counted, visible

NAMED_HITS = 5  # A summary names at most this many rules and verdicts.


class Allowed(NamedTuple):
    allowed: Flags
    hits: Counter[str]  # records, by the id of each rule or feedback that matched them


class AllowList(BaseModel, frozen=True, extra="forbid"):
    rules: tuple[Rule, ...] = ()
    feedback: tuple[Feedback, ...] = ()  # the verdicts in force, one for each alert
    history: tuple[Decision, ...] = ()  # the oldest first

    @classmethod
    def from_json(cls, text: str | bytes, origin: str) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise RarepathError(f"{origin} is no valid allow-list: {faults(error)}") from None

    def to_json(self) -> str:
        return self.model_dump_json(indent=2, exclude_none=True) + "\n"

    def adding(self, entry: Rule | Feedback) -> "AllowList":
        """Add an entry in place of any rule with its conditions, or any verdict on its alert."""
        if isinstance(entry, Rule):
            rules = {rule.id: rule for rule in self.rules}
            return self.having(rules=(rules | {entry.id: entry}).values())
        return self.having(feedback=(self.verdicts | {entry.id: entry}).values())

    def having(self, **parts: Iterable[Rule | Feedback | Decision]) -> "AllowList":
        """A copy with other `rules`, `feedback` or `history`."""
        kept = {name: getattr(self, name) for name in AllowList.model_fields}
        return AllowList(**kept | parts)

    @cached_property
    def verdicts(self) -> dict[str, Feedback]:
        """The verdicts in force, by the id of their alert."""
        return {each.id: each for each in self.feedback}

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        """The whole history. Verdicts that were stored without one come first."""
        recorded = {each.id for each in self.history}
        unrecorded = (Decision.of(each) for each in self.feedback if each.id not in recorded)
        return (*unrecorded, *self.history)

    def history_of(self, alert_id: str) -> list[Decision]:
        return self._histories.get(alert_id, [])

    def match(self, records: pl.DataFrame) -> Allowed:
        """The identified records that a rule or a benign verdict excuses.

        Their column `kind` has the kind of alert that each is evidence of. Where it is null, only a
        rule that names no kind can match. Rules are for flows, and verdicts also fit KDD rows.
        """
        has_hosts = kind_of_batch(records).has_hosts
        index = self._excused_flows if has_hosts else self._excused_rows
        found = index.matches(records)
        if has_hosts and len(suspects := self._malicious_by_kind.matches(records).rows):
            kindless = suspects[records["kind"].is_null().to_numpy()[suspects]]
            found = Matches(*np.array(found)[:, ~np.isin(found.rows, kindless)])
        places, counts = np.unique(found.ids, return_counts=True)
        hits = dict(zip(index.ids[places].tolist(), counts.tolist(), strict=True))
        return Allowed(_flags(found, records), Counter(hits))

    def confirmed(self, records: pl.DataFrame) -> Flags:
        """Which records a malicious verdict covers. Give this to a detector as `confirmed`."""
        has_hosts = kind_of_batch(records).has_hosts
        index = self._malicious_flows if has_hosts else self._malicious_rows
        return _flags(index.matches(records), records)

    def counting(self, hits: Counter[str]) -> Callable[[pl.DataFrame], Flags]:
        """A function to give a detector as `allow`. It counts each entry's matches in `hits`."""

        def allow(records: pl.DataFrame) -> Flags:
            match = self.match(records)
            hits.update(match.hits)
            return match.allowed

        return allow

    def describe_hits(self, hits: Counter[str]) -> str:
        """How many records each rule and verdict has allowed, in words."""
        causes = {each.id: f"the verdict on {each}" for each in self.feedback}
        causes |= {rule.id: f'the rule "{rule.reason}"' for rule in self.rules}
        parts = (
            f"{counted(count, 'record')} by {causes.get(id, 'an entry that was since removed')}"
            for id, count in hits.most_common(NAMED_HITS)
        )
        rest = f"; and more by {len(hits) - NAMED_HITS:,} others" if len(hits) > NAMED_HITS else ""
        return visible(f"allowed: {'; '.join(parts) or 'none'}{rest}")

    @cached_property
    def rule_index(self) -> PatternIndex:
        return PatternIndex([rule.pattern() for rule in self.rules], FLOW_CONDITIONS)

    @cached_property
    def _excused_flows(self) -> PatternIndex:
        rules = [rule.pattern() for rule in self.rules]
        return PatternIndex(rules + self._patterns("benign"), FLOW_CONDITIONS)

    @cached_property
    def _excused_rows(self) -> PatternIndex:
        return PatternIndex(self._patterns("benign"), KDD_CONDITIONS)

    @cached_property
    def _malicious_flows(self) -> PatternIndex:
        return PatternIndex(self._patterns("malicious"), FLOW_CONDITIONS)

    @cached_property
    def _malicious_by_kind(self) -> PatternIndex:
        """Flows that are malicious if they show a certain kind, so are never allowed outright."""
        patterns = [
            Pattern(each.id, {name: named for name, named in each.values.items() if name != "kind"})
            for each in self._patterns("malicious")
            if "kind" in each.values
        ]
        return PatternIndex(patterns, FLOW_CONDITIONS)

    @cached_property
    def _malicious_rows(self) -> PatternIndex:
        return PatternIndex(self._patterns("malicious"), KDD_CONDITIONS)

    def _patterns(self, verdict: Verdict) -> list[Pattern]:
        given = (each for each in self.feedback if each.verdict == verdict)
        return [pattern for each in given for pattern in each.patterns()]

    @cached_property
    def _histories(self) -> dict[str, list[Decision]]:
        histories = defaultdict(list)
        for each in self.decisions:
            histories[each.id].append(each)
        return histories


class AllowStore(Protocol):
    """Where the allow-list is kept."""

    def load(self) -> AllowList: ...

    def change(self, edit: Callable[[AllowList], AllowList]) -> AllowList:
        """Store and return `edit` of the list, without losing another writer's change."""

    def hits(self) -> Mapping[str, int]: ...


def faults(error: ValidationError) -> str:
    described = (
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in error.errors()[:3]
    )
    return visible("; ".join(text.removeprefix(": ") for text in described))


def _flags(found: Matches, records: pl.DataFrame) -> Flags:
    flags = np.zeros(len(records), bool)
    flags[found.rows] = True
    return flags
