"""`--to` and `--min-level`, for the verbs that find alerts in files."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from pipeline.alerts.ecs import Alert
    from pipeline.local.run import FileRun

Outlet = Callable[[list["Alert"]], None]
Level = StrEnum("Level", ("low", "medium", "high"))
To = Annotated[
    list[str] | None,
    typer.Option(
        "--to",
        metavar="URL",
        help="Deliver alerts to opensearch://, elasticsearch:// or any URL of Apprise. Repeatable.",
    ),
]
MinLevel = Annotated[
    Level | None, typer.Option("--min-level", help="Deliver no alert below this level.")
]
URL_AS_PATH = re.compile(r"([\w-]+=)?[\w+]{2,}:/")  # a path has one slash where the URL had two


def no_urls(paths: list[Path]) -> list[Path]:
    """A second URL after `--to` is taken for an input, and "cannot read" would quote its secret."""
    for number, path in enumerate(paths, 1):
        if URL_AS_PATH.match(str(path)) and not path.exists():
            raise RarepathError(
                f"input number {number} is a URL. Inputs are files or folders, and each "
                "destination takes a --to of its own"
            )
    return paths


@contextmanager
def sending(
    to: list[str] | None, min_level: Level | None, outlet: Outlet, run: "FileRun | None" = None
) -> Iterator[Outlet]:
    """Yield `outlet`, made to deliver too. The block's end waits for that, and fails on a loss.

    If the `run` saves a model, what was delivered and what still waits is noted beside it.

    The setting `to` is not read: a look at old logs should not wake those whom `forward` tells.
    """
    if min_level and not to:
        raise RarepathError("--min-level chooses what --to delivers: give --to as well")
    model = run.saves_to if run else None
    note = model.with_name(f".{model.name}.delivered") if model else None
    if not to and not (note and note.exists()):
        yield outlet
        return
    from pipeline.destinations.routes import routes
    from pipeline.destinations.settings import ForwardSettings
    from pipeline.local.sending import Sender

    settings = ForwardSettings.load(to=to or [], min_level=min_level and min_level.value)
    sender = Sender(routes(settings), note, run.stop if run else None)
    if run:
        run.before_saving.append(sender.keep)

    def send(alerts: list["Alert"]) -> None:
        sender.send(alerts)
        outlet(alerts)

    try:
        yield send
    finally:
        losses = sender.close()
        # Another error, or a signal, decides the exit status. The losses must still be told.
        if losses and (sys.exception() or sender.stop.signal):
            typer.echo(f"warning: {losses}", err=True)
    if sender.stop.signal:
        raise typer.Exit(128 + sender.stop.signal)
    if losses:
        raise RarepathError(losses)
