"""A drill's results, as a table for a person and as JSON for a program."""

from collections.abc import Sequence
from typing import Any

from rich.table import Table
from rich.text import Text

from pipeline import words
from pipeline.drill.replay import Replay
from pipeline.drill.search import Result, Try
from pipeline.durations import DAY
from pipeline.records.simulator import TECHNIQUES
from pipeline.records.simulator.techniques.technique import Unit


def document(result: Result, replay: Replay) -> dict[str, Any]:
    technique = TECHNIQUES[result.technique]
    return {
        "technique": result.technique,
        "attack_id": technique.attack_id,
        "right_kinds": technique.kinds,
        "unit": technique.unit.value,
        "not_tried": result.not_tried,
        "found": result.found,
        "named": result.named,
        "loud": _tried(result.loud),
        "smallest": _tried(result.smallest),
        "missed_size": result.missed,
        "alerts_a_day": round(len(replay.alerts) / replay.days, 2),
    }


def table(results: Sequence[Result]) -> Table:
    rows = Table(box=None, pad_edge=False, header_style="bold underline")
    for heading in ("Technique", "Found as", "After", "Loud", "Smallest"):
        rows.add_column(heading, overflow="fold")
    for result in results:
        technique, loud, smallest = TECHNIQUES[result.technique], result.loud, result.smallest
        if not loud:
            cells: list[Text | str] = [Text("not tried", "dim")]
        elif not smallest:
            cells = [Text("missed", "bold red"), "", _size(loud.size, technique.unit)]
        else:
            right = [kind for kind in loud.outcome.kinds if kind in technique.kinds]
            cells = [
                Text(right[0], "green") if right else Text(f"{loud.outcome.kinds[0]}?", "yellow"),
                words.span(loud.outcome.delay or 0),
                _size(loud.size, technique.unit),
                ("" if result.missed else "≤ ") + _size(smallest.size, technique.unit),
            ]
        rows.add_row(result.technique, *cells)
    return rows


def summary(results: Sequence[Result], replay: Replay) -> list[str]:
    tried = [result for result in results if result.loud]
    found, named = sum(r.found for r in tried), sum(r.named for r in tried)
    lacking: dict[str, list[str]] = {}
    for result in results:
        if result.not_tried:
            lacking.setdefault(result.not_tried, []).append(result.technique)
    rate = words.rounded(len(replay.alerts) / replay.days)
    lines = [
        f"Found {found} of {words.counted(len(tried), 'technique')}, {named} as the right kind.",
        f"With no attack added, these logs raise {rate} {'alert' if rate == '1' else 'alerts'} "
        f"a day ({len(replay.alerts):,} in {words.span(replay.days * DAY)}).",
        *(f"Not tried, since {why}: {', '.join(names)}." for why, names in lacking.items()),
    ]
    if replay.trained_on:
        lines.append(f"The model was trained on the first {replay.trained_on:,} records.")
    if not replay.network.logs_lookups:
        lines.append("These logs hold no DNS lookups, so DNS attacks show only as datagrams.")
    return lines


def _tried(tried: Try | None) -> dict[str, Any] | None:
    if not tried:
        return None
    alerts, delay = tried.outcome
    return {
        "size": tried.size,
        "seconds_to_alert": None if delay is None else round(delay),
        "alerts": [
            {"kind": a["rule"]["name"], "level": a["rarepath"]["severity"], "message": a["message"]}
            for a in alerts
        ],
    }


def _size(size: float, unit: Unit) -> str:
    if unit == Unit.BYTES:
        return words.size(size)
    if unit == Unit.SECONDS:
        return words.span(size)
    return words.counted(round(size), "flow" if unit == Unit.CONNECTIONS else unit.rstrip("s"))
