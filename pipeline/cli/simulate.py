"""`rarepath simulate`: write the Zeek log of a simulated office."""

import sys
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer


def command(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write here, not to standard output.")
    ] = None,
    hosts: Annotated[int, typer.Option(help="Workstations in the office.")] = 50,
    days: Annotated[float, typer.Option(help="Length of the log. It starts on a Monday.")] = 7.0,
    seed: Annotated[int, typer.Option(help="The same seed gives the same log.")] = 0,
    attacks: Annotated[
        str,
        typer.Option(
            help="What happens in the second half: all, none, or names joined by commas, from "
            "scan, flood, guessing, beacon, exfiltration, order and the harmless new-app."
        ),
    ] = "all",
    json: Annotated[bool, typer.Option("--json", help="Write JSON lines, not TSV.")] = False,
) -> None:
    """Write a labelled Zeek conn log of a simulated office."""
    from pipeline.records.simulator import ATTACKS, DAY, Office, conn_log, simulate, spread

    office = Office(hosts, days, seed)
    named = [name.strip() for name in attacks.split(",")]
    kinds = {"all": ATTACKS, "none": ()}.get(attacks, named)
    planned = spread(office, days * DAY / 2, days * DAY, kinds)
    for attack in planned:
        when = datetime.fromtimestamp(office.start + attack.at, UTC)
        where = office.address(attack.host)
        typer.echo(f"{when:%a %Y-%m-%d %H:%M} UTC  {attack.kind} from {where}", err=True)

    records = 0
    with output.open("wb") if output else nullcontext(sys.stdout.buffer) as file:
        for text in conn_log(simulate(office, planned), json=json):
            file.write(text.encode())
            records += 0 if text.startswith("#") else text.count("\n")
    typer.echo(f"{records:,} simulated records", err=True)
