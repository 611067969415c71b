"""`rarepath indicators add|list|remove`, and the indicators of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.alert_options import AllowListFile, live_store
from pipeline.cli.history import HistoryFolder, ModelBeside, folder_of
from pipeline.cli.triage_options import time_from_now
from pipeline.errors import RarepathError
from pipeline.words import counted, iso_minute, visible

if TYPE_CHECKING:
    import polars as pl

    from pipeline.history.indicators.lists import FollowedIndicators, IndicatorStore

command = typer.Typer(no_args_is_help=True, help="Alert on lists of bad addresses and domains.")

IndicatorFiles = Annotated[
    list[Path] | None,
    typer.Option("--indicators", metavar="FILE", help="A list of indicators for this run alone."),
]


@command.command()
def add(
    file: Annotated[
        Path, typer.Argument(help="Plain text, CSV, a Zeek intel file, or MISP's or STIX's JSON.")
    ],
    name: Annotated[
        str | None,
        typer.Option(help="It replaces any list of the same name. Default: the file's name."),
    ] = None,
    expires: Annotated[str | None, typer.Option(help="Such as 30d or 2031-06-01.")] = None,
    column: Annotated[str | None, typer.Option(help="The column of a table to read.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Keep private ranges, resolvers and popular domains.")
    ] = False,
    allow_list: AllowListFile = None,
    history: HistoryFolder = None,
    model: ModelBeside = None,
) -> None:
    """Keep a list, and search the history for what is on it."""
    import polars as pl

    from pipeline.cli.search import print_found
    from pipeline.history.indicators.lists import as_list
    from pipeline.history.reader import opened
    from pipeline.history.search import search
    from pipeline.history.terms import Terms

    until = None if expires is None else time_from_now(expires, "--expires", ago=False).timestamp()
    if not name and str(file) == "-":
        raise RarepathError("give a --name to the list on standard input")
    name, folder = name or file.name, folder_of(history, model)
    entries = as_list(_read(file, column, force), name, until)
    if until is not None and until <= entries["added"][0]:
        raise RarepathError(f"--expires {expires} has passed")

    def replace(before: pl.DataFrame) -> pl.DataFrame:
        if replaced := len(before.filter(list=name)):
            _say(f"replacing the earlier list {name}, of {counted(replaced, 'indicator')}")
        return pl.concat([before.filter(pl.col("list") != name), entries])

    with _store(allow_list) as store:
        store.change(replace)
    _say(f"added the list {name}")
    if not folder:
        _say("earlier traffic was not searched: to do so, give --history DIR or --model FILE")
        return
    with opened(folder) as snapshot:
        found = search(snapshot, Terms(tuple(entries["value"])), devices=False)
    print_found(found, snapshot)


@command.command("list")
def list_lists(
    name: Annotated[str | None, typer.Argument(help="Print this list's entries.")] = None,
    allow_list: AllowListFile = None,
) -> None:
    """List the lists, or the entries of one."""
    import time

    import polars as pl

    from pipeline.alerts.terminal import print_listing

    with _store(allow_list) as store:
        entries = store.load()
    if name:
        typer.echo("\n".join(_of_list(entries, name)["value"].sort()))
        return
    lists = entries.group_by("list").agg(
        indicators=pl.len(),
        expired=(pl.col("expires") <= time.time()).sum(),
        added=pl.max("added"),
        expires=pl.when(~pl.col("expires").has_nulls()).then(pl.max("expires")),
    )
    rows = [
        row | {column: row[column] and iso_minute(row[column]) for column in ("added", "expires")}
        for row in lists.sort("list").to_dicts()
    ]
    print_listing(rows, "no lists")


@command.command()
def remove(
    name: Annotated[str, typer.Argument(help="As `indicators list` shows it.")],
    allow_list: AllowListFile = None,
) -> None:
    """Remove a list."""
    with _store(allow_list) as store:
        store.change(lambda before: before.join(_of_list(before, name), "list", how="anti"))
    _say(f"removed the list {name}")


def indicators_of_run(
    files: list[Path] | None, allow_list: Path | None
) -> "FollowedIndicators | None":
    """The lists beside the allow-list, with those that are given for this run."""
    import polars as pl

    from pipeline.alerts.settings import AlertSettings
    from pipeline.history.indicators.file import IndicatorFile
    from pipeline.history.indicators.lists import FollowedIndicators, as_list

    allow_list = AlertSettings.load(allow_list=allow_list).allow_list
    if not (files or allow_list):
        return None
    extra = pl.concat(as_list(_read(file), file.name) for file in files) if files else None
    store = IndicatorFile(allow_list) if allow_list else None
    return FollowedIndicators(store, lambda text: _say(f"warning: {text}"), extra)


def _read(file: Path, column: str | None = None, force: bool = False) -> "pl.DataFrame":
    from pipeline.detector.settings import DetectorSettings
    from pipeline.history.indicators.reading import read_list

    read = read_list(file, column=column, force=force, home_net=DetectorSettings.load().home_net)
    _say(*read.describe())
    if read.entries.is_empty():
        raise RarepathError(visible(f"{read.origin} holds no indicator that can be used"))
    return read.entries


@contextmanager
def _store(allow_list: Path | None) -> Iterator["IndicatorStore"]:
    """The file beside the allow-list that is named, or else the workers' lists in Redis."""
    from pipeline.alerts.settings import AlertSettings
    from pipeline.history.indicators.file import IndicatorFile

    if path := AlertSettings.load(allow_list=allow_list).allow_list:
        yield IndicatorFile(path)
        return
    from pipeline.bus.redis.indicator_store import RedisIndicatorStore

    with live_store() as store:
        yield RedisIndicatorStore(store)


def _of_list(entries: "pl.DataFrame", name: str) -> "pl.DataFrame":
    if (own := entries.filter(list=name)).is_empty():
        raise RarepathError(f"there is no list {name!a}")
    return own


def _say(*lines: str) -> None:
    typer.echo("\n".join(map(visible, lines)), err=True)
