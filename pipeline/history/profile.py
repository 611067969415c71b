"""What `rarepath host` shows: a host's page from the history, with what the model remembers."""

from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Self

import polars as pl

from pipeline.alerts.ecs import Alert
from pipeline.history.pages import NEW_FOR, HostPage, is_alerted
from pipeline.history.roles import describe_role, served_ports
from pipeline.history.tables import DAY, HOUR
from pipeline.identity.domains import domain_of
from pipeline.identity.peers import describe_peer, owner_of
from pipeline.ranking.weights import TERMS
from pipeline.records.kinds import FLOWS
from pipeline.relations.schema import LOOKUPS
from pipeline.words import iso_minute, timestamp

Row = dict[str, Any]

_PEER_COLUMNS = (
    "peer", "port", "direction", "peer_ip", "peer_name", "other_clients", "connections", "failed",
    "sent", "received", "first", "last",
)  # fmt: skip
_LISTS = ("alerted_peers", "usual_peers", "new_peers", "clients")


@dataclass(frozen=True)
class Profile:
    """`first` and `last` are seconds since the epoch. Only the history knows bytes."""

    id: str
    address: str
    name: str | None  # by DHCP
    role: str
    hours: str  # in which it has made or taken connections
    serves: list[Row]
    # A host can have very many peers, so they stay frames until `peer_rows` is given those to show.
    alerted_peers: pl.DataFrame
    usual_peers: pl.DataFrame  # the busiest first; never one that an alert names
    new_peers: pl.DataFrame  # the newest first
    mac: str | None = None
    addresses: list[Row] = field(default_factory=list)
    timeline: list[Row] = field(default_factory=list)
    clients: pl.DataFrame = field(default_factory=pl.DataFrame)
    lookups: list[Row] = field(default_factory=list)
    findings: list[Row] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        id: str,
        address: str,
        name: str | None,
        page: HostPage | None,
        relations: pl.DataFrame | None,
        alerts: list[Alert],
    ) -> Self:
        """There must be a `page`, or the table of a model's `relations`."""
        sides = [(page.as_client, page.as_server)] if page else []
        sides += [_remembered(relations, id)] if relations is not None else []
        calls, as_server = (_combined(list(frames)) for frames in zip(*sides, strict=True))
        serves = served_ports(as_server)
        alerted = is_alerted(alerts)
        usual = calls.filter(~pl.col("new"), ~alerted)
        from_history = ("addresses", "timeline", "lookups") if page else ()
        return cls(
            id,
            address,
            name,
            describe_role(usual if len(usual) else calls, serves),
            _hours(page, relations, id),
            serves.to_dicts(),
            calls.filter(alerted),
            usual,
            calls.filter("new").sort("first", "peer", "port", descending=True),
            page.mac if page else None,
            clients=as_server,
            findings=[_explained(f, alerts) for f in page.findings.to_dicts()] if page else [],
            **{name: getattr(page, name).to_dicts() for name in from_history},
        )

    def with_peer(self, peer: str, alerts: list[Alert]) -> tuple[Self, list[Alert]]:
        """Only what concerns one peer, given by any of its names, and the alerts on that."""
        names = {peer, domain_of(peer) or peer}
        labels = (pl.col("peer", "peer_ip"), pl.col("peer_name").str.to_lowercase())
        is_named = pl.any_horizontal(each.is_in(names) for each in labels)
        narrowed: dict[str, Any] = {name: getattr(self, name).filter(is_named) for name in _LISTS}
        names |= {each for rows in narrowed.values() for each in rows["peer"]}
        narrowed["findings"] = [row for row in self.findings if row["peer"] in names]
        narrowed["lookups"] = [row for row in self.lookups if row["domain"] in names]
        concerned = [
            alert
            for alert in alerts
            if any(names.intersection(each["peers"]) for each in alert["rarepath"]["activities"])
        ]
        return replace(self, **narrowed), concerned

    @property
    def is_known(self) -> bool:
        return any(len(getattr(self, name)) for name in (*_LISTS, "addresses"))

    def as_plain_data(self) -> Row:
        return vars(self) | {name: peer_rows(getattr(self, name)) for name in _LISTS}


