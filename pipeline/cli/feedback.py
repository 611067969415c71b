"""`rarepath feedback`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.alert_options import AllowListFile, allow_store
from pipeline.cli.triage_options import Author, author_or_login, sent_revisions
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from pipeline.alerts.ecs import Alert
    from pipeline.alerts.feedback import Feedback, Verdict

_DONE = {"benign": "excused", "acknowledged": "acknowledged", "malicious": "confirmed as malicious"}


def command(
    alert_id: Annotated[str | None, typer.Argument(metavar="ALERT_ID")] = None,
    benign: Annotated[
        bool, typer.Option("--benign", help="Excuse what the alert shows, for its host alone.")
    ] = False,
    wide: Annotated[
        bool,
        typer.Option("--wide", help="With --benign: also excuse unlisted peers, ports and hosts."),
    ] = False,
    acknowledge: Annotated[
        bool, typer.Option("--acknowledge", help="Note that it was seen. Detection is unchanged.")
    ] = False,
    malicious: Annotated[
        bool, typer.Option("--malicious", help="Never learn or excuse what the alert shows.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take the verdict back.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the verdicts.")] = False,
    history: Annotated[
        bool, typer.Option("--history", help="List who decided what, on one alert or on all.")
    ] = False,
    author: Author = None,
    reason: Annotated[str, typer.Option(help="Why, or a ticket's number.")] = "",
    alerts: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="JSON lines or a report with the alert. Default: the topic."
        ),
    ] = None,
    allow_list: AllowListFile = None,
) -> None:
    """Give your verdict on an alert. It replaces an earlier one, unless that is stronger."""
    from pipeline.alerts.triage.actions import give_verdicts, undo_verdicts

    actions = benign + acknowledge + malicious + undo + listing + history
    if actions != 1 or (listing != (alert_id is None) and not history):
        raise RarepathError(
            "give ALERT_ID with one of --benign, --acknowledge, --malicious and --undo; "
            "or --list, or --history"
        )
    if wide and not benign:
        raise RarepathError("--wide goes with --benign")
    if history:
        _history(alert_id, allow_list)
    elif alert_id is None:
        _list(allow_list)
    elif undo:
        with allow_store(allow_list) as store:
            undo_verdicts(store, [alert_id], author=author_or_login(author), note=reason)
        typer.echo(f"removed {alert_id}", err=True)
    else:
        verdict: Verdict = "benign" if benign else "malicious" if malicious else "acknowledged"
        alert = _find(alert_id, alerts, allow_list)
        with allow_store(allow_list) as store:
            (standing,) = give_verdicts(
                store, [alert], verdict, author=author_or_login(author), note=reason, wide=wide
            )
        _report(alert, verdict, standing, wide)


def _find(alert_id: str, alerts: Path | None, allow_list: Path | None) -> "Alert":
    from pipeline.alerts.settings import AlertSettings
    from pipeline.alerts.triage.latest import find_alert

    if not alerts and AlertSettings.load(allow_list=allow_list).allow_list:
        raise RarepathError(
            "name the JSON lines or the report that hold the alert with --alerts FILE"
        )
    return find_alert(alert_id, sent_revisions([alerts] if alerts else []))


def _report(alert: "Alert", verdict: "Verdict", standing: "Feedback", wide: bool) -> None:
    from pipeline.alerts.feedback import Feedback
    from pipeline.words import visible

    if standing.verdict != verdict:
        why = f" ({standing.reason})" if standing.reason else ""
        stays = visible(
            f"{standing.author or 'somebody'} marked this alert as {standing.verdict} on "
            f"{standing.given.date()}{why}, and that stays. To replace it, use --undo first"
        )
        if verdict == "benign":
            raise RarepathError(f"nothing was excused: {stays}")
        typer.echo(f"acknowledged; {stays}")
        return
    typer.echo(visible(f"{_DONE[verdict]} {standing}"))
    if verdict == "benign" and not wide:
        wider = Feedback.on(alert, standing.given, wide=True)
        if str(wider) != str(standing):
            hint = f"the alert counts more than it lists, and --wide would excuse {wider}"
            typer.echo(visible(f"note: {hint}"), err=True)


def _history(alert_id: str | None, allow_list: Path | None) -> None:
    from pipeline.alerts.terminal import print_listing

    with allow_store(allow_list) as store:
        listed = store.load()
    decisions = listed.history_of(alert_id) if alert_id else listed.decisions
    print_listing([each.model_dump(mode="json") for each in decisions], "no feedback")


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
            "author": each.author,
            "given": each.given.date().isoformat(),
            "hits": hits.get(each.id, 0),
        }
        for each in given
    ]
    print_listing(rows, "no feedback")
