"""One revision of an alert, in the Elastic Common Schema. `alert.schema.json` describes it."""

from itertools import islice
from typing import Any

from pipeline.alerts.community_id import community_id
from pipeline.alerts.run import Run, Status
from pipeline.alerts.sentences import message, notable
from pipeline.alerts.techniques import threat
from pipeline.signals.activity import Activity, Record
from pipeline.signals.registry import QUOTED
from pipeline.words import timestamp

Alert = dict[str, Any]

ECS_VERSION = "8.11.0"
SEVERITIES = {"low": 21, "medium": 47, "high": 73}  # the numbers that Elastic Security uses
MEDIUM, HIGH = 1.25, 1.75  # times the threshold
SAMPLES = 5
NAMED = 10  # peers and ports of an activity


def document(run: Run, status: Status, now: float) -> Alert:
    ranked, model, timed = run.ranked, run.model, run.model.has_hosts
    score = max(activity.peak["score"] for activity in ranked)
    severity = list(SEVERITIES)[sum(score >= step * model.threshold for step in (MEDIUM, HIGH))]
    alert = {
        "@timestamp": timestamp(run.last_clock if timed else now),
        "message": message(run),
        "ecs": {"version": ECS_VERSION},
        "event": {
            "kind": "alert",
            "category": ["network", "intrusion_detection"],
            "type": ["info"],
            "module": "rarepath",
            "dataset": "rarepath.alerts",
            # A run that was forgotten counts its revisions anew, but opens with another record.
            "id": f"{run.id}-{run.opener}-{run.revisions}",
            "created": timestamp(now),
            "start": timestamp(run.start) if timed else None,
            "end": timestamp(run.last_clock) if timed else None,
            "severity": SEVERITIES[severity],
        },
        "rule": {"name": ranked[0].kind},
        **(threat(notable(run)) if timed else {}),
        **(_flow_fields(run.example, ranked[0].host) if timed else _row_fields(run.example)),
        "rarepath": {
            "alert_id": run.id,
            "status": status,
            "revision": run.revisions,
            "entity": run.entity,
            "count": sum(activity.records for activity in ranked),
            "severity": severity,
            "score": round(score, 3),
            "threshold": round(model.threshold, 3),
            "model_version": model.version,
            "young": model.young,
            "backlog": run.backlog,
            "sensor": model.sensor,
            "activities": [_activity(activity) for activity in ranked],
            "samples": [_sample(record) for record in _chosen(run)],
            **run.explanation,
        },
    }
    return {name: _known(value) for name, value in alert.items()}


def _flow_fields(flow: Record, host: str) -> Alert:
    icmp, six = flow["proto"] == "icmp", ":" in flow["src_ip"]
    ends = {
        name: {
            "ip": flow[f"{end}_ip"],
            "port": None if icmp else flow[f"{end}_port"],
            "bytes": flow[f"{end}_bytes"],
            "packets": flow[f"{end}_packets"],
        }
        for name, end in (("source", "src"), ("destination", "dst"))
    }
    return ends | {
        "network": {
            "type": "ipv6" if six else "ipv4",
            "transport": "ipv6-icmp" if icmp and six else flow["proto"],
            "protocol": flow["service"] and flow["service"].lower(),
            "direction": flow["direction"],
            "community_id": _community_id(flow),
        },
        "host": {"ip": [host]},
        "related": {"ip": sorted({flow["src_ip"], flow["dst_ip"]})},
    }


def _row_fields(row: Record) -> Alert:
    return {
        "network": {"transport": row["protocol_type"].lower(), "protocol": row["service"].lower()}
    }


def _activity(activity: Activity) -> Alert:
    return {
        "kind": activity.kind,
        "count": activity.records,
        "distinct_peers": len(activity.peers),
        "distinct_ports": len(activity.ports),
        "peers": list(islice(activity.peers, NAMED)),
        "ports": list(islice(activity.ports, NAMED)),
    }


def _chosen(run: Run) -> list[Record]:
    """The example, then the ends and the peak of each activity; in the order of the run."""
    records = [run.example, *(r for a in run.ranked for r in (a.first, a.last, a.peak))]
    distinct = {record["number"]: record for record in records}
    return [distinct[number] for number in sorted(islice(distinct, SAMPLES))]


def _sample(record: Record) -> Alert:
    """In the names of the native record, or of KDD's columns."""
    sample = {name: record[name] for name in record if name not in ("entity", "number", *QUOTED)}
    sample["score"] = round(record["score"], 3)
    if "ts" in record:
        sample["state"] = sample.pop("conn_state")
        sample |= {"ts": timestamp(record["ts"]), "community_id": _community_id(record)}
    return sample


def _community_id(flow: Record) -> str | None:
    return community_id(*(flow[n] for n in ("proto", "src_ip", "dst_ip", "src_port", "dst_port")))


def _known(value: Any) -> Any:
    """ECS leaves out what is unknown."""
    if isinstance(value, dict):
        return {name: _known(item) for name, item in value.items() if item is not None}
    return [_known(item) for item in value] if isinstance(value, list) else value
