"""`rarepath alerts`"""

from contextlib import suppress
from typing import Annotated

import typer


def command(
    old: Annotated[
        bool,
        typer.Option("--all/--new", help="Begin with the alerts that the topic holds, or not."),
    ] = True,
    follow: Annotated[bool, typer.Option(help="Wait for more, until Ctrl-C.")] = True,
    json: Annotated[bool, typer.Option("--json", help="JSON lines, also on a terminal.")] = False,
) -> None:
    """Follow the alerts topic: a table on a terminal, else JSON lines."""
    from pipeline.alerts.terminal import AlertPrinter
    from pipeline.bus.kafka.public import read_alerts
    from pipeline.bus.settings import BusSettings

    printer = AlertPrinter(live=True, table=False if json else None)
    with suppress(KeyboardInterrupt):
        for alerts in read_alerts(BusSettings.load(), old=old, new=follow):
            printer.print(alerts)
