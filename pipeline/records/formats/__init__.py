"""Which format a header, or the keys of a JSON record, belong to."""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import lru_cache

from pipeline.errors import RarepathError
from pipeline.records.formats import (
    argus,
    aws_vpc,
    cicflowmeter,
    goflow2,
    kdd,
    native,
    nfdump,
    pmacct,
)
from pipeline.records.formats.format import Format, marks_of, plain
from pipeline.records.formats.name_logs import NAME_FORMATS
from pipeline.records.formats.suricata import SURICATA_FORMATS
from pipeline.records.formats.zeek import OPEN_LOGS, ZEEK, ZEEK_ECS, ZEEK_OPEN

# The more particular a format's marks, the earlier it stands.
FORMATS = (
    ZEEK, ZEEK_ECS, *SURICATA_FORMATS, cicflowmeter.CICFLOWMETER, goflow2.GOFLOW2,
    nfdump.NFDUMP_1_6, nfdump.NFDUMP, argus.ARGUS, aws_vpc.AWS_VPC, pmacct.PMACCT, kdd.KDD_ROWS,
    native.NATIVE,
)  # fmt: skip
FORMAT_NAMES = tuple(sorted({format.name for format in FORMATS}))
OTHER_ZEEK_LOGS = "records of other Zeek logs"
# These quote connections, and may lie in the folder of logs.
OWN_OUTPUT = "alerts or scores of rarepath"
AZURE = "records of Azure's flow logs, which rarepath cannot read"

# Names that give away a record that is no connection.
_OTHER_MARKS = {
    OTHER_ZEEK_LOGS: "id.orig_h|_path|zeek.session_id|ts+uid|ts+uids|ts+fuid|ts+peer|ts+note"
    "|ts+notice|ts+level+location|ts+fingerprint|ts+certificate.serial|ts+software_type"
    "|ts+host+port_num|ts+node+filter|ts+machine|ts+certStatus|ts+mem|ts+mac",
    "other Filebeat events": "event.dataset",
    "summaries": "avg_bpp",
    "pmacct markers": "event_type+writer_id",
    AZURE: "flowLogVersion|flowTuples",
    OWN_OUTPUT: "rarepath.alert_id|row+score+flagged+isolation",
}
_OTHERS = {what: marks_of(marks) for what, marks in _OTHER_MARKS.items()}


@dataclass(frozen=True)
class Match:
    format: Format
    sources: dict[str, str]  # the plain name that holds each field

    @property
    def complete(self) -> bool:
        return all(field in self.sources for field in self.format.required)


def match(format: Format, names: Set[str]) -> Match:
    sources = {
        field: alias
        for field, aliases in format.plain_names.items()
        for alias in reversed(aliases)
        if alias in names
    }
    return Match(format, sources)


class Recogniser:
    """Tells formats apart. `forced` is the only one to read; `columns` describe the user's own."""

    def __init__(self, forced: str | None = None, columns: Mapping[str, str] | None = None) -> None:
        if forced is not None and forced not in FORMAT_NAMES:
            raise RarepathError(f"unknown format {forced!r}; choose from {', '.join(FORMAT_NAMES)}")
        if columns and forced not in (None, native.NATIVE.name):
            raise RarepathError(f"columns describe a table of your own, not the format {forced}")
        self.forced = forced
        self._formats = (
            *([native.own_format(columns)] if columns else []),
            *FORMATS,
            *NAME_FORMATS,
        )
        self._unseen = set((columns or {}).values())
        lists = [*_OTHER_MARKS.values()]
        for format in self._formats:
            lists += [format.marks, *format.names.values()]
        known = {name for names in lists for name in re.split("[|+]", names)}
        self._known = frozenset(map(plain, known))
        # The names of JSON objects that may hold a known name, and then all names of interest.
        self.branches = frozenset(
            plain(name[:end]) for name in known for end, letter in enumerate(name) if letter == "."
        )
        self.wanted = self._known | self.branches
        self._cached = lru_cache(maxsize=256)(self._recognise)

    def __call__(self, names: Set[str], *, log: str = "") -> Match | str | None:
        """The format with these plain names, or what such records are skipped as, or None.

        `log` is what the records are filed under, if anything.
        """
        found = self._cached(self._known.intersection(names), names <= self._known)
        if isinstance(found, Match) and found.format is ZEEK and re.search(OPEN_LOGS, log):
            return Match(ZEEK_OPEN, found.sources)
        return found

    def check_columns(self) -> None:
        """Once all is read: a column that no record had is a slip of the pen."""
        if self._unseen:
            raise RarepathError(
                f"the input has no column {', '.join(map(repr, sorted(self._unseen)))}"
            )

    def _recognise(self, names: frozenset[str], all_known: bool) -> Match | str | None:
        def has(marks: list[frozenset[str]]) -> bool:
            return any(mark <= names for mark in marks)

        if has(_OTHERS[OWN_OUTPUT]):
            return OWN_OUTPUT
        self._unseen -= {name for name in self._unseen if plain(name) in names}
        marked = [match(format, names) for format in self._formats if has(format.plain_marks)]
        bare = match(ZEEK, names)
        if not marked and bare.complete and all_known and len(bare.sources) == len(names):
            marked = [bare]  # no other Zeek log makes do with the names of the connection log
        # A format that lacks a required field is a last resort: its records are rejected by name.
        marked.sort(key=lambda found: not found.complete)
        other = next((what for what, marks in _OTHERS.items() if has(marks)), None)
        if all_known and names == {"ts", "host"}:
            other = OTHER_ZEEK_LOGS  # known_hosts
        if self.forced is None or not (marked or other is None):
            return marked[0] if marked else other
        unmarked = [match(format, names) for format in FORMATS if format.name == self.forced]
        for found in marked + unmarked:
            if found.format.name == self.forced and (found.complete or found in marked[:1]):
                return found
        return f"{marked[0].format.sensor} records" if marked else None
