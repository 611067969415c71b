"""`rarepath alerts`"""

from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from ipaddress import ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.alert_options import AllowListFile
from pipeline.cli.sending import Level
from pipeline.cli.triage_options import sent_revisions, time_from_now, verdicts
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from pipeline.alerts.triage.selection import Selection

Verdict = StrEnum("Verdict", ("none", "acknowledged", "benign", "malicious", "allowed"))
_TIME = "Such as 12h or 7d (ago), or 2031-06-01T18:00 (UTC unless it has an offset)."


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE...]", help="JSON lines from detect. Default: the topic."),
    ] = None,
    latest: Annotated[
        bool | None,
        typer.Option(
            "--latest/--revisions",
            help="Each alert once, as it last stood (the default for files), or every revision.",
            show_default=False,
        ),
    ] = None,
    host: Annotated[
        str | None, typer.Option(help="An address or a network, as the host or a peer.")
    ] = None,
    kind: Annotated[list[str] | None, typer.Option(help="Such as beacon. Repeatable.")] = None,
    zone: Annotated[list[str] | None, typer.Option(help="At either end. Repeatable.")] = None,
    min_level: Annotated[Level | None, typer.Option(help="No alert below this level.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=_TIME)] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="The same.")] = None,
    verdict: Annotated[
        Verdict | None,
        typer.Option(help="As given with `feedback`, or `allowed` where rules cover the alert."),
    ] = None,
    allow_list: AllowListFile = None,
    old: Annotated[
        bool,
        typer.Option("--all/--new", help="Begin with the alerts that the topic holds, or not."),
    ] = True,
    follow: Annotated[bool, typer.Option(help="Wait for more on the topic, until Ctrl-C.")] = True,
    json: Annotated[bool, typer.Option("--json", help="JSON lines, also on a terminal.")] = False,
) -> None:
    """Show the alerts of files, or follow the topic: a table on a terminal, else JSON lines."""
    from pipeline.alerts.settings import AlertSettings
    from pipeline.alerts.terminal import AlertPrinter
    from pipeline.alerts.triage.latest import LatestRevisions

    if not old and (files or latest):
        raise RarepathError("--new follows the topic, so it goes with neither a file nor --latest")
    if files and verdict and not AlertSettings.load(allow_list=allow_list).allow_list:
        raise RarepathError("--verdict needs the file that `feedback` wrote: give --allow-list")
    selection = _selection(host, kind or [], zone or [], min_level, since, until, verdict)
    printer = AlertPrinter(live=True, table=False if json else None)
    # Plainly following the topic takes no Redis.
    given = verdicts(allow_list, live=not files and bool(verdict or latest))
    if files and latest is False:
        printer.print(selection.chosen(sent_revisions(files), given))
        return
    if files or latest:
        # An alert on many hosts names only some, so a host's own part in it must be shown.
        standing = replace(selection, merged=bool(host))
        printer.print(standing.chosen(LatestRevisions(sent_revisions(files or [])), given))
        return
    from pipeline.bus.kafka.public import read_alerts
    from pipeline.bus.settings import BusSettings

    with suppress(KeyboardInterrupt):
        for polled in read_alerts(BusSettings.load(), old=old, new=follow):
            if polled and verdict:
                given = verdicts(allow_list, live=True)
            printer.print(selection.chosen(polled, given))


def _selection(
    host: str | None,
    kinds: list[str],
    zones: list[str],
    min_level: Level | None,
    since: str | None,
    until: str | None,
    verdict: Verdict | None,
) -> "Selection":
    from pipeline.alerts.triage.selection import Selection
    from pipeline.kinds import KINDS

    if unknown := sorted(set(kinds) - set(KINDS)):
        raise RarepathError(f"there is no kind {unknown[0]!a}; choose from {', '.join(KINDS)}")
    try:
        network = None if host is None else ip_network(host.strip(), strict=False)
    except ValueError:
        raise RarepathError(f"--host {host!a} is no IP address or network") from None
    return Selection(
        network,
        kinds,
        min_level,
        time_from_now(since, "--since", ago=True) if since else None,
        time_from_now(until, "--until", ago=True) if until else None,
        verdict,
        zones=zones,
    )
