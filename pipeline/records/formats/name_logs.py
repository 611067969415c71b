"""The logs that give names: Zeek's dns, ssl, http and dhcp, and Suricata's events of those types.

Each record becomes a sighting, which `identity.names` joins to the flows.
"""

from dataclasses import replace

from polars import coalesce, col, lit, when

from pipeline.records import limits
from pipeline.records.fields import ANY, FLOW_FIELDS, NAME, host_name
from pipeline.records.formats.format import Format, same
from pipeline.records.formats.suricata import from_filebeat
from pipeline.records.ports import DNS_PORT
from pipeline.records.schema import CLAIM, LEASE, LOOKUP, QUESTION, REQUEST, SIGHTING_SCHEMA

NAMELESS = "records of name logs that name nothing"

_KINDS = {
    **FLOW_FIELDS,
    **dict.fromkeys(("sni", "lessee"), NAME),
    **dict.fromkeys(
        ("answers", "host", "method", "uri", "rcode", "dns_type", "dhcp_type", "ecs_answers"), ANY
    ),
    **dict.fromkeys(("assigned", "held"), FLOW_FIELDS["src_ip"]),
}

# A proxy is asked for a tunnel or for a whole URL, and a web server only for a path.
_AUTHORITY = r"(?:[^/?#@]*@)?(\[[^\]/]*\]|[^:/?#]*)"
_REQUESTED = (
    when(col("method").str.to_uppercase() == "CONNECT")
    .then(coalesce("uri", "host").str.extract(f"^{_AUTHORITY}"))
    .otherwise(col("uri").str.extract(f"^(?i:https?|ftp)://{_AUTHORITY}"))
)
# An offer may be declined and a request refused, so only an ACK gives an address. A client also
# names the address that it holds already. Zeek's `client_addr` is neither, since it may be a relay.
_ACKNOWLEDGED = col("dhcp_type").str.contains(r"(?i)\back\b").fill_null(True)
_LEASED = coalesce(
    when(_ACKNOWLEDGED, col("assigned") != "0.0.0.0").then("assigned"),
    when(col("held") != "0.0.0.0").then("held"),
)
_DHCP = col("mac").is_not_null() & coalesce(_LEASED, "lessee").is_not_null()
# Some versions of Suricata write an answer from the server to the client.
_ANSWER = (col("src_port") == DNS_PORT) & (col("dst_port") != DNS_PORT)
_ENDS = {
    f"{end}_{part}": when(_ANSWER).then(f"{other}_{part}").otherwise(f"{end}_{part}")
    for end, other in (("src", "dst"), ("dst", "src"))
    for part in ("ip", "port")
}
_HOST = host_name(coalesce(_REQUESTED, col("host").str.extract(f"^{_AUTHORITY}")))
_CONNECTED = col("src_ip").is_not_null() & col("dst_ip").is_not_null()
_ASKED = (
    when(col("dns_type").is_in(["query", "request"])).then(lit(QUESTION)).otherwise(lit(LOOKUP))
)
_SIGHTING = coalesce(
    when(_DHCP).then(lit(LEASE)),
    # Multicast DNS and NetBIOS, on other ports, name only neighbours, and anyone may answer.
    when(_CONNECTED, col("query").is_not_null(), _ENDS["dst_port"] == DNS_PORT).then(_ASKED),
    when(_CONNECTED, host_name(_REQUESTED).is_not_null()).then(lit(REQUEST)),
    when(_CONNECTED, coalesce("sni", _HOST).is_not_null()).then(lit(CLAIM)),
)
_DERIVED = {
    **_ENDS,
    "sighting": _SIGHTING,
    "src_ip": when(_DHCP).then(_LEASED).otherwise(_ENDS["src_ip"]),
    "id": when(_DHCP).then(col("mac").str.to_lowercase().str.replace_all("-", ":")).otherwise("id"),
    "server_name": coalesce("query", "sni", _HOST, "lessee"),
    "answers": col("answers").str.head(limits.ANSWERS_LENGTH),
    "nxdomain": col("rcode").str.to_uppercase().is_in(["NXDOMAIN", "3", "3.0"]),
}