def _remembered(relations: pl.DataFrame, id: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The host's relations as a client and as a server, in the columns of its page."""
    now = relations["last"].quantile(0.99, "lower") or 0.0  # a few wrong times do not move it
    connections, flagged = pl.col("connections").cast(pl.Int64), pl.col("flagged").is_not_null()
    # A name stands for its addresses, and the lookups under a domain are no connections.
    relations = relations.filter(~pl.col("named"), pl.col("proto").ne_missing(LOOKUPS))
    table = relations.rename({"port": "dst_port"}).select(
        "client",
        "server",
        "trained",
        connections,
        pl.col("direction").cast(pl.String),
        pl.col("first", "last").cast(pl.Int64),
        port=FLOWS.port_name,
        failed=connections * ~pl.col("answered"),
        hours=pl.min_horizontal(connections, (pl.col("last") - pl.col("first")) // HOUR + 1),
        # What has been flagged stays new, however often it is repeated.
        new=~pl.col("trained") & ((pl.col("first") + NEW_FOR > now) | flagged),
        other_clients=pl.col("client").n_unique().over("server") - 1,
    )
    as_client = table.filter(client=id).rename({"server": "peer"})
    return as_client, table.filter(server=id).rename({"client": "peer"}).drop("other_clients")


def _combined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """The history's counts come first. What the model was trained on is not new."""
    columns = dict.fromkeys((*_PEER_COLUMNS, "hours"), pl.Null) | {"trained": pl.Boolean}
    rows = pl.concat([*frames, pl.DataFrame(schema=columns)], how="diagonal_relaxed")
    relation = ("peer", "port")
    rows = rows.with_columns(
        pl.min("first").over(relation),
        pl.max("other_clients").over(relation),
        new=(pl.col("new").any() & ~pl.col("trained").any()).over(relation),
    )
    rows = rows.unique(relation, keep="first")
    return rows.sort("connections", *relation, descending=[True, False, False])


def peer_rows(rows: pl.DataFrame) -> list[Row]:
    peers = rows.select(_PEER_COLUMNS).to_dicts()
    for row in peers:
        address = row["peer_ip"] or row["peer"]
        outside = row["direction"] in ("outbound", "inbound", "external")
        name = row["peer"] if row["peer"] != address else None
        row["owner"] = (owner_of(address) or describe_peer(name, address)) if outside else None
        row |= {f"{end}_seen": iso_minute(row[end]) for end in ("first", "last")}
    return peers


def _explained(finding: Row, alerts: list[Alert]) -> Row:
    """The finding with its strongest terms first, each with its text unless it was retired."""
    terms = [
        term | {"text": TERMS[term["name"]].text if term["name"] in TERMS else ""}
        for term in sorted(finding["terms"], key=lambda term: -abs(term["value"]))
    ]
    since, until = timestamp(finding["first"]), timestamp(finding["last"] + 1)
    alerted = any(
        finding["peer"] in each["peers"] or each.get("distinct_peers", 0) > len(each["peers"])
        for alert in alerts
        if alert["event"].get("start", "") <= until and alert["@timestamp"] >= since
        for each in alert["rarepath"]["activities"]
        if each.get("kind") == finding["kind"]
    )
    return finding | {"terms": terms, "alerted": alerted}


def _hours(page: HostPage | None, relations: pl.DataFrame | None, id: str) -> str:
    used = set(page.timeline["hour"] % DAY // HOUR) if page else set()
    if relations is not None:  # which have a bit for each hour of the day
        bits = relations.filter(client=id).select(pl.col("hours").bitwise_or()).item() or 0
        used |= {hour for hour in range(24) if bits >> hour & 1}
    runs = ([*hours] for on, hours in groupby(range(24), used.__contains__) if on)
    return ", ".join(f"{hours[0]:02}:00-{hours[-1] + 1:02}:00" for hours in runs)
