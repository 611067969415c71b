"""Which format a header, or the keys of a JSON record, belong to."""

from collections.abc import Set
from dataclasses import dataclass
from functools import lru_cache

from pipeline.errors import RarepathError
from pipeline.records.formats import argus, aws_vpc, cicflowmeter, goflow2, kdd, native, nfdump
from pipeline.records.formats.format import Format, plain
from pipeline.records.formats.suricata import SURICATA, SURICATA_NETFLOW
from pipeline.records.formats.zeek import ZEEK, ZEEK_ECS

# The more particular a format's marks, the earlier it stands.
FORMATS = (
    ZEEK, ZEEK_ECS, SURICATA_NETFLOW, SURICATA, cicflowmeter.CICFLOWMETER, goflow2.GOFLOW2,
    nfdump.NFDUMP, argus.ARGUS, aws_vpc.AWS_VPC, kdd.KDD_ROWS, native.NATIVE,
)  # fmt: skip
FORMAT_NAMES = tuple(sorted({format.name for format in FORMATS}))
OTHER_ZEEK_LOGS = "records of other Zeek logs"

# Names that give away a record that is no connection.
_OTHER_MARKS = {
    "ts": OTHER_ZEEK_LOGS,
    "id.orig_h": OTHER_ZEEK_LOGS,
    "zeek.session_id": OTHER_ZEEK_LOGS,
    "event.dataset": "other Filebeat events",
    "avg_bpp": "summaries",
}
_OTHERS = {plain(name): what for name, what in _OTHER_MARKS.items()}

KNOWN_NAMES = frozenset(
    name
    for listed in (
        _OTHER_MARKS,
        *(format.marks.split("|") for format in FORMATS),
        *(names.split("|") for format in FORMATS for names in format.names.values()),
    )
    for name in listed
)
_PLAIN_NAMES = frozenset(map(plain, KNOWN_NAMES))


@dataclass(frozen=True)
class Match:
    format: Format
    sources: dict[str, str]  # the plain name that holds each field

    @property
    def complete(self) -> bool:
        return all(field in self.sources for field in self.format.required)


def check_format(name: str | None) -> None:
    if name is not None and name not in FORMAT_NAMES:
        raise RarepathError(f"unknown format {name!r}; choose from {', '.join(FORMAT_NAMES)}")


def match(format: Format, names: Set[str]) -> Match:
    sources = {
        field: alias
        for field, aliases in format.plain_names.items()
        for alias in reversed(aliases)
        if alias in names
    }
    return Match(format, sources)


def recognise(names: Set[str], forced: str | None) -> Match | str | None:
    """The format with these plain names, or what such records are skipped as, or None."""
    return _recognise(_PLAIN_NAMES.intersection(names), names <= _PLAIN_NAMES, forced)


@lru_cache(maxsize=256)
def _recognise(names: frozenset[str], all_known: bool, forced: str | None) -> Match | str | None:
    marked = [match(format, names) for format in FORMATS if format.plain_marks & names]
    bare = match(ZEEK, names)
    if not marked and bare.complete and all_known and len(bare.sources) == len(names):
        marked = [bare]  # no other Zeek log makes do with the names of the connection log
    # A format that lacks a required field is a last resort: its records are rejected by name.
    marked.sort(key=lambda found: not found.complete)
    other = next((what for name, what in _OTHERS.items() if name in names), None)
    if forced is None or not (marked or other is None):
        return marked[0] if marked else other
    unmarked = [match(format, names) for format in FORMATS if format.name == forced]
    for found in marked + unmarked:
        if found.format.name == forced and (found.complete or found in marked[:1]):
            return found
    return f"{marked[0].format.sensor} records" if marked else None
