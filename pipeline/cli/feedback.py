"""`rarepath feedback`"""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.alert_options import AllowListFile, allow_store, remove_entry
from pipeline.errors import RarepathError


def command(
    alert_id: Annotated[str | None, typer.Argument(metavar="ALERT_ID")] = None,
    benign: Annotated[
        bool, typer.Option("--benign", help="Excuse what the alert shows, for its host alone.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take that back.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List what is excused.")] = False,
    reason: Annotated[str, typer.Option(help="Why it is benign.")] = "",
    alerts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="JSON lines with the alert. Default: the topic."),
    ] = None,
    allow_list: AllowListFile = None,
) -> None:
    """Say that an alert was wrong, so that the same behaviour of that host alerts no more."""
    from pipeline.alerts.feedback import Feedback, find_alert
    from pipeline.alerts.terminal import print_listing
    from pipeline.words import visible

    if benign + undo + listing != 1 or listing != (alert_id is None):
        raise RarepathError("give ALERT_ID --benign, ALERT_ID --undo, or --list")
    if alert_id is None:
        with allow_store(allow_list) as store:
            given, hits = store.load().feedback, store.hits()
        rows = [
            {
                "id": each.id,
                "excuses": str(each),
                "reason": each.reason,
                "given": each.given.date().isoformat(),
                "hits": hits.get(each.id, 0),
            }
            for each in given
        ]
        print_listing(rows, "no feedback")
    elif undo:
        remove_entry(allow_list, alert_id, "feedback on")
    else:
        alert = find_alert(alert_id, _revisions(alerts, allow_list))
        try:
            feedback = Feedback.on(alert, datetime.now(UTC).replace(microsecond=0), reason)
        except (KeyError, TypeError, ValueError):
            raise RarepathError(f"the alert {alert_id!a} is not as rarepath wrote it") from None
        with allow_store(allow_list) as store:
            store.change(lambda before: before.adding(feedback))
        typer.echo(visible(f"excused {feedback}"))


def _revisions(file: Path | None, allow_list: Path | None) -> Iterable[bytes]:
    from pipeline.alerts.settings import AlertSettings

    if file:
        with file.open("rb") as lines:
            yield from lines
    elif AlertSettings.load(allow_list=allow_list).allow_list:
        raise RarepathError("name the JSON lines that hold the alert with --alerts FILE")
    else:
        from pipeline.bus.kafka.public import alert_messages
        from pipeline.bus.settings import BusSettings

        for messages in alert_messages(BusSettings.load(), old=True, new=False):
            yield from (message.value or b"" for message in messages)
