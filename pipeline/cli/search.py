"""`rarepath search`"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.history import HistoryFolder, ModelBeside, Since, Until, folder_of
from pipeline.cli.options import HomeNet
from pipeline.cli.reading import Columns, Format, reading
from pipeline.cli.triage_options import time_from_now
from pipeline.errors import RarepathError
from pipeline.words import iso_minute, visible

if TYPE_CHECKING:
    from pipeline.history.reader import Snapshot
    from pipeline.history.search import Found
    from pipeline.history.terms import Period


def command(
    terms: Annotated[
        list[str],
        typer.Argument(
            metavar="TERM...",
            help="Addresses, networks, domains or devices, and ports such as 443 or tcp/443.",
        ),
    ],
    history: HistoryFolder = None,
    model: ModelBeside = None,
    logs: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH", help="Search these logs, with no history. Repeat it for more."
        ),
    ] = None,
    since: Since = None,
    until: Until = None,
    format: Format = None,
    columns: Columns = None,
    home_net: HomeNet = None,
) -> None:
    """Show who talked to an address or a domain, when, how much, and the alerts."""
    from pipeline.history.reader import opened
    from pipeline.history.search import search
    from pipeline.history.terms import Terms

    if not (logs or history or model):  # as in `rarepath search example.com logs/*.gz`
        logs = [Path(term) for term in terms[1:] if term == "-" or Path(term).exists()]
        terms = [terms[0], *(term for term in terms[1:] if Path(term) not in logs)]
    wanted, period = Terms.parse(terms), period_of(since, until)
    if logs:
        with _history_of(logs, format, columns, home_net) as folder, opened(folder) as snapshot:
            found = search(snapshot, wanted, period)
    elif kept := folder_of(history, model):
        with opened(kept) as snapshot:
            found = search(snapshot, wanted, period)
    else:
        raise RarepathError(
            "there is no history to search: give --history DIR, the --model that `detect --save` "
            "wrote, or --logs PATH"
        )
    print_found(found, snapshot)


def period_of(since: str | None, until: str | None) -> "Period":
    from pipeline.history.terms import Period

    start, end = (
        None if text is None else time_from_now(text, option, ago=True).timestamp()
        for text, option in ((since, "--since"), (until, "--until"))
    )
    if start is not None and end is not None and start >= end:
        raise RarepathError("--since must be earlier than --until")
    return Period(start, end)


def print_found(found: "Found", history: "Snapshot") -> None:
    """Tables on a terminal, else JSON lines. Standard error says what the history covers."""
    from pipeline.history import terminal

    (terminal.print_found if sys.stdout.isatty() else terminal.write_found)(found)
    first, last = history.span
    searched = "the history is empty"
    if first is not None and last is not None:
        searched = f"searched the traffic from {iso_minute(first)} to {iso_minute(last)}"
    for line in (f"{searched}: {terminal.describe_found(found)}", *history.losses):
        typer.echo(visible(line), err=True)


@contextmanager
def _history_of(
    logs: list[Path], format: str | None, columns: str | None, home_net: list[str] | None
) -> Iterator[Path]:
    from pipeline.detector.settings import DetectorSettings
    from pipeline.detector.tracking.entities import identify
    from pipeline.history.recorder import Recorder
    from pipeline.identity.names import Names

    networks = DetectorSettings.load(home_net=home_net).home_net
    with Recorder.temporary() as recorder:
        with reading(logs, format, columns=columns, names=Names(networks)) as batches:
            for batch in batches:
                recorder.add(identify(batch, networks))
        recorder.flush()
        yield recorder.folder.path
