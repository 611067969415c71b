"""Alerts on standard output: a table on a terminal, else JSON lines."""

import json
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.alerts.ecs import Alert
from pipeline.kinds import KIND_NAMES
from pipeline.words import visible

COLOURS = {"low": "cyan", "medium": "yellow", "high": "bold red"}
COLUMNS = (
    ("Start (UTC)", "<16"),
    ("Level", "<6"),
    ("Kind", f"<{max(map(len, KIND_NAMES))}"),
    ("Host", "<15"),
    ("Alert", ""),
)
LONGEST_LINE = 120
INDENT = "  "


class AlertPrinter:
    """Unless it is `live`, the table shows an alert when it closes, and no earlier revision."""

    def __init__(self, *, live: bool, table: bool | None = None) -> None:
        self._live, self._headed = live, False
        self._table = sys.stdout.isatty() if table is None else table

    def print(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            if not self._table:
                sys.stdout.write(json_line(alert))
            elif self._live or _is_final(alert):
                self._print_row(alert)
        sys.stdout.flush()

    def _print_row(self, alert: Alert) -> None:
        console, ours = Console(soft_wrap=True), alert["rarepath"]
        if not self._headed:
            console.print(_row([(name, "bold underline") for name, _ in COLUMNS]))
            self._headed = True
        start = alert["event"].get("start")
        heading = _row(
            [
                (start[:16].replace("T", " ") if start else f"line {_line(alert):,}", ""),
                (ours["severity"], COLOURS[ours["severity"]]),
                (alert["rule"]["name"], "bold"),
                (alert["host"]["ip"][0] if "host" in alert else ours["entity"], "bold"),
                (ours["alert_id"], "dim"),
            ]
        )
        notes = [ours["status"]] if self._live else []
        notes += ["young model"] if ours["young"] else []
        notes += ["backlog"] if ours["backlog"] else []
        notes += [ours["verdict"]] if "verdict" in ours else []
        notes += [f"now part of {ours['merged_into']}"] if "merged_into" in ours else []
        text = visible(alert["message"] + (f" [{', '.join(notes)}]" if notes else ""))
        width = min(console.width, LONGEST_LINE)
        wrapped = textwrap.fill(text, width, initial_indent=INDENT, subsequent_indent=INDENT)
        body = Text(wrapped)
        if notes:
            body.stylize("dim", wrapped.rindex("["))
        console.print(heading, body, "", sep="\n")


def print_listing(rows: Sequence[dict[str, Any]], if_empty: str) -> None:
    """A table on a terminal, else JSON lines."""
    if not rows:
        print(if_empty, file=sys.stderr)
    elif not sys.stdout.isatty():
        sys.stdout.writelines(map(json_line, rows))
    else:
        print_table(rows)


def print_table(rows: Sequence[dict[str, Any]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold underline")
    for name, first in rows[0].items():
        justify: Literal["left", "right"] = "right" if type(first) is int else "left"
        title = name.replace("_", " ").capitalize()
        table.add_column(title, justify=justify, no_wrap=name == "id", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row.values()))
    Console(width=None if sys.stdout.isatty() else LONGEST_LINE).print(table)


def json_line(alert: Alert) -> str:
    """One line of JSON, in ASCII, so that it is also safe to look at on a terminal."""
    return json.dumps(alert, separators=(",", ":")) + "\n"


def _is_final(alert: Alert) -> bool:
    return alert["rarepath"]["status"] == "close" and "merged_into" not in alert["rarepath"]


def _row(cells: list[tuple[str, str]]) -> Text:
    return Text("  ").join(
        Text(format(visible(text), layout), style)
        for (text, style), (_, layout) in zip(cells, COLUMNS, strict=True)
    )


def _cell(value: str | int | None) -> Text:
    if value is None or isinstance(value, bool):
        return Text("yes" if value else "")
    return Text(f"{value:,}" if isinstance(value, int) else visible(value))


def _line(alert: Alert) -> int:
    return int(alert["rarepath"]["samples"][0]["line"])