ZEEK_NAMES = Format(
    "zeek",
    "zeek",
    marks="id.orig_h+query|id.orig_h+server_name|id.orig_h+host+uri|id.orig_h+host+trans_depth"
    "|ts+assigned_addr|ts+mac+host_name|ts+assigned_ip+mac",
    names={
        **same("proto query answers host method uri mac"),
        "ts": "ts|@timestamp",
        "id": "uid",
        "src_ip": "id.orig_h",
        "src_port": "id.orig_p",
        "dst_ip": "id.resp_h",
        "dst_port": "id.resp_p",
        "rcode": "rcode_name|rcode",
        "dns_type": "dns.type",
        "sni": "server_name",
        "assigned": "assigned_addr|assigned_ip",
        "held": "dhcp.client_ip",
        "dhcp_type": "msg_types",
        "lessee": "host_name",
    },
    derived=_DERIVED,
    skipped=when(_SIGHTING.is_null()).then(lit(NAMELESS)),
    schema=SIGHTING_SCHEMA,
    kinds=_KINDS,
    required=("ts",),
)

_ZEEK_ECS_NAMES = replace(
    ZEEK_NAMES,
    marks="zeek.dns.query|zeek.ssl.server.name|zeek.http.trans_depth|zeek.dhcp.address.assigned",
    names={
        "ts": "zeek.dns.ts|zeek.ssl.ts|zeek.http.ts|zeek.dhcp.ts|@timestamp",
        "id": "zeek.session_id",
        "src_ip": "source.ip|source.address",
        "src_port": "source.port",
        "dst_ip": "destination.ip|destination.address",
        "dst_port": "destination.port",
        "proto": "network.transport",
        "query": "zeek.dns.query",
        "answers": "zeek.dns.answers",
        "rcode": "zeek.dns.rcode_name|dns.response_code",
        "dns_type": "zeek.dns.type",
        "sni": "zeek.ssl.server.name",
        "host": "url.domain",
        "method": "http.request.method",
        "uri": "url.original",
        "assigned": "zeek.dhcp.address.assigned",
        "held": "dhcp.client_ip",
        "dhcp_type": "zeek.dhcp.msg.types",
        "lessee": "zeek.dhcp.hostname",
        "mac": "zeek.dhcp.address.mac",
    },
)

_EVE_MARKS = (
    "dns.rrname",
    "dns.queries",
    "tls.sni",
    "quic.sni",
    "http.hostname",
    "dhcp.client_mac",
)
_SURICATA_NAMES = replace(
    ZEEK_NAMES,
    name="suricata",
    sensor="suricata",
    marks="|".join(f"event_type+{mark}" for mark in _EVE_MARKS),
    names={
        **same("src_ip src_port proto"),
        "ts": "timestamp",
        "event": "event_type",
        "id": "flow_id",
        "dst_ip": "dest_ip",
        "dst_port": "dest_port",
        "query": "dns.rrname|dns.queries",
        "answers": "dns.answers|dns.grouped.A|dns.grouped.AAAA|dns.rdata",
        "rcode": "dns.rcode",
        "dns_type": "dns.type",
        "sni": "tls.sni|quic.sni",
        "host": "http.hostname",
        "method": "http.http_method",
        "uri": "http.url",
        "assigned": "dhcp.assigned_ip",
        "held": "dhcp.client_ip",
        "dhcp_type": "dhcp.dhcp_type",
        "lessee": "dhcp.hostname",
        "mac": "dhcp.client_mac",
    },
    listed={"query": "rrname", "answers": "rdata"},
    # Alerts and file events repeat the names of their transaction.
    skipped=when(~col("event").is_in(["dns", "tls", "quic", "http", "dhcp"]))
    .then(lit("other Suricata events"))
    .otherwise(ZEEK_NAMES.skipped),
)

_SURICATA_ECS_NAMES = from_filebeat(
    _SURICATA_NAMES,
    "|".join(f"suricata.eve.{mark}" for mark in _EVE_MARKS) + "|suricata.eve.http",
    {"ts": "@timestamp", "host": "url.domain", "method": "http.request.method"}
    | {"uri": "url.original", "query": "dns.question.name", "rcode": "dns.response_code"},
)
# Elasticsearch's pipeline moves the answers out of the event, and renames their key.
_SURICATA_ECS_NAMES = replace(
    _SURICATA_ECS_NAMES,
    names={**_SURICATA_ECS_NAMES.names, "ecs_answers": "dns.answers|dns.resolved_ip"},
    listed={**_SURICATA_NAMES.listed, "ecs_answers": "data"},
    derived=_DERIVED
    | {"answers": coalesce("answers", "ecs_answers").str.head(limits.ANSWERS_LENGTH)},
)

NAME_FORMATS = (ZEEK_NAMES, _ZEEK_ECS_NAMES, _SURICATA_NAMES, _SURICATA_ECS_NAMES)
