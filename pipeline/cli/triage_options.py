"""What the verbs of triage look at: files where they are named, else the live namespace."""

import getpass
import os
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.alert_options import allow_store
from pipeline.errors import RarepathError
from pipeline.words import parse_time

if TYPE_CHECKING:
    from pipeline.alerts.allow_list import AllowList
    from pipeline.alerts.published import Revision

ModelFile = Annotated[
    Path | None, typer.Option("--model", help="A model file. Default: the live model.")
]

Author = Annotated[
    str | None, typer.Option(envvar="RAREPATH_AUTHOR", help="Your name. Default: your login.")
]

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def sent_revisions(files: Sequence[Path]) -> Iterator["Revision"]:
    """The revisions in these files or, with no file, those on the alerts topic."""
    from pipeline.alerts.triage.reading import read_revisions

    for file in files:
        yield from read_revisions(file)
    if not files:
        from pipeline.bus.kafka.public import read_alerts
        from pipeline.bus.settings import BusSettings

        for revisions in read_alerts(BusSettings.load(), old=True, new=False):
            yield from revisions


def verdicts(allow_list: Path | None, *, live: bool) -> "AllowList":
    """The verdicts and rules. Redis is asked only about `live` alerts."""
    from pipeline.alerts.allow_list import AllowList
    from pipeline.alerts.settings import AlertSettings

    if not live and not AlertSettings.load(allow_list=allow_list).allow_list:
        return AllowList()
    with allow_store(allow_list) as store:
        return store.load()


def author_or_login(author: str | None) -> str:
    try:
        return author or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


def address(text: str) -> str:
    """The address, spelled as records spell it."""
    import polars as pl

    from pipeline.records.addresses import canonical

    try:
        ip_address(text.strip())
    except ValueError:
        raise RarepathError(f"{text!a} is no IP address") from None
    return str(canonical(pl.Series([text.strip()])).item())


def time_from_now(text: str, option: str, *, ago: bool) -> datetime:
    """A length of time from now, or a date."""
    if length := re.fullmatch(r"(\d{1,5})([mhdw])", text):
        now = datetime.now(UTC).replace(microsecond=0)
        return now + timedelta(**{_UNITS[length[2]]: int(length[1]) * (-1 if ago else 1)})
    try:
        return parse_time(text)
    except ValueError:
        raise RarepathError(
            f"cannot read {option} {text!a}; write it like 12h, 30d or 2031-06-01T18:00"
        ) from None
