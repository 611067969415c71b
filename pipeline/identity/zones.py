"""The names that a user gives to networks."""

import ipaddress
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, field_validator

from pipeline.errors import RarepathError
from pipeline.records.networks import Networks


class Zone(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(pattern=r"^\w[\w .-]*$", max_length=64)
    networks: tuple[str, ...] = Field(min_length=1)
    important: bool = False
    guest: bool = False

    @field_validator("networks")
    @classmethod
    def _spell_alike(cls, networks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(ipaddress.ip_network(cidr.strip(), strict=False)) for cidr in networks)


class Zones:
    """Where networks overlap, an address is in the zone of the narrowest."""

    def __init__(self, zones: Sequence[Zone] = ()) -> None:
        self.names = tuple(zone.name for zone in zones)
        self.important = frozenset(zone.name for zone in zones if zone.important)
        self.guest = frozenset(zone.name for zone in zones if zone.guest)
        zone_of: dict[str, int] = {}
        alike: dict[tuple[int, int], list[str]] = defaultdict(list)  # by prefix length and zone
        for number, zone in enumerate(zones):
            if self.names.count(zone.name) > 1:
                raise RarepathError(f"two zones are called {zone.name}; list its networks in one")
            for cidr in zone.networks:
                if (other := zone_of.setdefault(cidr, number)) != number:
                    raise RarepathError(
                        f"{cidr} is in two zones, {self.names[other]} and {zone.name}"
                    )
                alike[int(cidr.partition("/")[2]), number].append(cidr)
        self._widest_first = [(key[1], Networks(alike[key])) for key in sorted(alike)]

    def __bool__(self) -> bool:
        return bool(self.names)

    def names_of(self, addresses: pl.Series) -> pl.Series:
        """The zone of each address, or null."""
        if not self:
            return pl.Series(addresses.name, [None], pl.String).new_from_index(0, len(addresses))
        distinct = addresses.unique().drop_nulls()
        numbers = np.full(len(distinct), len(self.names))
        for number, networks in self._widest_first:
            numbers[networks.contains(distinct)] = number
        names = pl.Series([*self.names, None], dtype=pl.String).gather(numbers)
        return addresses.replace_strict(distinct, names, default=None, return_dtype=pl.String)
