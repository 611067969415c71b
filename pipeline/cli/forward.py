"""`rarepath forward`"""

import json
import logging
import signal
import threading
from typing import Annotated

import typer

from pipeline.cli.options import LogJson, MetricsPort
from pipeline.cli.sending import MinLevel, To
from pipeline.errors import RarepathError


def command(
    to: To = None,
    more: Annotated[list[str] | None, typer.Argument(metavar="[URL]...", hidden=True)] = None,
    min_level: MinLevel = None,
    old: Annotated[
        bool,
        typer.Option(
            "--all/--new", help="Give a new destination the alerts that the topic holds, or not."
        ),
    ] = True,
    metrics_port: MetricsPort = None,
    log_json: LogJson = False,
    print_template: Annotated[
        bool, typer.Option("--print-template", help="Print the index template, and stop.")
    ] = False,
) -> None:
    """Deliver the alerts topic to a search index, chat, mail, webhooks or syslog."""
    from pipeline.bus.forwarding.service import forward
    from pipeline.bus.operations.logs import start_log
    from pipeline.bus.settings import BusSettings
    from pipeline.destinations.index_template import index_template
    from pipeline.destinations.routes import routes
    from pipeline.destinations.settings import ForwardSettings

    if print_template:
        typer.echo(json.dumps(index_template(), indent=2))
        return
    bus = BusSettings.load(metrics_port=metrics_port, log_json=log_json or None)
    start_log(bus.log_json)
    stopping = threading.Event()
    try:
        urls = [*(to or ()), *(more or ())]
        settings = ForwardSettings.load(to=urls or None, min_level=min_level and min_level.value)
        if not settings.to:
            raise RarepathError("there is no destination: give --to URL, or set RAREPATH_TO")
        destinations = routes(settings)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stopping.set())
        forward(bus, destinations, old, stopping)
    except RarepathError as error:
        if not bus.log_json:
            raise
        logging.getLogger(__name__).error(error)
        raise typer.Exit(1) from None
