"""`rarepath history`, and the flags that name a history."""

import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import LogJson
from pipeline.errors import RarepathError

HistoryFolder = Annotated[
    Path | None, typer.Option("--history", metavar="DIR", help="The folder of the history.")
]
ModelBeside = Annotated[
    Path | None, typer.Option("--model", help="A saved model, beside which the history lies.")
]
Since = Annotated[
    str | None, typer.Option(help="Such as 12h, 7d or 2031-06-01T18:00 (UTC without an offset).")
]
Until = Annotated[str | None, typer.Option(help="The same, for the end of the period.")]


def command(
    folder: Annotated[Path | None, typer.Argument(metavar="DIR", show_default=False)] = None,
    follow: Annotated[
        bool, typer.Option("--follow/--no-follow", help="Go on, or stop at the topics' end.")
    ] = True,
    log_json: LogJson = False,
) -> None:
    """Keep the history of the live traffic in a folder, for search, host and serve."""
    from pipeline.bus.operations.history_keeper import keep_history
    from pipeline.bus.operations.logs import start_log
    from pipeline.bus.settings import BusSettings
    from pipeline.history.settings import HistorySettings

    settings, bus = (
        HistorySettings.load(history=folder),
        BusSettings.load(log_json=log_json or None),
    )
    if not settings.history:
        raise RarepathError("name the folder in which to keep the history")
    start_log(bus.log_json)
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT) if follow else ():
        signal.signal(number, lambda *_: stopping.set())
    keep_history(bus, settings.history, settings, stopping if follow else None)


def folder_of(history: Path | None, model: Path | None = None) -> Path | None:
    """The history that the flag or the settings name, or else the one beside the model."""
    from pipeline.history.settings import HistorySettings, beside

    named = HistorySettings.load(history=history).history
    return named or (beside(model) if model and beside(model).is_dir() else None)
