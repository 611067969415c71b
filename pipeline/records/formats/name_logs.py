"""The logs that give names: Zeek's dns, ssl, http and dhcp, and Suricata's events of those types.

Each record becomes a sighting, which `identity.names` joins to the flows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from polars import Expr, coalesce, col, lit, when

from pipeline.records import limits
from pipeline.records.fields import ADDRESS, ANY, FLOW_FIELDS, host_name
from pipeline.records.formats.format import Format, same
from pipeline.records.formats.suricata import from_filebeat
from pipeline.records.ports import DNS_PORT
from pipeline.records.schema import CLAIM, LEASE, LOOKUP, QUESTION, REQUEST, SIGHTING_SCHEMA

NAMELESS = "records of name logs that name nothing"

_KINDS = {
    **FLOW_FIELDS,
    **dict.fromkeys(("rcode", "type", "moved_answers", "host", "method", "uri"), ANY),
    **dict.fromkeys(("assigned", "held"), ADDRESS),
}
_ECS_HTTP = {"host": "url.domain", "method": "http.request.method", "uri": "url.original"}
_EVE_STARTS = ("event_type+", "suricata.eve.")
_CONNECTED = col("src_ip").is_not_null() & col("dst_ip").is_not_null()
_NAMED = _CONNECTED & col("server_name").is_not_null()


@dataclass(frozen=True)
class _Meaning:
    """What the records of one kind of log say. A record with no `sighting` names nothing."""

    derived: Mapping[str, Expr]
    facts: Mapping[str, Expr] = field(default_factory=dict)
    nameless: Expr | None = None  # tells many such records from very few of their fields


def _dns(*, apart: bool = False, moved: bool = False) -> _Meaning:
    """`apart` is for a sensor that logs a query and its response apart, each with its `type`.
    With `moved`, the answers may be in a second field."""
    answers = coalesce("answers", "moved_answers") if moved else col("answers")
    kind, ends = lit(LOOKUP), {"dst_port": col("dst_port")}
    if apart:
        kind = when(col("type").is_in(["query", "request"])).then(lit(QUESTION)).otherwise(kind)
        # Some versions of Suricata write a response from the server to the client.
        reverse = (col("src_port") == DNS_PORT) & (col("dst_port") != DNS_PORT)
        ends = {
            f"{end}_{part}": when(reverse).then(f"{other}_{part}").otherwise(f"{end}_{part}")
            for end, other in (("src", "dst"), ("dst", "src"))
            for part in ("ip", "port")
        }
    derived = ends | {
        "sighting": when(_NAMED).then(kind),
        "answers": answers.str.head(limits.ANSWERS_LENGTH),
        "nxdomain": col("rcode").str.contains(r"(?i)^(nxdomain|3)$"),
    }
    # Multicast DNS and NetBIOS, on other ports, name only neighbours, and anyone may answer.
    return _Meaning(derived, nameless=ends["dst_port"].ne_missing(DNS_PORT))


_TLS = _Meaning({"sighting": when(_NAMED).then(lit(CLAIM))})

# A proxy is asked for a tunnel or for a whole URL, and a web server only for a path.
_AUTHORITY = r"(?:[^/?#@]*@)?(\[[^\]/]*\]|[^:/?#]*)"
_TUNNELLED = when("tunnel").then(coalesce("uri", "host")).str.extract(f"^{_AUTHORITY}")
# A capture is slow, and most headers hold nothing but the name.
_IN_HEADER = coalesce(
    when(col("host").str.contains(r"[\[:/?#@]")).then("host").str.extract(f"^{_AUTHORITY}"), "host"
)
_IS_REQUEST = col("requested").is_not_null()
_HTTP = _Meaning(
    {
        "sighting": when(_CONNECTED, col("named").is_not_null()).then(
            when(_IS_REQUEST).then(lit(REQUEST)).otherwise(lit(CLAIM))
        ),
        "server_name": col("named"),
    },
    facts={
        "tunnel": col("method").str.to_uppercase() == "CONNECT",
        "in url": col("uri").str.extract(f"^(?i:https?|ftp)://{_AUTHORITY}"),
        "in header": host_name(_IN_HEADER),
        "requested": when("tunnel").then(_TUNNELLED).otherwise("in url"),
        "named": when(_IS_REQUEST).then(host_name(col("requested"))).otherwise("in header"),
    },
)


def _dhcp(*, held: bool = False) -> _Meaning:
    """An offer may be declined and a request refused, so only an ACK gives an address.

    With `held`, the log has the address that a client says it holds already. Zeek's `client_addr`
    is not that, since it may be the address of a relay.
    """
    acknowledged = col("type").str.contains(r"(?i)\back\b").fill_null(True)
    address = when(acknowledged, col("assigned") != "0.0.0.0").then("assigned")
    leased = coalesce(address, when(col("held") != "0.0.0.0").then("held")) if held else address
    says_something = col("id").is_not_null() & coalesce(leased, "server_name").is_not_null()
    return _Meaning(
        {
            "sighting": when(says_something).then(lit(LEASE)),
            "src_ip": leased,
            "id": col("id").str.to_lowercase().str.replace_all("-", ":"),
        }
    )


def _log(sensor: str, marks: str, names: Mapping[str, str], meaning: _Meaning) -> Format:
    if "answers" not in names:  # only a lookup becomes a row, and each field read takes time
        names = {key: name for key, name in names.items() if key not in ("src_port", "proto")}
    skipped: Expr | None = None
    if meaning.nameless is not None:
        skipped = when(meaning.nameless).then(lit(NAMELESS))
    if "event" in names:  # Suricata's alerts and file events repeat the names of their transaction
        other = ~col("event").is_in(["dns", "tls", "quic", "http", "dhcp"])
        skipped = when(other).then(lit("other Suricata events")).otherwise(skipped)
    return Format(
        sensor, sensor, marks, names, meaning.derived, meaning.facts,
        skipped=skipped, schema=SIGHTING_SCHEMA, kinds=_KINDS, required=("ts",),
    )  # fmt: skip


def _zeek() -> Iterator[Format]:
    ends = {"ts": "ts|@timestamp", "id": "uid", "proto": "proto"}
    ends |= {"src_ip": "id.orig_h", "src_port": "id.orig_p"}
    ends |= {"dst_ip": "id.resp_h", "dst_port": "id.resp_p"}
    dns = {"server_name": "query", "answers": "answers", "rcode": "rcode_name|rcode"}
    yield _log("zeek", "id.orig_h+query", ends | dns, _dns())
    yield _log("zeek", "id.orig_h+server_name", ends | same("server_name"), _TLS)
    marks = "id.orig_h+host+uri|id.orig_h+host+trans_depth"
    yield _log("zeek", marks, ends | same("host method uri"), _HTTP)
    dhcp = {"ts": ends["ts"], "id": "mac", "server_name": "host_name", "type": "msg_types"}
    dhcp["assigned"] = "assigned_addr|assigned_ip"
    yield _log("zeek", "ts+assigned_addr|ts+mac+host_name|ts+assigned_ip+mac", dhcp, _dhcp())


def _zeek_by_filebeat() -> Iterator[Format]:
    ends = {
        "ts": "zeek.dns.ts|zeek.ssl.ts|zeek.http.ts|zeek.dhcp.ts|@timestamp",
        "id": "zeek.session_id",
        "src_ip": "source.ip|source.address",
        "src_port": "source.port",
        "dst_ip": "destination.ip|destination.address",
        "dst_port": "destination.port",
        "proto": "network.transport",
    }
    dns = {"server_name": "zeek.dns.query", "answers": "zeek.dns.answers"}
    dns["rcode"] = "zeek.dns.rcode_name|dns.response_code"
    yield _log("zeek", "zeek.dns.query", ends | dns, _dns())
    yield _log("zeek", "zeek.ssl.server.name", ends | {"server_name": "zeek.ssl.server.name"}, _TLS)
    yield _log("zeek", "zeek.http.trans_depth", ends | _ECS_HTTP, _HTTP)
    dhcp = {"ts": ends["ts"], "id": "zeek.dhcp.address.mac", "server_name": "zeek.dhcp.hostname"}
    dhcp |= {"assigned": "zeek.dhcp.address.assigned", "type": "zeek.dhcp.msg.types"}
    yield _log("zeek", "zeek.dhcp.address.assigned", dhcp, _dhcp())


def _suricata() -> Iterator[Format]:
    """Each type of event as Suricata writes it, and then as Filebeat renames it."""
    event = {"ts": "timestamp", "event": "event_type"}
    ends = event | same("src_ip src_port proto")
    ends |= {"id": "flow_id", "dst_ip": "dest_ip", "dst_port": "dest_port"}
    dns = {"server_name": "dns.rrname|dns.queries", "type": "dns.type", "rcode": "dns.rcode"}
    dns["answers"] = "dns.answers|dns.grouped.A|dns.grouped.AAAA|dns.rdata"
    http = {"host": "http.hostname", "method": "http.http_method", "uri": "http.url"}
    dhcp = {"id": "dhcp.client_mac", "server_name": "dhcp.hostname", "type": "dhcp.dhcp_type"}
    dhcp |= {"assigned": "dhcp.assigned_ip", "held": "dhcp.client_ip"}
    moved = _ECS_HTTP | {"ts": "@timestamp", "rcode": "dns.response_code"}
    for marks, names, meaning in (
        ("dns.rrname|dns.queries", ends | dns, _dns(apart=True)),
        ("tls.sni|quic.sni", ends | {"server_name": "tls.sni|quic.sni"}, _TLS),
        ("http.hostname", ends | http, _HTTP),
        ("dhcp.client_mac", event | dhcp, _dhcp(held=True)),
    ):
        plain, wrapped = (
            "|".join(start + mark for mark in marks.split("|")) for start in _EVE_STARTS
        )
        format = _log("suricata", plain, names, meaning)
        if "answers" in names:
            format = replace(format, listed={"server_name": "rrname", "answers": "rdata"})
        yield format
        if "host" in names:
            wrapped += "|suricata.eve.http"
        format = from_filebeat(format, wrapped, moved)
        if "answers" in names:  # Elasticsearch's pipeline moves them, and renames their key
            format = replace(
                format,
                names={**format.names, "moved_answers": "dns.answers|dns.resolved_ip"},
                listed={**format.listed, "moved_answers": "data"},
                derived=_dns(apart=True, moved=True).derived,
            )
        yield format


NAME_FORMATS = (*_zeek(), *_zeek_by_filebeat(), *_suricata())
