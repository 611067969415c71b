"""From a batch's flows and sightings to the arrays of `servers`, and from its result to columns."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Integers
from pipeline.identity.domains import domain_of
from pipeline.identity.ends import merged_places, sided
from pipeline.identity.names import servers
from pipeline.identity.names.table import Table
from pipeline.keys import Keys, text_keys
from pipeline.lookup import Lookup
from pipeline.records.addresses import canonical
from pipeline.records.networks import home_networks, ipv4_numbers
from pipeline.records.ports import ADMINISTRATION
from pipeline.records.schema import ANSWER, CLAIM, END, LOOKUP, ONE_WAY, REQUEST

MAX_ANSWERS = 32  # Further answers of one DNS reply are ignored.

_ALIAS = r"^[a-z0-9_-]+(\.[a-z0-9_-]+)+$"
_KINDS = {
    LOOKUP: servers.LOOKUP,
    ANSWER: servers.LOOKUP,
    CLAIM: servers.CLAIM,
    REQUEST: servers.REQUEST,
}


def with_server_names(
    tables: Sequence[Table],
    owners: Integers,
    flows: pl.DataFrame,
    sightings: pl.DataFrame,
    before: Integers,
    home_net: Sequence[str],
) -> pl.DataFrame:
    """Set `server_name`, `domain`, `proxied` and `unconfirmed`, where a flow has none.

    The flows and sightings, merged, come table by table. `owners` has each one's table.
    """
    flow_places, sighting_places = merged_places(before, len(flows))
    events = np.zeros(len(flows) + len(sightings), servers.EVENT)
    answers, are_addresses = np.zeros(0, np.uint64), np.zeros(0, bool)
    if len(flows):
        for name, values in _of_flows(sided(flows, home_net)).items():
            events[name][flow_places] = values
    if len(sightings):
        answers, are_addresses, counts = _answers(sightings["answers"])
        fields = _of_sightings(tables, owners[sighting_places], sightings, home_net)
        for name, values in (
            fields | {"answers": counts, "first_answer": counts.cumsum() - counts}
        ).items():
            events[name][sighting_places] = values
    found = [
        servers.name_servers(table.arrays, events[_own(owners, owner)], answers, are_addresses)
        for owner, table in enumerate(tables)
    ]
    keys, proxied, unconfirmed = (np.concatenate(f)[flow_places] for f in zip(*found, strict=True))
    if not keys.any():
        return flows
    named = Lookup(keys)
    firsts = named.firsts
    owned = zip(owners[flow_places[firsts]].tolist(), keys[firsts].tolist(), strict=True)
    names = [tables[owner].texts.get(key) for owner, key in owned]
    domains = [name and (domain_of(name) or name) for name in names]
    columns: dict[str, pl.Series | pl.Expr] = {
        "server_name": pl.Series(names, dtype=pl.String)[named.places],
        "domain": pl.Series(domains, dtype=pl.String)[named.places],
        "proxied": pl.when(pl.Series(keys != 0)).then(pl.Series(proxied)),
        "unconfirmed": pl.when(pl.Series(keys != 0)).then(pl.Series(unconfirmed)),
    }
    return flows.with_columns(pl.coalesce(name, column) for name, column in columns.items())


def _own(owners: Integers, owner: int) -> slice:
    return slice(*np.searchsorted(owners, [owner, owner + 1]))


def _shared_fields(rows: pl.DataFrame) -> dict[str, np.ndarray]:
    """A device keeps its answers when its address changes, and uses them over IPv4 and IPv6."""
    clients = rows["src_ip"]
    if "src_device" in rows and rows["src_device"].count():
        clients = rows["src_device"].fill_null(clients)
    return {
        "client": text_keys(clients),
        "server": text_keys(rows["dst_ip"]),
        "id": text_keys(rows["id"]) * rows["id"].is_not_null().to_numpy(),
        "port": rows["dst_port"].fill_null(0).to_numpy(),
        "time": rows["ts"].to_numpy(),
    }


def _of_flows(flows: pl.DataFrame) -> dict[str, np.ndarray]:
    fields = flows.select(
        "inside",
        kind=pl.when(pl.col("inbound") | pl.col("lookup")).then(0).otherwise(servers.FLOW),
        end=END,
        last=~(pl.col("open") | ONE_WAY | pl.col("turned")),
    )
    return _shared_fields(flows) | {field.name: field.to_numpy() for field in fields}


def _of_sightings(
    tables: Sequence[Table], owners: Integers, sightings: pl.DataFrame, home_net: Sequence[str]
) -> dict[str, np.ndarray]:
    fields = _shared_fields(sightings)
    kinds = sum((sightings["sighting"] == name).to_numpy() * kind for name, kind in _KINDS.items())
    is_request = np.equal(kinds, servers.REQUEST)
    kinds = np.where(is_request & np.isin(fields["port"], list(ADMINISTRATION)), 0, kinds)
    keys = text_keys(sightings["server_name"])
    sighted = Lookup(keys)
    distinct, inverse = keys[sighted.firsts], sighted.places
    names = sightings["server_name"][sighted.firsts].fill_null("")
    texts = names.to_list()
    for owner, table in enumerate(tables):
        used = np.flatnonzero(np.bincount(inverse[_own(owners, owner)]))
        table.note_texts(distinct[used], [texts[place] for place in used.tolist()])
    domains = pl.Series([*map(domain_of, texts)], dtype=pl.String)
    domain_keys = (text_keys(domains) * domains.is_not_null().to_numpy())[inverse]
    if is_request.any():
        # A proxy may be asked for an address. One that is inside makes it only a hop on the way.
        outside = (ipv4_numbers(names) >= 0) & ~home_networks(tuple(home_net)).contains(names)
        domain_keys = np.where(is_request & outside[inverse], keys, domain_keys)
    return fields | {"kind": kinds, "name": keys, "domain": domain_keys}


def _answers(listed: pl.Series) -> tuple[Keys, Flags, Integers]:
    """The keys of the addresses and aliases in all answers, which are addresses, and how many
    each sighting has. Other answers, such as text, are left out."""
    rows = listed.is_not_null().arg_true()
    parts = listed.drop_nulls().str.to_lowercase().str.split(",")
    lengths = parts.list.len().to_numpy()
    if lengths.max(initial=0) > MAX_ANSWERS:
        parts, lengths = parts.list.head(MAX_ANSWERS), lengths.clip(max=MAX_ANSWERS)
    answers, owners = parts.explode(), np.repeat(rows.to_numpy(), lengths)
    are_addresses = ipv4_numbers(answers) >= 0
    kept = are_addresses.copy()
    if len(others := np.flatnonzero(~are_addresses)):
        texts = answers.gather(others)
        ipv6 = canonical(texts.zip_with(texts.str.contains(":", literal=True), texts.clear(1)))
        are_addresses[others] = ipv6.is_not_null().to_numpy()
        kept[others] = are_addresses[others] | texts.str.contains(_ALIAS).to_numpy()
        answers = answers.scatter(others, ipv6.fill_null(texts))
    counts = np.bincount(owners[kept], minlength=len(listed))
    return text_keys(answers)[kept], are_addresses[kept], counts
