"""The view of a host or a peer: what the history knows of it, beside its leads."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import polars as pl

from pipeline.history.pages import HostPage, PeerPage
from pipeline.history.terms import Period
from pipeline.identity.peers import describe_peer, owner_of
from pipeline.web.filters import as_address
from pipeline.web.leads import Lead
from pipeline.web.plots import DAY, Axis, Plot
from pipeline.web.timeline import hourly_plot
from pipeline.web.wording import period
from pipeline.words import counted, size

FINDINGS = 10  # the strongest of those that did not alert
IN_ALERT, NEW, USUAL = "in an alert", "new", "usual"


class Contact(NamedTuple):
    """Connections that a lead tells of. A port of None stands for any."""

    client: str
    server: str
    port: str | None
    # Otherwise it is one among many, as in a scan, and an everyday relation stays a usual one.
    is_central: bool = True


class Section(NamedTuple):
    """A table. Its first column is `name`, and the templates know the others by their names."""

    key: str
    title: str
    rows: pl.DataFrame


@dataclass
class Profile:
    name: str
    leads: list[Lead]  # the most urgent first
    is_host: bool = False
    known_as: str | None = None
    role: str | None = None
    facts: dict[str, str] = field(default_factory=dict)
    addresses: Sequence[str] = ()
    other_holders: Sequence[dict[str, Any]] = ()  # devices that have had the same address
    timeline: tuple[Plot, Axis] | None = None
    sections: Sequence[Section] = ()
    findings: Sequence[dict[str, Any]] = ()


def holders(devices: pl.DataFrame, name: str, at: float | None = None) -> list[dict[str, Any]]:
    """The devices that have had an address or a name: first the one at that time, or the latest."""
    columns = pl.col("address", "name", "mac").str.to_lowercase()
    short_name = pl.col("name").str.to_lowercase().str.extract(r"^([^.]+)")
    is_called = pl.any_horizontal(columns == name.lower(), short_name == name.lower())
    own = devices.filter(is_called).group_by("device")
    spans = own.agg(pl.col("name").drop_nulls().last(), pl.min("first"), pl.max("last"))
    away = (
        pl.max_horizontal(pl.col("first") - at, at - pl.col("last"), 0) if at else -pl.col("last")
    )
    return spans.sort(away, "device").to_dicts()


def host_profile(name: str, page: HostPage, leads: list[Lead], span: Period) -> Profile:
    addresses = page.addresses["address"].to_list()
    own, contacts = {page.id, *addresses}, [each for lead in leads for each in _contacts(lead)]
    called = [(each.server, each) for each in contacts if each.client in own]
    callers = [(each.client, each) for each in contacts if each.server in own]
    facts = {"MAC address": page.mac} if page.mac else {}
    for side, rows in (("As a client", page.as_client), ("As a server", page.as_server)):
        facts |= {side: _totals(rows)} if len(rows) else {}
    sections = [
        Section("calls", "It connected to", _relations(page.as_client, called)),
        Section("callers", "It was contacted by", _relations(page.as_server, callers)),
        Section("lookups", "It looked up", page.lookups.select(pl.all(), name="domain")),
    ]
    return Profile(
        name,
        leads,
        is_host=True,
        known_as=page.name,
        role=page.role,
        facts=facts,
        addresses=addresses,
        timeline=hourly_plot(page.timeline, span),
        sections=sections,
        findings=_without_alert(page.findings, leads),
    )


def peer_profile(page: PeerPage, leads: list[Lead], span: Period) -> Profile:
    found, name = page.found, page.peer
    domain, address = (None, name) if as_address(name) else (name, None)
    is_server = ~pl.col("matched").is_in(["client", "client_ip"])
    served, called = found.connections.filter(is_server), found.connections.filter(~is_server)
    addresses = served["server_ip"].drop_nulls().unique().sort().to_list() if domain else [name]
    facts = {
        "Known as": describe_peer(domain, address),
        "Owner": owner_of(addresses[0]) if addresses else None,
    }
    if len(served):
        first, last = served.select(pl.min("first"), pl.max("last")).row(0)
        clients = counted(served["client"].n_unique(), "host")
        facts |= {"Contacted": f"by {clients}, {period(first, last)}", "In all": _totals(served)}

    def device(column: str) -> pl.Expr:
        return pl.col(column).replace_strict(found.names, default=None, return_dtype=pl.String)

    as_client = {"name": pl.col("client_ip"), "known_as": device("client")}
    reached = served.with_columns(**as_client, to=pl.coalesce("server_name", "server_ip"))
    sections = [
        Section("callers", "It was contacted by", reached),
        Section("calls", "It connected to", called.with_columns(name="server_ip")),
        Section("lookups", "It was looked up by", found.lookups.with_columns(**as_client)),
    ]
    return Profile(
        name,
        leads,
        facts={label: text for label, text in facts.items() if text},
        addresses=addresses,
        timeline=hourly_plot(page.timeline, span),
        sections=sections,
        findings=_without_alert(page.findings, leads),
    )


def _contacts(lead: Lead) -> Iterator[Contact]:
    if lead.chain:
        for hop in lead.chain["hops"]:
            port = f"{hop['transport']}/{hop['port']}" if "port" in hop else None
            yield Contact(hop["source"], hop["destination"], port)
    elif lead.stages:
        for stage in lead.ours["stages"]:
            for port in re.findall(r"(?:tcp|udp)/\d+", stage["message"]) or [None]:
                yield Contact(stage["host"], stage.get("peer"), port, is_central=bool(port))
    elif lead.host and lead.activities:
        main = lead.activities[0]
        for host, peer, port in product(lead.alert["host"]["ip"], main["peers"], main["ports"]):
            client, server = (peer, host) if lead.is_inbound else (host, peer)
            yield Contact(client, server, port, is_central=bool(lead.peer))


def _relations(rows: pl.DataFrame, named: Sequence[tuple[str, Contact]]) -> pl.DataFrame:
    """Sort relations: first those that leads are about, then the new ones, then the busiest."""

    def is_among(pairs: Iterable[tuple[str, Contact]]) -> pl.Expr:
        keys = list({f"{peer} {contact.port or 'any'}" for peer, contact in pairs})
        return pl.any_horizontal(
            pl.concat_str(peer, port, separator=" ").is_in(keys)
            for peer in ("peer", "peer_ip")
            for port in (pl.col("port"), pl.lit("any"))
        ).fill_null(False)

    lasting = pl.col("last") - pl.col("first") >= DAY
    central = (pair for pair in named if pair[1].is_central)
    in_alert = is_among(central) | (is_among(named) & ~lasting)
    standing = pl.when(in_alert).then(pl.lit(IN_ALERT)).when("new").then(pl.lit(NEW))
    inside = pl.col("direction") == "internal"  # where a peer is a device, which may be no address
    return rows.with_columns(
        name=pl.when(inside).then("peer_ip").otherwise("peer"),
        known_as="peer_name",
        standing=standing.when(lasting).then(pl.lit(USUAL)),
    ).sort(in_alert, "new", descending=True, maintain_order=True)


def _without_alert(findings: pl.DataFrame, leads: list[Lead]) -> list[dict[str, Any]]:
    """The strongest findings that none of the leads tells of. A scan's finding has no peer."""
    in_leads = {
        f"{activity['kind']} {peer}"
        for lead in leads
        for activity in lead.activities
        for peer in ("", *activity["peers"])
    }
    key = pl.concat_str("kind", pl.col("peer").fill_null(""), separator=" ")
    return findings.filter(~key.is_in(list(in_leads))).head(FINDINGS).to_dicts()


def _totals(rows: pl.DataFrame) -> str:
    connections, sent, received = rows.select(pl.sum("connections", "sent", "received")).row(0)
    return f"{counted(connections, 'connection')}, {size(sent)} sent, {size(received)} received"
