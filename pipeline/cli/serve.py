"""`rarepath serve`"""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.alert_options import AllowListFile
from pipeline.cli.connecting import connected
from pipeline.cli.history import HistoryFolder, folder_of
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from socket import socket

    from pipeline.web.settings import ConsoleSettings
    from pipeline.web.sources import Sources

Port = Annotated[int | None, typer.Option(help="The console's. Default: 8765. 0 takes a free one.")]


def command(
    context: typer.Context,
    model: Annotated[
        Path | None, typer.Option(help="A model file, with its alerts and the history beside it.")
    ] = None,
    history: HistoryFolder = None,
    alerts: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="JSON lines, or a report. Repeatable.")
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Follow Kafka, which is the default with no file.")
    ] = False,
    allow_list: AllowListFile = None,
    port: Port = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(help="The address that users open, if another.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="A certificate chain, as PEM.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its private key.")] = None,
    trust_proxy: Annotated[
        str | None,
        typer.Option(metavar="NETWORK", help="A proxy that signs users in, in place of the token."),
    ] = None,
    user_header: Annotated[
        str | None, typer.Option(help="Where the proxy names the user. Default: X-Forwarded-User.")
    ] = None,
) -> None:
    """Open the console: the queue of alerts, their evidence, hosts, verdicts and health."""
    from pipeline.alerts.allow_file import AllowFile
    from pipeline.alerts.settings import AlertSettings
    from pipeline.web.files import follow_files, is_from_kafka
    from pipeline.web.report import ALLOW_LIST
    from pipeline.web.server import listen
    from pipeline.web.settings import ConsoleSettings
    from pipeline.web.sources import Sources

    settings = ConsoleSettings.load(
        console_host=host,
        console_port=port,
        console_url=url,
        tls_cert=tls_cert,
        tls_key=tls_key,
        trust_proxy=trust_proxy,
        user_header=user_header,
    )
    files = [*([model] if model else []), *(alerts or [])]
    if live and files:
        raise RarepathError("--live follows Kafka, so it goes with neither --model nor --alerts")
    listener = context.with_resource(listen(settings))
    history = folder_of(history, model)
    named = [*files, history] if history and not (live or is_from_kafka(history)) else files
    if named:
        listed = AlertSettings.load(allow_list=allow_list).allow_list
        if not listed:
            listed = named[0].resolve().with_name(ALLOW_LIST)
            hint = "Give it to hunt and detect as --allow-list, or they will not know of them."
            typer.echo(f"Verdicts and rules go to {listed}. {hint}", err=True)
        sources = Sources(named[0].resolve().name, AllowFile(listed), history)
        follow_files(sources, model, alerts or [])
    else:
        from pipeline.bus.operations.console import live_sources

        if allow_list:
            raise RarepathError("on Kafka, verdicts go to Redis; --allow-list is for files")
        sources = live_sources(context.with_resource(connected()), history)
    run(sources, settings, listener)


def run(sources: "Sources", settings: "ConsoleSettings", listener: "socket") -> None:
    from pipeline.web.server import serve

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up, too
    serve(sources, settings, listener, lambda url: typer.echo(f"Open {url} (Ctrl-C stops it)"))
