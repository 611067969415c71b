"""The lists that are in force, and the flows and lookups that they match."""

import io
import math
import time
from collections.abc import Callable
from typing import Protocol

import polars as pl

from pipeline.errors import RarepathError
from pipeline.history.matching import ValueSet
from pipeline.records.connections import FAILED, INCIDENTAL
from pipeline.records.schema import ONE_WAY

# Times are seconds since the epoch, and an entry that never expires has null.
ENTRIES = pl.Schema(
    {"value": pl.String, "expires": pl.Float64, "list": pl.String, "added": pl.Float64}
)
# A row is matched by the first of these columns that holds a listed value.
_MATCHED = ("query", "server_name", "dst_ip", "src_ip", "answers")
# A one-way datagram does not show an answer. If there is one, it is a row of its own.
_UNANSWERED = FAILED | (ONE_WAY & ~pl.col("turned") & (pl.col("proto") != "tcp"))
_PROBE = (pl.col("direction").is_in(["inbound", "external"]) & _UNANSWERED).fill_null(False)


class Indicators:
    """The entries that have not expired when it is made."""

    def __init__(self, entries: pl.DataFrame) -> None:
        self._entries = entries.filter(pl.col("expires").fill_null(math.inf) > time.time())
        self.valid_until: float = self._entries.select(pl.min("expires")).item() or math.inf
        self._values = ValueSet(self._entries["value"])
        self._lists: dict[str, str] = {}  # the list of each entry that has matched so far

    def __len__(self) -> int:
        return len(self._entries)

    def match(self, flows: pl.DataFrame) -> pl.DataFrame:
        """For each identified flow or lookup, its `indicator` and `indicator_list`, or nulls.

        A listed host's probes from outside do not match unless something answered them.
        """
        found = None
        if len(self) and "dst_ip" in flows:
            answers = flows["answers"].drop_nulls().str.split(",").explode()
            found = self._values.find(pl.concat([*flows[_MATCHED[:-1]], answers]))
        if found is None or found.is_empty():
            nothing = pl.Series(dtype=pl.String).extend_constant(None, len(flows))
            return pl.DataFrame({"indicator": nothing, "indicator_list": nothing})

        def entry(values: pl.Expr) -> pl.Expr:
            return values.replace_strict(found["value"], found["entry"], default=None)

        entries = {name: entry(pl.col(name)) for name in _MATCHED}
        entries["src_ip"] = pl.when(~_PROBE).then(entries["src_ip"])
        each_answer = pl.col("answers").str.split(",").list.eval(entry(pl.element()))
        entries["answers"] = each_answer.list.drop_nulls().list.first()
        indicator = pl.when(~INCIDENTAL).then(pl.coalesce(entries.values()))
        lists = self._lists_of(found["entry"])
        return flows.select(indicator=indicator).with_columns(
            indicator_list=pl.col("indicator").replace_strict(lists, default=None)
        )

    def _lists_of(self, matched: pl.Series) -> dict[str, str]:
        if unknown := list(set(matched).difference(self._lists)):
            own = self._entries.filter(pl.col("value").is_in(unknown)).group_by("value")
            self._lists.update(own.agg(pl.col("list").unique().sort().str.join(", ")).iter_rows())
        return {entry: self._lists[entry] for entry in matched}


class IndicatorStore(Protocol):
    """Where the entries of all lists are kept, as the bytes of `packed`."""

    def stamp(self) -> object:
        """Something that changes whenever the entries do."""

    def load(self) -> pl.DataFrame: ...

    def change(self, edit: Callable[[pl.DataFrame], pl.DataFrame]) -> None: ...


class FollowedIndicators:
    """A detector's `indicators`, which follows a store's changes and its entries' expiry."""

    def __init__(
        self,
        store: IndicatorStore | None,
        warn: Callable[[str], object],
        extra: pl.DataFrame | None = None,
    ) -> None:
        self._store, self._warn = store, warn
        self._extra = ENTRIES.to_frame() if extra is None else extra
        self._stamp = store and store.stamp()
        self._entries = self._loaded()
        self._indicators = Indicators(self._entries)

    def __call__(self, flows: pl.DataFrame) -> pl.DataFrame:
        stamp = self._store and self._store.stamp()
        if changed := stamp != self._stamp:
            try:
                self._entries = self._loaded()
            except RarepathError as error:
                self._warn(f"{error}; the indicators stay as they were")
        if changed or time.time() >= self._indicators.valid_until:
            self._stamp, self._indicators = stamp, Indicators(self._entries)
        return self._indicators.match(flows)

    def _loaded(self) -> pl.DataFrame:
        stored = [self._store.load()] if self._store else []
        return pl.concat([*stored, self._extra], rechunk=True)


def as_list(entries: pl.DataFrame, name: str, expires: float | None = None) -> pl.DataFrame:
    """Give a name to entries that were read. Each expires at the earlier of the two times."""
    until = pl.min_horizontal("expires", pl.lit(expires, pl.Float64))
    return entries.select("value", expires=until, list=pl.lit(name), added=pl.lit(time.time()))


def packed(entries: pl.DataFrame) -> bytes:
    entries.write_parquet(content := io.BytesIO())
    return content.getvalue()


def unpacked(content: bytes, origin: str) -> pl.DataFrame:
    try:
        return pl.read_parquet(content, schema=ENTRIES) if content else ENTRIES.to_frame()
    except pl.exceptions.PolarsError:
        raise RarepathError(f"{origin} holds no indicators as rarepath stores them") from None
