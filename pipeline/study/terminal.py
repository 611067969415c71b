"""Results for Rich to print."""

from collections.abc import Iterable, Iterator

import rich.box
import rich.table
from rich.console import RenderableType
from rich.text import Text

from pipeline.web.report import Table
from pipeline.words import visible

HEADER_WIDTH = 9  # a longer header is broken between its words


def rendered(parts: Iterable[Table | str]) -> Iterator[RenderableType]:
    """Cells may hold a user's labels, so they are never markup and never drive a terminal."""
    for part in parts:
        yield _table(part) if isinstance(part, Table) else Text(f"{part}\n")


def _table(plain: Table) -> rich.table.Table:
    table = rich.table.Table(
        title=plain.title, title_justify="left", box=rich.box.SIMPLE_HEAD, padding=(0, 1, 0, 0)
    )
    first, *others = map(visible, plain.columns)
    table.add_column(Text(first), overflow="fold")
    for place, name in enumerate(others, 1):
        cells = (row[place] for row in plain.rows if place < len(row))  # a heading has one cell
        width = max([HEADER_WIDTH, *map(len, name.split()), *map(len, cells)])
        table.add_column(Text(name), justify="right", overflow="fold", max_width=width)
    for row in plain.rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    return table
