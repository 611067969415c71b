"""A format as a table: the names that it has for the fields of a record."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import polars as pl
from polars import coalesce, col, lit, when

from pipeline.records import times
from pipeline.records.conn_state import ICMP
from pipeline.records.fields import FLOW_FIELDS, TEXT, Field
from pipeline.records.schema import FLOW_SCHEMA

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")

ICMP_PORTS = {
    "src_port": when(ICMP).then(coalesce("icmp_type", "src_port")).otherwise("src_port"),
    "dst_port": when(ICMP).then(coalesce("icmp_code", "dst_port")).otherwise("dst_port"),
}
ELAPSED = (col("end") - col("ts")) / 1e6
NOT_IP = lit("flows that are not IP")
DATED = {"ts": times.not_serial(col("ts"))}
# NetFlow has no source port for ICMP, and 256 * type + code as the destination port.
_PACKED = ICMP & (col("src_port").fill_null(0) == 0) & (col("icmp_type").fill_null(0) == 0)
_PACKED &= col("dst_port").fill_null(0) > 0
NETFLOW_ICMP = {
    "src_port": when(_PACKED).then(col("dst_port") // 256).otherwise(ICMP_PORTS["src_port"]),
    "dst_port": when(_PACKED).then(col("dst_port") % 256).otherwise(ICMP_PORTS["dst_port"]),
}


def same(fields: str) -> dict[str, str]:
    """The entries of `Format.names` for fields that a format calls by their own names."""
    return {name: name for name in fields.split()}


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """A name without case or punctuation, so that `id.orig_h` is `ID_ORIG_H`."""
    if name == "host_name":  # a DHCP name, unlike the `host.name` or `hostname` of a log shipper
        return name
    return _NOT_ALPHANUMERIC.sub("", name.lower())


def marks_of(marks: str) -> list[frozenset[str]]:
    return [frozenset(map(plain, mark.split("+"))) for mark in marks.split("|")]


@dataclass(frozen=True, eq=False)
class Format:
    """A table of names. Several names are parted by `|`, and the first that is present counts."""

    name: str
    sensor: str
    marks: str  # names that give the format away; those joined by `+` only together
    names: Mapping[str, str]  # by field
    derived: Mapping[str, pl.Expr] = field(default_factory=dict)  # from the fields' values
    # Columns for `derived` to use, each from the fields' values and the facts before it. A fact is
    # worked out only once, and one that follows from a single text only once for each such text.
    facts: Mapping[str, pl.Expr] = field(default_factory=dict)
    rewritten: Mapping[str, pl.Expr] = field(default_factory=dict)  # cells, before they are read
    listed: Mapping[str, str] = field(default_factory=dict)  # the key to read in a list of objects
    skipped: pl.Expr | None = None  # what a record is, if its other fields need not be read
    day_first: bool = False
    own: bool = False  # the user's own table, which may have been through a spreadsheet
    schema: pl.Schema = field(default_factory=lambda: FLOW_SCHEMA)  # of its batches
    kinds: Mapping[str, Field] = field(default_factory=lambda: FLOW_FIELDS)
    required: tuple[str, ...] = ("ts", "src_ip", "dst_ip")

    @property
    def timed(self) -> bool:
        return "ts" in self.schema

    @property
    def gives_names(self) -> bool:
        """Whether its records are sightings, and no connections."""
        return "sighting" in self.schema

    @cached_property
    def fields(self) -> dict[str, Field]:
        return {name: self.kinds.get(name, TEXT) for name in self.names}

    @cached_property
    def dtypes(self) -> dict[str, type[pl.DataType]]:
        """The type in which each field's cells are best handed over."""
        return {
            name: pl.String if name in self.rewritten else kind.dtype
            for name, kind in self.fields.items()
        }

    @cached_property
    def plain_marks(self) -> list[frozenset[str]]:
        return marks_of(self.marks)

    @cached_property
    def plain_names(self) -> dict[str, list[str]]:
        return {key: list(map(plain, names.split("|"))) for key, names in self.names.items()}
