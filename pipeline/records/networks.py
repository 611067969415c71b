"""Whether addresses lie in a set of networks."""

import ipaddress
import socket
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.errors import RarepathError

PRIVATE_NETWORKS = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",  # carrier-grade NAT
    "169.254.0.0/16",  # link-local
    "127.0.0.0/8",
    "fc00::/7",
    "fe80::/10",
    "::1/128",
)

# An address sorts as its IP version, then its bytes.
_KEY = np.dtype("S17")


class Networks:
    """A set of IPv4 and IPv6 networks. It remembers no address."""

    def __init__(self, cidrs: Sequence[str]) -> None:
        try:
            networks = [ipaddress.ip_network(cidr.strip(), strict=False) for cidr in cidrs]
        except ValueError as error:
            raise RarepathError(f"{error}; write it like 10.0.0.0/8 or 2001:db8::/32") from None
        self._firsts = np.sort(np.array([_key(str(net[0])) for net in networks], _KEY))
        self._lasts = np.sort(np.array([_key(str(net[-1])) for net in networks], _KEY))

    def contains(self, addresses: pl.Series) -> NDArray[np.bool_]:
        """For each address, whether it is in one of the networks. What is no address is not."""
        distinct = addresses.unique().drop_nulls()
        keys = np.array(list(map(_key, distinct.to_list())), _KEY)
        opened = np.searchsorted(self._firsts, keys, side="right")
        closed = np.searchsorted(self._lasts, keys, side="left")
        inside = distinct.filter(opened > closed)
        return addresses.is_in(inside.implode()).fill_null(False).to_numpy(writable=True)


def _key(address: str) -> bytes:
    try:
        if ":" in address:
            return b"6" + socket.inet_pton(socket.AF_INET6, address)
        return b"4" + socket.inet_pton(socket.AF_INET, address)
    except (OSError, ValueError):
        return b""
