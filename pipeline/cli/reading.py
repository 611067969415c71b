"""Reading files for any verb: a progress bar, bad rows, and the counts at the end."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.ahead import ahead
from pipeline.cli.sending import no_urls
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    import polars as pl

    from pipeline.identity.names import Names
    from pipeline.records.bookmarks import Bookmarks

SHOWN_REJECTIONS = 10
_unread_files: list[str] = []  # why each file of this command could not be read to its end

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="PATH...", help="Logs, or folders of them. - is standard input.", callback=no_urls
    ),
]
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="FORMAT",
        help="argus, aws-vpc, cicflowmeter, goflow2, kdd, native, nfdump, pmacct, suricata "
        "or zeek. By default it is recognised from the header or the keys.",
    ),
]
Columns = Annotated[
    str | None,
    typer.Option(
        "--columns",
        metavar="FIELD=NAME,...",
        help="Read a table or JSON of your own: its name for each field of the native record.",
    ),
]


@contextmanager
def reading(
    files: Sequence[str | Path],
    format: str | None = None,
    sensor: str | None = None,
    columns: str | None = None,
    bookmarks: "Bookmarks | None" = None,
    names: "Names | None" = None,
    *,
    read_ahead: bool = True,
) -> Iterator[Iterator["pl.DataFrame"]]:
    """Yield the batches of `files`, and tell standard error how the reading goes.

    With `read_ahead`, they are read on another core. `bookmarks` rule that out, since they change
    with each batch that the caller takes.
    """
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    from pipeline.identity.peers import owners
    from pipeline.records import Tally, read_files
    from pipeline.records.files import is_live
    from pipeline.records.health import CHECKED, HealthCheck
    from pipeline.records.schema import without_lookups

    owners()
    # Polars has blocked reads resume after a signal, so a quiet pipe would ignore Ctrl-C.
    signal.siginterrupt(signal.SIGINT, True)
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def report(origin: str, line: int, reason: str) -> None:
        if tally.rejected <= SHOWN_REJECTIONS:
            console.print(_harmless(f"{origin}, line {line}: {reason}"))

    def checked(batches: Iterator["pl.DataFrame"]) -> Iterator["pl.DataFrame"]:
        health = HealthCheck()
        for batch in batches:
            health.count(without_lookups(batch[[name for name in CHECKED if name in batch]]))
            for notice in health.new_notices():  # at once, since a pipe may never end
                console.print(f"warning: {notice}")
            yield batch
        if overlap := tally.overlap.notice():
            console.print(_harmless(f"warning: {overlap}"))

    def report_failure(reason: str) -> None:
        _unread_files.append(reason)
        if len(files) > 1 or Path(files[0]).is_dir():
            console.print(_harmless(f"{reason}; going on with the other files"))

    tally = Tally(report, on_failure=report_failure)
    # A missing file is reported now, not after hours of work on the files before it.
    sizes = [_size(Path(file)) for file in files]
    progress = Progress(
        *Progress.get_default_columns(),
        DownloadColumn(),
        console=console,
        transient=True,
        disable=not sys.stderr.isatty(),
        # Results for the same terminal go above the bar; a pipe gets them untouched.
        redirect_stdout=sys.stdout.isatty(),
    )
    task = progress.add_task("Reading", total=sum(sizes) if all(sizes) else None)
    try:
        with progress, ExitStack() as stack:
            batches = read_files(
                files,
                tally,
                format=format,
                columns=_pairs(columns) if columns else None,
                sensor=sensor,
                names=names,
                on_bytes=lambda size: progress.advance(task, size),
                bookmarks=bookmarks,
            )
            batches = checked(batches)
            if read_ahead and bookmarks is None and not is_live(map(Path, files)):
                batches = stack.enter_context(closing(ahead(batches)))
            yield batches
    except RarepathError as error:
        error.args = (_harmless(str(error)),)
        raise
    finally:
        if tally.rejected > SHOWN_REJECTIONS:
            console.print(f"... and {tally.rejected - SHOWN_REJECTIONS:,} more rejected")
        if tally.read or tally.names or tally.skipped or tally.rejected:
            console.print(_harmless(f"records: {tally}"))


@contextmanager
def failing_on_unread_files() -> Iterator[None]:
    """Around a verb, which does all its work on the other files before it exits with an error."""
    _unread_files.clear()
    yield
    if _unread_files:
        first, *others = _unread_files
        more = f"; {len(others):,} more could not be read" if others else ""
        raise RarepathError(_harmless(f"the results are incomplete: {first}{more}"))


def _pairs(columns: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in columns.split(",")]
    names = {field.strip(): name.strip() for field, _, name in pairs}
    if not all(names.values()) or len(names) < len(pairs):
        raise RarepathError(
            "write --columns like ts=time,src_ip=client,dst_ip=server, each field once"
        )
    return names


def _size(file: Path) -> int:
    """The size in bytes, or 0 for a pipe."""
    from pipeline.records.folders import files_in

    if file.is_dir():
        return sum(files_in(file, on_error=lambda _: None).values())  # reading reports those
    try:
        return 0 if str(file) == "-" else file.stat().st_size
    except OSError as error:
        raise RarepathError(_harmless(f"cannot read {file}: {error.strerror}")) from None


def _harmless(text: str) -> str:
    from pipeline.words import visible

    return "\n".join(map(visible, text.split("\n")))
