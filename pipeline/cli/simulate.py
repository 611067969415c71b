"""`rarepath simulate`: write the log of a simulated office."""

import sys
from contextlib import closing, nullcontext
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
            "scan, flood, guessing, beacon, exfiltration and order (which make up all), campaign, "
            "the harmless new-app, and every technique of `rarepath drill`, such as intrusion."
        ),
    ] = "all",
    json: Annotated[bool, typer.Option("--json", help="Write JSON lines, not TSV.")] = False,
    flows: Annotated[
        bool,
        typer.Option("--flows", help="Write a flow exporter's one-way flows, as GoFlow2 does."),
    ] = False,
) -> None:
    """Write a labelled Zeek conn log of a simulated office."""
    from pipeline.outputs import LineFile, check_output, writing
    from pipeline.records import simulator
    from pipeline.records.simulator import ATTACKS, DAY, Office, spread, truth
    from pipeline.records.simulator.log import is_simulated

    office = Office(hosts, days, seed)
    named = [name.strip() for name in attacks.split(",")]
    kinds = {"all": ATTACKS, "none": ()}.get(attacks, named)
    planned = spread(office, days * DAY / 2, days * DAY, kinds)
    if output:
        check_output(output, "simulated log", is_simulated)
    for attack in planned:
        for stage in truth(office, attack):
            when = datetime.fromtimestamp(stage.begin, UTC)
            typer.echo(f"{when:%a %Y-%m-%d %H:%M} UTC  {stage}", err=True)

    if flows:
        texts = simulator.flow_log(office, planned)
    else:
        texts = simulator.conn_log(simulator.simulate(office, planned), json=json)
    records = 0
    with (
        writing("standard output"),
        closing(LineFile(output)) if output else nullcontext(sys.stdout) as file,
    ):
        for text in texts:
            file.write(text)
            records += 0 if text.startswith("#") else text.count("\n")
    typer.echo(f"{records:,} simulated records", err=True)
