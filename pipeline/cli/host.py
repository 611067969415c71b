"""`rarepath host`"""

import json
from dataclasses import asdict
from ipaddress import ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.alert_options import AllowListFile
from pipeline.cli.habits import known
from pipeline.cli.triage_options import ModelFile, address, sent_revisions, verdicts
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from pipeline.alerts.ecs import Alert
    from pipeline.alerts.triage.hosts import Profile, Row

SHOWN = 10  # rows of each list


def command(
    host: Annotated[str, typer.Argument(metavar="ADDRESS")],
    model: ModelFile = None,
    alerts: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="JSON lines from detect. Default: the latest that --model holds, or the topic.",
        ),
    ] = None,
    allow_list: AllowListFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="All of it, as one object.")] = False,
) -> None:
    """Show a host's role, its usual and new peers, its habits and its alerts."""
    from pipeline.alerts.triage.history import History
    from pipeline.alerts.triage.hosts import Profile
    from pipeline.alerts.triage.selection import Selection
    from pipeline.identity.names import Names

    host = address(host)
    checkpoint, relations, habits = known(model, host)
    if model and not alerts:
        history = History.load(checkpoint.position.sent if checkpoint.position else b"")
    else:
        history = History(sent_revisions([alerts] if alerts else []))
    given = verdicts(allow_list, live=not model)
    own = list(Selection(ip_network(host)).chosen(history, given))
    device = Names.loaded(checkpoint.names).devices.find(host)
    profile = Profile.of(host, relations, device.name if device else None)
    if not checkpoint.model.knows_relations:
        typer.echo("warning: the model is still learning who talks to whom", err=True)
    if not (profile.is_known or habits or own):
        raise RarepathError(f"the model knows nothing of {host}, and no alert names it")
    if as_json:
        typer.echo(json.dumps(asdict(profile) | {"habits": habits, "alerts": own}))
    else:
        _print(profile, habits, own)


def _print(profile: "Profile", habits: list["Row"], alerts: list["Alert"]) -> None:
    from pipeline.alerts.terminal import AlertPrinter, print_table
    from pipeline.words import visible

    def heading(title: str, count: int, which: str = "first") -> None:
        cut = f"; the {which} {SHOWN} follow, and --json has all" if count > SHOWN else ""
        typer.echo(f"\n{title}: {f'{count:,}' if count else 'none'}{cut}")

    name = f" ({profile.name})" if profile.name else ""
    typer.echo(visible(f"{profile.address}{name}: {profile.role}"))
    if profile.hours:
        typer.echo(f"Active (UTC): {profile.hours}")
    for title, rows, which in (
        ("Ports served", profile.serves, "most used"),
        ("Usual peers", profile.usual_peers, "busiest"),
        ("New peers", profile.new_peers, "newest"),
        ("Habits", habits, "first"),
    ):
        heading(title, len(rows), which)
        if rows:
            print_table(rows[:SHOWN])
    heading("Alerts", len(alerts), "latest")
    AlertPrinter(live=True, table=True).print(alerts[-SHOWN:])
