"""One revision of an alert, in the Elastic Common Schema. `alert.schema.json` describes it."""

from itertools import chain, islice
from typing import Any

from pipeline.alerts import levels
from pipeline.alerts.chain import HostChain
from pipeline.alerts.community_id import community_id
from pipeline.alerts.sentences import message
from pipeline.alerts.series import Series
from pipeline.alerts.state import AlertState, Stage, Status
from pipeline.identity.peers import owner_of, standing_of
from pipeline.kinds.activity import Activity, Record, log_order, outside_peer
from pipeline.kinds.techniques import threat
from pipeline.ranking.weights import CONTEXT, TERMS
from pipeline.records.addresses import is_address
from pipeline.records.kinds import kind_of
from pipeline.words import timestamp

Alert = dict[str, Any]

ECS_VERSION = "8.11.0"
SEVERITIES = {"low": 21, "medium": 47, "high": 73}  # the numbers that Elastic Security uses
MAX_SAMPLES = 5
MAX_NAMED = 10  # An alert names this many peers of each activity, and this many hosts of a crowd.
MAX_NAMED_PORTS = 64  # for each activity; a verdict covers only the ports that are named
MAX_RELATED = 64  # addresses in `related.ip`
_NO_PATH: dict[str, list[Any]] = {"observed": [], "most_probable": []}


def document(state: AlertState, status: Status, now: float) -> Alert:
    ranked, model, timed = state.ranked, state.model, state.model.has_hosts
    severity, hosts, terms = levels.level(state), _hosts(state), levels.terms(state)
    faded = state.faded if status == "close" else None
    alert = {
        "@timestamp": timestamp(state.last_clock if timed else now),
        "message": f"{message(state)} {faded}" if faded else message(state),
        "ecs": {"version": ECS_VERSION},
        "event": {
            "kind": "alert",
            "category": ["network", "intrusion_detection"],
            "type": ["info"],
            "module": "rarepath",
            "dataset": "rarepath.alerts",
            # An alert that was forgotten counts its revisions anew, but opens with another record.
            "id": f"{state.id}-{state.opener}-{state.revisions}",
            "created": timestamp(now),
            "start": timestamp(state.start) if timed else None,
            "end": timestamp(state.last_clock) if timed else None,
            "severity": SEVERITIES[severity],
        },
        "rule": {"name": levels.name(state)},
        **(threat(levels.notable(state)) if timed and not state.is_change else {}),
        **(_flow_fields(state.example) if timed else _row_fields(state.example)),
        **(
            {"host": _host(state, hosts), "related": {"ip": _related(state, hosts)}}
            if timed
            else {}
        ),
        "rarepath": {
            "alert_id": state.id,
            "status": status,
            "revision": state.revisions,
            "entity": f"{hosts[0]} out" if _common(state) == "source" else state.entity,
            "count": state.records,
            "severity": severity,
            "score": round(levels.score(state), 3),
            "threshold": round(model.threshold * state.threshold, 3),
            "model_version": model.version,
            "young": model.young,
            "backlog": state.backlog,
            "sensor": model.sensor,
            "activities": [_activity(each, state.series.get(each.kind)) for each in ranked],
            "samples": [_sample(record, model.sensor) for record in _sample_records(state)],
            "terms": _terms(terms),
            **{"signals": _shares(terms), "features": [], "path": _NO_PATH} | state.explanation,
            **(_about_peer(state) if timed else {}),
            "stages": [_stage(stage) for stage in state.stages] or None,
            "faded": faded,
            "crowd": _crowd(state),
            "chain": state.chain and _chain(state.chain),
            "merged_into": state.merged_into,
            "linked": state.linked or None,
        },
    }
    return {name: _without_nulls(value) for name, value in alert.items()}


def _common(state: AlertState) -> str | None:
    """What the hosts of a crowd have in common."""
    main = state.ranked[0]
    if state.storm or not state.is_crowd:
        return "kind" if state.storm else None
    if len(main.peers) == 1 and main.peak["direction"] != "internal":
        return "source" if main.inbound else "peer"
    return "service"


def _hosts(state: AlertState) -> list[str]:
    """Whose alert it is. A sweep from outside is about its source."""
    if _common(state) == "source":
        return [state.ranked[0].peak["src_ip"]]
    return state.addresses


def _host(state: AlertState, addresses: list[str]) -> Alert:
    if _common(state) == "source":
        return {"ip": addresses}
    records = (record for each in state.ranked for record in (each.first, each.peak, each.last))
    return {
        "ip": addresses,
        "id": state.hosts,
        "mac": sorted({mac for record in records if (mac := record.get("host_mac"))}) or None,
        "name": state.ranked[0].host_name if len(state.hosts) == 1 else None,
    }


def _terms(terms: dict[str, float]) -> list[Alert]:
    by_weight = sorted(terms.items(), key=lambda term: -term[1])
    return [
        {"name": name, "value": nats, "text": TERMS[name].text}
        for name, nats in by_weight
        if name in TERMS
    ]


def _shares(terms: dict[str, float]) -> list[Alert]:
    """The signals behind the score, without its context."""
    signals = {name: nats for name, nats in terms.items() if name not in CONTEXT and nats > 0}
    ranked, total = sorted(signals, key=lambda name: -signals[name]), sum(signals.values())
    return [{"name": name, "share": round(signals[name] / total, 3)} for name in ranked]


