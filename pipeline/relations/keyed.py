"""Rows of relations with their keys. Hashing the texts of a whole table costs more than a merge."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Integers
from pipeline.columns import compacted
from pipeline.keys import Keys, mix, text_keys


def port_keys(protocols: pl.Series, ports: pl.Series) -> Keys:
    return mix(text_keys(protocols), ports.fill_null(-1).to_numpy())


@cache
def port_key(protocol: str, port: int | None) -> Keys:
    return port_keys(pl.Series([protocol]), pl.Series([port], dtype=pl.Int32))


@dataclass(frozen=True)
class KeyedRows:
    rows: pl.DataFrame
    client: Keys
    server: Keys
    port: Keys
    dropped: int = 0  # rows whose texts still take room

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        port = port_keys(rows["proto"], rows["port"])
        return cls(rows, text_keys(rows["client"]), text_keys(rows["server"]), port)

    def relation_keys(self) -> Keys:
        return mix(self.client, self.server, self.port)

    def service_keys(self) -> Keys:
        return mix(self.server, self.port)

    def at(self, places: Integers) -> "KeyedRows":
        client, server, port = (keys[places] for keys in self._keys())
        return KeyedRows(self.rows[places], client, server, port)

    def followed_by(self, more: "KeyedRows") -> "KeyedRows":
        """The rows are not copied, since `only` will follow."""
        client, server, port = map(np.append, self._keys(), more._keys())
        rows = pl.concat([self.rows, compacted(more.rows)], rechunk=False)
        return KeyedRows(rows, client, server, port, self.dropped)

    def only(self, kept: Flags) -> "KeyedRows":
        """The texts are copied once half of them are of dropped rows, so that cost is spread."""
        places = np.flatnonzero(kept)
        client, server, port = (keys.take(places) for keys in self._keys())
        mask = pl.Series(kept)  # column by column, or the whole table would be copied twice
        rows = pl.DataFrame([column.filter(mask).rechunk() for column in self.rows])
        dropped = self.dropped + len(kept) - len(rows)
        if dropped > len(rows):
            rows, dropped = compacted(rows), 0
        return KeyedRows(rows, client, server, port, dropped)

    def _keys(self) -> tuple[Keys, Keys, Keys]:
        return self.client, self.server, self.port
