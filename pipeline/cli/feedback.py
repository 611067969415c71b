"""`rarepath feedback`"""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.alert_options import AllowListFile, allow_store, remove_entry
from pipeline.cli.triage_options import sent_revisions
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from pipeline.alerts.feedback import Verdict

_DONE = {"benign": "excused", "acknowledged": "acknowledged", "malicious": "confirmed as malicious"}


def command(
    alert_id: Annotated[str | None, typer.Argument(metavar="ALERT_ID")] = None,
    benign: Annotated[
        bool, typer.Option("--benign", help="Excuse what the alert shows, for its host alone.")
    ] = False,
    acknowledge: Annotated[
        bool, typer.Option("--acknowledge", help="Note that it was seen. Detection is unchanged.")
    ] = False,
    malicious: Annotated[
        bool, typer.Option("--malicious", help="Never learn or excuse what the alert shows.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take the verdict back.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the verdicts.")] = False,
    reason: Annotated[str, typer.Option(help="Why, or a ticket's number.")] = "",
    alerts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="JSON lines with the alert. Default: the topic."),
    ] = None,
    allow_list: AllowListFile = None,
) -> None:
    """Give your verdict on an alert. It replaces an earlier one."""
    if benign + acknowledge + malicious + undo + listing != 1 or listing != (alert_id is None):
        raise RarepathError(
            "give ALERT_ID with one of --benign, --acknowledge, --malicious and --undo; or --list"
        )
    if alert_id is None:
        _list(allow_list)
    elif undo:
        remove_entry(allow_list, alert_id, "feedback on")
    else:
        verdict: Verdict = "benign" if benign else "malicious" if malicious else "acknowledged"
        _give(alert_id, verdict, reason, alerts, allow_list)


def _give(
    alert_id: str, verdict: "Verdict", reason: str, alerts: Path | None, allow_list: Path | None
) -> None:
    from pipeline.alerts.feedback import Feedback
    from pipeline.alerts.settings import AlertSettings
    from pipeline.alerts.triage.history import find_alert
    from pipeline.alerts.triage.selection import not_ours
    from pipeline.words import visible

    if not alerts and AlertSettings.load(allow_list=allow_list).allow_list:
        raise RarepathError("name the JSON lines that hold the alert with --alerts FILE")
    alert = find_alert(alert_id, sent_revisions([alerts] if alerts else []))
    try:
        feedback = Feedback.on(alert, datetime.now(UTC).replace(microsecond=0), reason, verdict)
    except (LookupError, TypeError, ValueError):
        raise not_ours(alert_id) from None
    with allow_store(allow_list) as store:
        store.change(lambda before: before.adding(feedback))
    typer.echo(visible(f"{_DONE[verdict]} {feedback}"))


def _list(allow_list: Path | None) -> None:
    from pipeline.alerts.terminal import print_listing

    with allow_store(allow_list) as store:
        given, hits = store.load().feedback, store.hits()
    rows = [
        {
            "id": each.id,
            "verdict": each.verdict,
            "about": str(each),
            "reason": each.reason,
            "given": each.given.date().isoformat(),
            "hits": hits.get(each.id, 0),
        }
        for each in given
    ]
    print_listing(rows, "no feedback")
