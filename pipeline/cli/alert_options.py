"""The flags of the verbs that deal with alerts, and the allow-list that they name."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.connecting import connected
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from pipeline.alerts.allow_list import AllowList, AllowStore
    from pipeline.bus.redis.store import Store

AllowListFile = Annotated[
    Path | None,
    typer.Option("--allow-list", metavar="FILE", help="A JSON file of rules and feedback."),
]
ReportFile = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", help="Write a self-contained HTML report."),
]
OpeningsOnly = Annotated[
    bool | None,
    typer.Option("--openings-only", help="Send each alert once, when it opens."),
]


def allow_list_in(file: Path | None) -> "AllowList":
    """The list in the file that the flag or the settings name, for a verb that reads it once."""
    from pipeline.alerts.allow_file import AllowFile
    from pipeline.alerts.allow_list import AllowList
    from pipeline.alerts.settings import AlertSettings

    path = AlertSettings.load(allow_list=file).allow_list
    if path and not path.exists():
        typer.echo(f"warning: {path} does not exist, so nothing is allowed", err=True)
    return AllowFile(path).load() if path else AllowList()


@contextmanager
def allow_store(file: Path | None) -> Iterator["AllowStore"]:
    """The file that is named, or else the workers' list in Redis."""
    from pipeline.alerts.allow_file import AllowFile
    from pipeline.alerts.settings import AlertSettings

    if path := AlertSettings.load(allow_list=file).allow_list:
        yield AllowFile(path)
        return
    from pipeline.bus.redis.allow_store import RedisAllowStore

    with live_store() as store:
        yield RedisAllowStore(store)


@contextmanager
def live_store() -> Iterator["Store"]:
    """For a verb that works on Redis because no allow-list was named."""
    with ExitStack() as stack:
        try:
            store = stack.enter_context(connected())
        except RarepathError as error:
            raise RarepathError(f"{error}. For a file instead, give --allow-list FILE") from None
        yield store
