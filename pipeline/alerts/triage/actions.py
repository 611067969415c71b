"""What analysts do: give and undo verdicts, and add and remove rules, in a file or in Redis."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from pipeline.alerts.allow_list import AllowList, AllowStore, faults
from pipeline.alerts.ecs import Alert
from pipeline.alerts.feedback import WEAKEST_FIRST, Decision, Feedback, Verdict
from pipeline.alerts.rules import Rule
from pipeline.alerts.triage.selection import not_ours
from pipeline.errors import RarepathError


class JudgedMeanwhile(RarepathError):
    """Somebody else has decided on the alert since the caller read its history."""


def give_verdicts(
    store: AllowStore,
    alerts: Sequence[Alert],
    verdict: Verdict,
    *,
    author: str,
    note: str = "",
    wide: bool = False,
    seen: Mapping[str, int] | None = None,
) -> list[Feedback]:
    """Judge all the alerts or none, and return the verdict in force on each.

    A verdict that is weaker than the one in force only enters the history. `seen` has, by an
    alert's id, the length of its history when the analyst looked at it.
    """
    given = [_feedback(alert, verdict, author, note, wide) for alert in alerts]

    def give(before: AllowList) -> AllowList:
        _check_unchanged(before, seen or {})
        verdicts, history = dict(before.verdicts), list(before.decisions)
        for each in given:
            standing = verdicts.get(each.id, each)
            weaker = WEAKEST_FIRST.index(verdict) < WEAKEST_FIRST.index(standing.verdict)
            history.append(Decision.of(each, overruled=weaker))
            if not weaker:
                kept_reason = standing.reason if standing.verdict == verdict else ""
                verdicts[each.id] = each.model_copy(update={"reason": note or kept_reason})
        return before.having(feedback=verdicts.values(), history=history)

    after = store.change(give)
    return [after.verdicts[each.id] for each in given]


def undo_verdicts(
    store: AllowStore,
    alert_ids: Sequence[str],
    *,
    author: str,
    note: str = "",
    seen: Mapping[str, int] | None = None,
) -> None:
    """Remove the verdicts on all the alerts or, if that fails, on none. Their history stays."""
    undone = [
        Decision(id=id, action="undone", author=author, time=_now(), note=note) for id in alert_ids
    ]

    def undo(before: AllowList) -> AllowList:
        _check_unchanged(before, seen or {})
        if unjudged := [id for id in alert_ids if id not in before.verdicts]:
            raise RarepathError(f"there is no feedback on {unjudged[0]!a} in the allow-list")
        kept = (each for each in before.feedback if each.id not in alert_ids)
        return before.having(feedback=kept, history=(*before.decisions, *undone))

    store.change(undo)


def add_rule(store: AllowStore, fields: Mapping[str, Any], *, author: str) -> Rule:
    """`fields` are those of a Rule. It replaces a rule with the same conditions."""
    try:
        rule = Rule.model_validate({**fields, "author": author})
    except ValidationError as error:
        raise RarepathError(f"wrong rule, {faults(error)}") from None
    store.change(lambda before: before.adding(rule))
    return rule


def remove_rule(store: AllowStore, rule_id: str) -> None:
    def remove(before: AllowList) -> AllowList:
        kept = [rule for rule in before.rules if rule.id != rule_id]
        if len(kept) == len(before.rules):
            raise RarepathError(f"there is no rule {rule_id!a} in the allow-list")
        return before.having(rules=kept)

    store.change(remove)


def _feedback(alert: Alert, verdict: Verdict, author: str, note: str, wide: bool) -> Feedback:
    try:
        return Feedback.on(alert, _now(), note, verdict, author=author, wide=wide)
    except (LookupError, TypeError, ValueError):
        raise not_ours(alert["rarepath"]["alert_id"]) from None


def _check_unchanged(listed: AllowList, seen: Mapping[str, int]) -> None:
    for alert_id, length in seen.items():
        if len(history := listed.history_of(alert_id)) > length:
            last = history[-1]
            raise JudgedMeanwhile(
                f"{last.author or 'somebody'} has since marked alert {alert_id} as {last.action}"
            )


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
