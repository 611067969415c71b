"""The view of each host that a lead concerns: its leads, its day, and whom it talked to."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from pipeline.web.leads import Lead
from pipeline.web.plots import Plot
from pipeline.web.traffic import Traffic, weight

HOSTS = 500  # those of the strongest leads
ROWS = 8  # of each of a host's tables: what its leads name, then the busiest


class Side(NamedTuple):
    """A host's relations as a client, or as a server. `sent` is always the client's."""

    rows: list[dict[str, Any]]
    peers: int
    connections: int
    sent: float
    received: float


@dataclass
class Host:
    address: str
    name: str | None
    leads: list[Lead] = field(default_factory=list)  # the strongest first
    plot: Plot | None = None
    as_client: Side | None = None
    as_server: Side | None = None


def hosts_concerned(leads: list[Lead], traffic: Traffic) -> dict[str, Host]:
    """By address, in the order of their strongest leads."""
    hosts: dict[str, Host] = {}
    for lead in leads:
        for address in lead.hosts:
            if address in hosts or len(hosts) < HOSTS:
                host = hosts.setdefault(address, Host(address, traffic.names.get(address)))
                host.leads.append(lead)
    if traffic.relations.is_empty() or not hosts:
        return hosts
    concerned = traffic.timeline.hosts.filter(pl.col("host").is_in(list(hosts)))
    for (address,), buckets in concerned.sort("bucket").partition_by("host", as_dict=True).items():
        hosts[address].plot = traffic.timeline.plot(buckets)
    relations = _shown(traffic.relations, leads)
    for address, side in _sides(relations, "client", "server", list(hosts)).items():
        hosts[address].as_client = side
    for address, side in _sides(relations, "server", "client", list(hosts)).items():
        hosts[address].as_server = side
    return hosts


def neighbours(lead: Lead, hosts: dict[str, Host]) -> list[Lead]:
    """The other leads on any of a lead's hosts, the strongest first."""
    found = {other for each in lead.hosts if each in hosts for other in hosts[each].leads}
    return sorted(found - {lead}, key=lambda other: other.rank)


def _shown(relations: pl.DataFrame, leads: list[Lead]) -> pl.DataFrame:
    """Add `others`, the other clients of each relation's server, and whether a lead names it."""
    named = [
        f"{client} {server} {port}"
        for lead in leads
        for activity in lead.activities
        if activity["distinct_peers"] <= len(activity["peers"])  # a scan's would fill the table
        for peer in activity["peers"]
        for host in (lead.hosts if lead.crowd else lead.hosts[:1])
        for client, server in ((host, peer), (peer, host))
        for port in activity["ports"]
    ]
    return relations.drop("times", "sizes").with_columns(
        sent=pl.max_horizontal("sent", "sent_so_far"),
        received=pl.max_horizontal("received", "received_so_far"),
        others=pl.col("client").n_unique().over("server") - 1,
        named=pl.concat_str("client", "server", "port", separator=" ").is_in(named),
    )


def _sides(relations: pl.DataFrame, own: str, peer: str, hosts: list[str]) -> dict[str, Side]:
    ranked = relations.filter(pl.col(own).is_in(hosts)).sort(
        "named", weight(), peer, "port", descending=[True, True, False, False]
    )
    summed = ranked.group_by(own).agg(
        pl.struct(pl.all(), peer=peer).head(ROWS).alias("rows"),
        pl.col(peer).n_unique(),
        pl.col("connections", "sent", "received").sum(),
    )
    return {address: Side(*rest) for address, *rest in summed.iter_rows()}
