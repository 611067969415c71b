"""Finding addresses and names in a set of addresses, networks and domains, however large it is."""

import ipaddress
from collections import defaultdict

import numpy as np
import polars as pl

from pipeline.records.networks import ipv4_numbers

_NETWORK = r"^(?:[0-9.]+|[0-9a-f.]*:[0-9a-f:.]+)/[0-9]+$"  # a name in a log may hold a slash too

ADDRESS = r"^[0-9./]+$|:"  # tells an address or a network from a domain


class ValueSet:
    """A network covers its addresses, and a domain its subdomains. The narrowest entry wins.

    The entries must be spelled as records spell them. A batch is looked up by bisection, so that
    its cost hardly depends on their number.
    """

    def __init__(self, entries: pl.Series) -> None:
        self.entries = entries
        networks = entries.filter(entries.str.contains(_NETWORK))
        hashes = entries.hash().to_numpy()
        self._order = np.argsort(hashes)
        self._hashes = hashes[self._order]
        self._ipv4: list[tuple[int, pl.Series, pl.Series]] = []  # host bits, prefixes, entries
        ipv4 = networks.filter(~networks.str.contains(":")).to_frame("entry")
        parts = ipv4["entry"].str.split_exact("/", 1).struct.unnest()
        if len(ipv4):
            ipv4 = ipv4.with_columns(
                number=ipv4_numbers(parts["field_0"]), bits=32 - parts["field_1"].cast(pl.Int64)
            )
            for (bits,), alike in ipv4.sort("bits", "number").group_by("bits", maintain_order=True):
                self._ipv4.append((bits, alike["number"] // 2**bits, alike["entry"]))
        self._ipv6: defaultdict[int, dict[int, str]] = defaultdict(dict)  # by host bits and prefix
        for entry in networks.filter(networks.str.contains(":")):
            network = ipaddress.IPv6Network(entry)
            bits = 128 - network.prefixlen
            self._ipv6[bits][int(network.network_address) >> bits] = entry

        # Whether each entry covers only itself, so that a plain comparison will do.
        self.is_literal = networks.is_empty() and bool(entries.str.contains(ADDRESS).all())

    def __len__(self) -> int:
        return len(self.entries)

    def find(self, values: pl.Series, *, narrowest: bool = True) -> pl.DataFrame:
        """The distinct values that an entry covers, as the columns `value` and `entry`."""
        values = values.drop_nulls().unique()
        found = [pl.DataFrame(schema={"value": pl.String, "entry": pl.String})]
        if len(values) and len(self):
            found += self._by_text(values)
            found += self._in_ipv4_networks(values) if self._ipv4 else []
            found += self._in_ipv6_networks(values) if self._ipv6 else []
        return pl.concat(found).unique("value" if narrowest else None, keep="first")

    def _by_text(self, values: pl.Series) -> list[pl.DataFrame]:
        """Try each value, then each name less its first label, and so on."""
        found, rest = [], pl.DataFrame({"value": values, "entry": values})
        parent = pl.col("entry").str.extract(r"^[^.]*\.(.*[^0-9.].*)$")  # an IPv4 address has none
        while len(rest):
            places = np.searchsorted(self._hashes, rest["entry"].hash().to_numpy())
            nearest = self.entries.gather(self._order.take(places, mode="clip"))
            found.append(rest.filter(nearest == rest["entry"]))
            rest = rest.with_columns(parent).drop_nulls()
        return found

    def _in_ipv4_networks(self, values: pl.Series) -> list[pl.DataFrame]:
        found, numbers = [], ipv4_numbers(values)
        for bits, prefixes, entries in self._ipv4:
            places = np.searchsorted(prefixes.to_numpy(), numbers >> bits).clip(0, len(entries) - 1)
            if len(inside := np.flatnonzero(prefixes.to_numpy()[places] == numbers >> bits)):
                covered = {"value": values.gather(inside), "entry": entries.gather(places[inside])}
                found.append(pl.DataFrame(covered))
        return found

    def _in_ipv6_networks(self, values: pl.Series) -> list[pl.DataFrame]:
        pairs = []
        for value in values.filter(values.str.contains("^[0-9a-f]*:[0-9a-f:]+$")):
            try:
                number = int(ipaddress.IPv6Address(value))
            except ValueError:  # a MAC address
                continue
            covering = (self._ipv6[bits].get(number >> bits) for bits in sorted(self._ipv6))
            pairs += [(value, entry) for entry in covering if entry]
        return [pl.DataFrame(pairs, {"value": pl.String, "entry": pl.String}, orient="row")]
