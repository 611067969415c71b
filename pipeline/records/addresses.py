"""One spelling for each IP address."""

import socket
from ipaddress import ip_address

import polars as pl

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
IPV4 = rf"^(?:{_OCTET}\.){{3}}{_OCTET}$"
_MAPPED = bytes(10) + b"\xff\xff"


def canonical(addresses: pl.Series) -> pl.Series:
    """Spell IPv6 as RFC 5952 does and IPv4-mapped addresses as IPv4. What is no address is null."""
    return with_ipv6_spelled(addresses, addresses.str.contains(IPV4))


def with_ipv6_spelled(addresses: pl.Series, is_ipv4: pl.Series) -> pl.Series:
    """As `canonical`, for a caller that has found out which of them match IPV4."""
    if is_ipv4.all():
        return addresses
    others = addresses.filter(~is_ipv4).unique().to_list()
    respelled = {written: right for written in others if (right := ipv6(written)) != written}
    return addresses.replace(respelled) if respelled else addresses


def is_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True


def ipv6(address: str) -> str | None:
    try:
        packed = socket.inet_pton(socket.AF_INET6, address.partition("%")[0])
    except (OSError, ValueError):
        return None
    if packed.startswith(_MAPPED):
        return socket.inet_ntop(socket.AF_INET, packed[len(_MAPPED) :])
    return socket.inet_ntop(socket.AF_INET6, packed)