def _about_peer(state: AlertState) -> Alert:
    flow, listed = state.example, state.activities.get("indicator")
    name, address = outside_peer(flow)
    zones = {"source": flow.get("src_zone"), "destination": flow.get("dst_zone")}
    return {
        "peer": {"standing": str(standing_of(name, address)), "owner": owner_of(address)}
        if name or address
        else None,
        "zones": zones if any(zones.values()) else None,
        "indicator": listed
        and {
            "list": listed.peak["indicator_list"],
            "value": listed.peak["indicator"],
            "answered": listed.failed < listed.records,
        },
    }


def _stage(stage: Stage) -> Alert:
    finding = stage.finding
    return {
        "kind": stage.kind,
        "host": stage.address,
        "peer": finding["peer"]
        if finding["direction"] != "internal" or finding["lookup"]
        else finding["dst_ip"],
        "start": timestamp(stage.start),
        "end": timestamp(finding["clock"]),
        "message": stage.message,
        "alert_id": stage.alert,
    }


def _related(state: AlertState, hosts: list[str]) -> list[str]:
    """The alert's addresses. Where there are too many, each host's first peer comes first."""
    ends = (record[end] for record in _sample_records(state) for end in ("src_ip", "dst_ip"))
    pairs = (
        ip for member in state.members.earliest for ip in (member.ip or member.host, member.address)
    )
    peers = (peer for activity in state.ranked for peer in activity.peers if is_address(peer))
    steps = (stage.finding[end] for stage in state.stages for end in ("src_ip", "dst_ip"))
    path = state.chain.hosts if state.chain else [*hosts[:1], *steps]
    related: dict[str, None] = {}
    for address in chain(path, ends, pairs, peers):
        related[address] = None
        if len(related) == MAX_RELATED:
            break
    return sorted(related)


def _crowd(state: AlertState) -> Alert | None:
    if not (common := _common(state)):
        return None
    main = state.ranked[0]
    peer, port = next(iter(main.peers)), next(iter(main.ports))
    service = f"{peer} {port}" if len(main.peers) == 1 else port
    return {
        "common": common,
        "value": {"kind": main.kind, "service": service}.get(common, peer),
        "hosts": state.members.count,
        "first": [
            {"ip": m.ip or m.host, "time": timestamp(m.time)}
            for m in state.members.earliest[:MAX_NAMED]
        ],
    }


def _chain(found: HostChain) -> Alert:
    return {
        "hops": [step._asdict() | {"time": timestamp(step.time)} for step in found.steps],
        "surprise": round(found.surprise, 2),
        "usual": found.usual,
    }


def _flow_fields(flow: Record) -> Alert:
    icmp, is_ipv6 = flow["proto"] == "icmp", ":" in flow["src_ip"]
    ends = {
        name: {
            "ip": flow[f"{end}_ip"],
            "port": None if icmp else flow[f"{end}_port"],
            "bytes": flow[f"{end}_bytes"],
            "packets": flow[f"{end}_packets"],
        }
        for name, end in (("source", "src"), ("destination", "dst"))
    }
    # The peer is a DNS tunnel's domain too, though its flows go to a resolver.
    if flow.get("peer") in (flow.get("domain"), flow.get("query_domain")):
        ends["destination"]["domain"] = flow.get("peer")
    return ends | {
        "network": {
            "type": "ipv6" if is_ipv6 else "ipv4",
            "transport": "ipv6-icmp" if icmp and is_ipv6 else flow["proto"],
            "protocol": flow["service"] and flow["service"].lower(),
            # ECS has no direction for multicast. The samples still show it.
            "direction": flow["direction"].replace("multicast", "internal"),
            "community_id": _community_id(flow),
        },
    }


def _row_fields(row: Record) -> Alert:
    return {
        "network": {"transport": row["protocol_type"].lower(), "protocol": row["service"].lower()}
    }


def _activity(activity: Activity, series: Series | None) -> Alert:
    beats = ("period", "jitter") if activity.kind == "beacon" else ()
    return {
        "kind": activity.kind,
        "count": activity.records,
        "distinct_peers": len(activity.peers),
        "distinct_ports": len(activity.ports),
        "peers": list(islice(activity.peers, MAX_NAMED)),
        "ports": list(islice(activity.ports, MAX_NAMED_PORTS)),
        "series": series
        and {
            "start": timestamp(series.first * series.step),
            "step": series.step,
            "connections": series.connections,
            "bytes": series.sent,
        },
        **{name: round(activity.peak.get(name) or 0, 3) for name in beats},
    }


def _sample_records(state: AlertState) -> list[Record]:
    """The steps of a chain or an intrusion, or else the ends and the peak of each activity."""
    steps = state.chain.findings if state.chain else [stage.finding for stage in state.stages]
    ends = (record for a in levels.notable(state) for record in (a.first, a.last, a.peak))
    records = [*steps, state.example] if steps else [state.example, *ends]
    distinct = {(record["entity"], record["number"]): record for record in records}
    return sorted(islice(distinct.values(), MAX_SAMPLES), key=log_order)


def _sample(record: Record, sensor: str) -> Alert:
    """A record, under the names of the native format or of KDD's columns."""
    sample = {name: record.get(name) for name in kind_of(sensor).sample}
    sample["score"] = round(record["score"], 3)
    if "ts" in record:
        sample["state"] = sample.pop("conn_state")
        sample |= {"ts": timestamp(record["ts"]), "community_id": _community_id(record)}
    return sample


def _community_id(flow: Record) -> str | None:
    return community_id(*(flow[n] for n in ("proto", "src_ip", "dst_ip", "src_port", "dst_port")))


def _without_nulls(value: Any) -> Any:
    """ECS leaves out what is unknown."""
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
