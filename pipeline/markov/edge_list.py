"""Anyone's transition counts, from a delimited file with the columns from, to and count."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

from pipeline.errors import RarepathError
from pipeline.markov.counts import MAX_COUNT, TransitionCounts

COLUMNS = ("from", "to", "count")
DELIMITERS = ",;\t|"
LONGEST_HEADER = 100_000  # characters
NUMBER = re.compile(r"\+?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
# Where cells are parted by semicolons, a point usually groups thousands.
GROUPED = re.compile(r"[1-9]\d{0,2}\.\d{3}")


class EdgeList(NamedTuple):
    names: list[str]  # a state's id is the place of its name, in sorted order
    counts: TransitionCounts

    def look_alikes(self) -> list[tuple[str, str]]:
        """Pairs of names that differ only in case, in Unicode form or by a final point."""
        seen: dict[str, str] = {}
        plain = (unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in self.names)
        pairs = zip(map(seen.setdefault, plain, self.names), self.names, strict=True)
        return [(first, name) for first, name in pairs if first != name]


def read_edge_list(path: Path) -> EdgeList:
    """Repeated edges are summed. Space around a name is no part of it."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            edges = list(_edges(file))
    except OSError as error:
        raise RarepathError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise RarepathError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    except RarepathError as error:
        raise RarepathError(f"{path}: {error}") from None
    if not edges:
        raise RarepathError(f"{path} has no edges below its header")
    sources, targets, counts = zip(*edges, strict=True)
    ids = {name: state for state, name in enumerate(sorted({*sources, *targets}))}
    source, target = ([ids[name] for name in names] for names in (sources, targets))
    return EdgeList(list(ids), TransitionCounts.of(source, target, counts))


def _edges(file: TextIO) -> Iterator[tuple[str, str, float]]:
    above, delimiter, header = _header(file)
    places = [header.index(column) for column in COLUMNS]
    width = max(place for place, name in enumerate(header) if name) + 1
    rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if not any(cells):
                continue
            if len(cells) <= max(places) or any(cells[width:]):
                raise csv.Error(
                    f"{len(cells)} cells where the header has {width}; "
                    f"a name that holds {delimiter!r} needs double quotes"
                )
            source, target, count = (cells[place] for place in places)
            if not (source and target):
                raise csv.Error("a state has no name; fill in the cell or remove the line")
            yield source, target, _count(count, delimiter)
    except csv.Error as error:
        raise RarepathError(f"line {above + rows.line_num}: {error}") from None


def _header(file: TextIO) -> tuple[int, str, list[str]]:
    """Read up to the header, past any title. Return its line number, delimiter and names."""
    for number, line in enumerate(file, 1):
        for delimiter in DELIMITERS:
            cells = next(
                csv.reader([line[:LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True)
            )
            names = [name.strip().lower() for name in cells]
            if all(names.count(column) == 1 for column in COLUMNS):
                return number, delimiter, names
    raise RarepathError("no header names each of from, to and count once; add 'from,to,count'")


def _count(text: str, delimiter: str) -> float:
    if not NUMBER.fullmatch(text) or float(text) > MAX_COUNT:
        raise csv.Error(
            f"the count {text[:40]!r} is not a number from 0 to {MAX_COUNT:g}; "
            "write it like 1200 or 0.5"
        )
    if delimiter == ";" and GROUPED.fullmatch(text):
        raise csv.Error(
            f"the count {text!r} is ambiguous; write {text.replace('.', '')} or {text}0"
        )
    return float(text)
