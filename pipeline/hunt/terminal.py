"""Leads as a table for a person."""

import textwrap
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from pipeline.alerts.ecs import Alert
from pipeline.alerts.terminal import COLOURS, INDENT, LONGEST_LINE
from pipeline.words import visible

_HEADINGS = ("#", "Score", "Kind", "Host", "Peer", "Start (UTC)", "Id")
_WRAPPED = INDENT * 2


def print_leads(leads: Sequence[Alert], console: Console) -> None:
    rows = list(map(_cells, leads))
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]

    def line(cells: Sequence[str], styles: Sequence[str]) -> Text:
        padded = zip(cells, widths, styles, strict=True)
        text = Text("  ").join(Text(cell.ljust(width), style) for cell, width, style in padded)
        text.rstrip()
        return text

    console.print(line(_HEADINGS, ["bold underline"] * len(_HEADINGS)), soft_wrap=True)
    for lead, cells in zip(leads, rows, strict=True):
        styles = ("", COLOURS[lead["rarepath"]["severity"]], "bold", "bold", "", "", "dim")
        width = min(console.width, LONGEST_LINE)
        reason = textwrap.fill(
            visible(lead["message"]), width, initial_indent=_WRAPPED, subsequent_indent=_WRAPPED
        )
        console.print(line(cells, styles), Text(reason), "", sep="\n", soft_wrap=True)


def _cells(lead: Alert) -> list[str]:
    ours = lead["rarepath"]
    main = ours["activities"][0]
    cells = (
        str(ours["lead"]["rank"]),
        f"{ours['score']:.2f}",
        lead["rule"]["name"],
        lead["host"]["ip"][0],
        main["peers"][0] + (" and more" if main["distinct_peers"] > 1 else ""),
        lead["event"]["start"][:16].replace("T", " "),
        ours["alert_id"],
    )
    return list(map(visible, cells))
