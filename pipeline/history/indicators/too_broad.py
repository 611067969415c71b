"""The entries of a list that would match harmless traffic too. Real lists often have some."""

import ipaddress
from collections.abc import Sequence
from pathlib import Path

import polars as pl
from publicsuffixlist import PSLFILE

from pipeline.history.matching import ValueSet
from pipeline.identity.lists import listed
from pipeline.records.networks import PRIVATE_NETWORKS

_NOT_PUBLIC = (*PRIVATE_NETWORKS, "0.0.0.0/8", "224.0.0.0/3", "::/127", "ff00::/8")
# Those of Google, Cloudflare, Quad9, OpenDNS, AdGuard, Level 3, Yandex, AliDNS and 114DNS.
_RESOLVERS = (
    "8.8.8.8", "8.8.4.4", "2001:4860:4860::8888", "2001:4860:4860::8844", "1.1.1.1", "1.0.0.1",
    "1.1.1.2", "1.1.1.3", "2606:4700:4700::1111", "2606:4700:4700::1001", "9.9.9.9",
    "149.112.112.112", "2620:fe::fe", "208.67.222.222", "208.67.220.220", "94.140.14.14",
    "94.140.15.15", "4.2.2.1", "4.2.2.2", "77.88.8.8", "223.5.5.5", "114.114.114.114",
)  # fmt: skip
_ADVICE = "(`indicators add --force` keeps them)"


def too_broad(values: pl.Series, home_net: Sequence[str]) -> pl.DataFrame:
    """The values that are too broad, each with the reason in the column `refusal`."""
    networks = [ipaddress.ip_network(each, strict=False) for each in (*_NOT_PUBLIC, *home_net)]
    private = ValueSet(pl.Series(list(map(str, networks))))
    starts = values.to_frame("value").with_columns(start=pl.col("value").str.extract("^([^/]*)"))
    inside = starts.filter(pl.col("start").is_in(private.find(starts["start"])["value"].implode()))
    popular = [*listed("tranco10k"), *listed("cisco_top20k")]
    services = [name.strip(".") for name in (*listed("lots-project"), *listed("dynamic-dns"))]
    suffixes = [line.removeprefix("*.") for line in Path(PSLFILE).read_text("utf-8").splitlines()]
    found = {
        "a private range": inside["value"].extend(
            _covering(values, [str(network[0]) for network in networks])
        ),
        "a public resolver": _covering(values, _RESOLVERS),
        "a very popular domain": _covering(values, [f"www.{name}" for name in popular]),
        "a service that anyone can use": values.filter(values.is_in(services + suffixes)),
    }
    frames = (
        each.to_frame("value").with_columns(refusal=pl.lit(f"{reason} {_ADVICE}"))
        for reason, each in found.items()
    )
    return pl.concat(frames).unique("value", keep="first")


def _covering(values: pl.Series, harmless: Sequence[str]) -> pl.Series:
    return ValueSet(values).find(pl.Series(harmless), narrowest=False)["entry"]
