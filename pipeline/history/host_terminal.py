"""A host's profile on a terminal."""

import math
from collections.abc import Callable
from itertools import groupby

import polars as pl

from pipeline.alerts.ecs import Alert
from pipeline.history.profile import Profile, Row, peer_rows
from pipeline.history.tables import DAY, HOUR
from pipeline.history.terminal import amounts, print_alerts, print_section, times
from pipeline.ranking.weights import NATS, WEAK
from pipeline.words import iso_minute, size, visible

SHOWN = 10  # rows of each list, and days of the timeline
_BARS = "▁▂▃▄▅▆▇█"
_REST = "--json has all"


def print_profile(profile: Profile, habits: list[Row], alerts: list[Alert]) -> None:
    _print_heading(profile)
    if profile.hours:
        print(f"Active (UTC): {profile.hours}")
    weak = [row for row in profile.findings if not row["alerted"]]
    _print_rows("Addresses", profile.addresses[::-1], "latest", _with_times)
    _print_rows("Days (UTC)", _days(profile.timeline), "latest")
    _print_rows("Ports served", profile.serves, "most used")
    _print_peers("Peers in alerts", profile.alerted_peers, "busiest")
    _print_peers("New peers", profile.new_peers, "newest")
    _print_peers("Usual peers", profile.usual_peers, "busiest")
    _print_peers("Clients", profile.clients, "busiest")
    _print_rows("Domains looked up", profile.lookups, "commonest", _with_times)
    _print_rows("Findings that did not alert", weak, "strongest", _finding)
    if weak:
        print("Add --peer PEER to see the terms of a finding's score.")
    _print_rows("Habits", habits, "first")
    print_alerts(alerts, SHOWN, _REST)


def print_peer(profile: Profile, alerts: list[Alert]) -> None:
    """Print a profile that `with_peer` has narrowed to one peer."""
    _print_heading(profile)
    lists = (profile.alerted_peers, profile.new_peers, profile.usual_peers)
    calls = pl.concat(lists).unique(["peer", "port"], keep="first", maintain_order=True)
    _print_peers("Connections to it", calls, "first")
    _print_peers("Connections from it", profile.clients, "busiest")
    _print_rows("Lookups", profile.lookups, "commonest", _with_times)
    print()
    for row in profile.findings[:SHOWN]:
        outcome = "is in an alert" if row["alerted"] else "gave no alert"
        outcome = "is allowed" if row["allowed"] else outcome
        finding = f"{row['kind']} on {row['port'] or 'any port'}"
        print(visible(f"The finding of {finding} scored {row['score']:.2f}, and {outcome}:"))
        for term in row["terms"]:
            print(visible(f"  {term['value']:+6.2f}  {term['name']}: {term['text']}"))
        print()
    if profile.findings:
        print(f"A score is the sum of its terms, over {NATS:g}.")
        print("An alert needs a score of 1, or more while the budget of alerts is spent.")
    elif len(calls) or len(profile.clients) or profile.lookups:
        print(f"Nothing that it did with this peer scored {WEAK:g} or more. Warm-up is not scored.")
    else:
        print("The history has no traffic between it and this peer.")
    print_alerts(alerts, SHOWN, _REST)


def _print_heading(profile: Profile) -> None:
    labels = ", ".join(filter(None, (profile.name, profile.mac)))
    print(visible(f"{profile.address}{f' ({labels})' if labels else ''}: {profile.role}"))


def _print_peers(title: str, peers: pl.DataFrame, which: str) -> None:
    _print_rows(title, peer_rows(peers.head(SHOWN)), which, _peer, len(peers))


def _print_rows(
    title: str,
    rows: list[Row],
    which: str,
    shown: Callable[[Row], Row] = lambda row: row,
    count: int = 0,
) -> None:
    """A list with no rows is left out, and so is a column with no values."""
    if table := list(map(shown, rows[:SHOWN])):
        filled = [name for name in table[0] if any(row[name] is not None for row in table)]
        table = [{name: row[name] for name in filled} for row in table]
        print_section(title, table, count or len(rows), which, _REST)


def _with_times(row: Row) -> Row:
    return row | times(row)


def _peer(row: Row) -> Row:
    label = row["peer_name"] or row["owner"]
    inside = row["direction"] == "internal" and row["peer_ip"]
    peer = f"{inside or row['peer'] or 'many'}{f' ({label})' if label else ''}"
    return {"peer": peer, "port": row["port"], **amounts(row), "others": row["other_clients"]}


def _finding(row: Row) -> Row:
    shown = {name: row[name] for name in ("kind", "peer", "port", "allowed")}
    return shown | {"score": f"{row['score']:.2f}", **times(row)}


def _days(timeline: list[Row]) -> list[Row]:
    """The latest first, each with a bar for each hour. The bars' scale is logarithmic."""
    busiest = math.log1p(max((row["connections"] for row in timeline), default=0)) or 1
    days: list[Row] = []
    for day, rows in groupby(timeline, lambda row: row["hour"] // DAY):
        hours, bars = list(rows), ["·"] * 24
        for row in hours:
            height = round(math.log1p(row["connections"]) / busiest * (len(_BARS) - 1))
            bars[row["hour"] % DAY // HOUR] = _BARS[height]
        counts = {name: sum(row[name] for row in hours) for name in ("connections", "failed")}
        sizes = {name: size(sum(row[name] for row in hours)) for name in ("sent", "received")}
        days.append({"day": iso_minute(day * DAY)[:10], "hours": "".join(bars), **counts, **sizes})
    return days[::-1]
