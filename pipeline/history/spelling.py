"""Addresses, networks and domains as people paste them, brought to the spelling of the records."""

import ipaddress
from collections.abc import Callable

import polars as pl

from pipeline.records import limits
from pipeline.records.addresses import canonical

# Reports defang their indicators, so that nobody follows one by mistake.
_DEFANGED = {
    **dict.fromkeys(("[.]", "(.)", "{.}", "[dot]", "(dot)", "{dot}", " [.] ", " dot ", "\\."), "."),
    **{f"[{marks}]": marks for marks in (":", "://", "/", "@")},
    **dict.fromkeys(("\ufeff", "\u200b"), ""),  # invisible, and often copied along
}
_NETWORK = r"^(?:[0-9]+(?:\.[0-9]+){3}|[0-9a-f]*:[0-9a-f:.]+)/[0-9.]+$"
_DOMAIN = r"^(?:[a-z0-9_-]{1,63}\.)+[a-z][a-z0-9-]{1,62}$"
_SCHEME_AND_USER = r"^[a-z][a-z0-9+.-]*://(?:[^/?#]*@)?"


def refanged(texts: pl.Expr) -> pl.Expr:
    return texts.str.to_lowercase().str.replace_many(_DEFANGED)


def spelled(texts: pl.Series) -> pl.Series:
    """Null for what is none of the three. A URL gives its host, and a port is left out."""
    text = refanged(pl.col("text")).str.strip_chars(" \t\u00a0\"'`<>(),;")
    host = (
        pl.col("text")
        .str.replace(_SCHEME_AND_USER, "")
        .str.replace(r"[/?#].*", "")
        .str.replace(r"^(?:\[(.*)\](?::[0-9]+)?|([^:]*):[0-9]+)$", "${1}${2}")
        .str.strip_prefix("*")
        .str.strip_chars(".")
    )
    network = pl.col("text").str.contains(_NETWORK)
    frame = (
        texts.to_frame("text")
        .select(text)
        .select(network=pl.when(network).then("text"), host=pl.when(~network).then(host))
    )
    hosts = frame["host"]
    hosts = _respelled(hosts, hosts.str.contains(r"[^\x00-\x7f]"), _punycode)
    named = hosts.str.contains(_DOMAIN) & (hosts.str.len_bytes() <= limits.NAME_LENGTH)
    networks = _respelled(frame["network"], frame["network"].is_not_null(), _network)
    addresses = canonical(pl.select(pl.when(~named).then(hosts)).to_series())
    return pl.select(pl.coalesce(networks, addresses, pl.when(named).then(hosts))).to_series()


def _respelled(texts: pl.Series, chosen: pl.Series, respell: Callable[[str], str]) -> pl.Series:
    def attempt(text: str) -> str | None:
        try:
            return respell(text)
        except ValueError:
            return None

    places = chosen.arg_true()
    return texts.clone().scatter(
        places, pl.Series(map(attempt, texts.gather(places)), dtype=pl.String)
    )


def _punycode(name: str) -> str:
    return name.encode("idna").decode()


def _network(text: str) -> str:
    network = ipaddress.ip_network(text, strict=False)
    return str(network.network_address if network.num_addresses == 1 else network)
