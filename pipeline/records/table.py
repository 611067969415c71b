"""A format as a table: the names that it has for the fields of a record."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from pipeline.records.fields import FLOW_FIELDS, KDD_FIELDS, TEXT, Field
from pipeline.records.schema import KDD, KDD_FEATURES

_NOT_ALPHANUMERIC = re.compile("[^a-z0-9]+")


def plain(name: str) -> str:
    """A name without case or punctuation, so that `id.orig_h` is `ID_ORIG_H`."""
    return _NOT_ALPHANUMERIC.sub("", name.lower())


@dataclass(frozen=True, eq=False)
class Format:
    """A table of names. Several names are parted by `|`, and the first that is present counts."""

    name: str
    sensor: str
    marks: str  # names that give the format away
    names: Mapping[str, str]  # by field
    derived: Mapping[str, pl.Expr] = field(default_factory=dict)  # from the fields' values
    rewritten: Mapping[str, pl.Expr] = field(default_factory=dict)  # cells, before they are read
    skipped: pl.Expr | None = None  # what a record is, if it is no connection
    day_first: bool = False

    @property
    def required(self) -> tuple[str, ...]:
        return KDD_FEATURES if self.name == KDD else ("ts", "src_ip", "dst_ip")

    @cached_property
    def fields(self) -> dict[str, Field]:
        known = KDD_FIELDS if self.name == KDD else FLOW_FIELDS
        return {name: known.get(name, TEXT) for name in self.names}

    @cached_property
    def dtypes(self) -> dict[str, type[pl.DataType]]:
        """The type in which each field's cells are best handed over."""
        return {
            name: pl.String if name in self.rewritten else kind.dtype
            for name, kind in self.fields.items()
        }

    @cached_property
    def plain_marks(self) -> frozenset[str]:
        return frozenset(map(plain, self.marks.split("|")))

    @cached_property
    def plain_names(self) -> dict[str, list[str]]:
        return {key: list(map(plain, names.split("|"))) for key, names in self.names.items()}
