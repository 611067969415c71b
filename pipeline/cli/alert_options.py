"""The flags of the verbs that deal with alerts, and the allow-list that they name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from pipeline.alerts.allow_list import AllowStore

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


def allow_store(file: Path | None) -> "AllowStore":
    from pipeline.alerts.allow_file import AllowFile
    from pipeline.alerts.settings import AlertSettings

    path = AlertSettings.load(allow_list=file).allow_list
    if path is None:
        raise RarepathError("name the allow-list with --allow-list FILE")
    return AllowFile(path)


def remove_entry(store: "AllowStore", id: str, what: str) -> None:
    from pipeline.alerts.allow_list import AllowList

    def remove(before: AllowList) -> AllowList:
        if (after := before.without(id)) == before:
            raise RarepathError(f"there is no {what} {id!a} in the allow-list")
        return after

    store.change(remove)
    typer.echo(f"removed {id}", err=True)
