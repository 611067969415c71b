"""The pages' plain words for kinds of alert, features and times.

What is not listed here is shown by its own name.
"""

from pipeline.words import moment, span

KIND_TITLES = {
    "lateral": "Lateral movement",
    "dns_tunnel": "DNS tunnel",
    "streak": "Repetition",
    "order": "Unusual order",
    "novel": "Unusual traffic",
}
FEATURES = {
    "src_bytes": "Bytes sent",
    "dst_bytes": "Bytes received",
    "src_packets": "Packets sent",
    "dst_packets": "Packets received",
    "conn_state": "Outcome",
}


def kind_name(name: str) -> str:
    return KIND_TITLES.get(name) or readable(name)


def feature(name: str) -> str:
    return FEATURES.get(name) or readable(name)


def sentence(note: str) -> str:
    return f"{note[:1].upper()}{note[1:].removesuffix('.')}."


def minute(seconds: float) -> str:
    time = moment(seconds)
    return f"{time:%b} {time.day}, {time:%H:%M}"


def period(start: float, end: float) -> str:
    """Such as `2026-01-12 10:51 to 15:39 UTC (4.8 h)`."""
    first, last = (f"{moment(each):%Y-%m-%d %H:%M}" for each in (start, end))
    if first == last:
        return f"{first} UTC"
    return f"{first} to {last.removeprefix(first[:11])} UTC ({span(end - start)})"


def percent(share: float) -> str:
    if share >= 0.01:
        return f"{100 * share:.0f}%"
    return f"{100 * share:.1g}%" if share >= 1e-4 else "<0.01%"


def readable(name: str) -> str:
    return name.replace("_", " ").capitalize()
