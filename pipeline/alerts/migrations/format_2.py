"""From the open alerts of release 0.2.0, which held records, to format 3, which holds findings."""

from collections.abc import Iterator
from itertools import islice, product

import polars as pl

from pipeline.alerts.migrations.finding_keys import finding_keys
from pipeline.alerts.migrations.format_1 import Stored
from pipeline.identity.peers import Standing, standing_of
from pipeline.kinds.activity import QUOTED, Record, is_outward, outside_peer, own_address
from pipeline.ranking.weights import NATS
from pipeline.records.kinds import FLOWS
from pipeline.records.ports import LOGINS

# An old score has no parts, so all of it goes to the term that leads its kind today.
LEADING_TERMS = {
    "beacon": "rhythm", "upload": "volume", "long_connection": "long_lived", "burst": "pace",
    "dns_tunnel": "dns_tunnel", "scan": "fan_out", "lateral": "hop", "new_peer": "role",
    "novel": "novelty", "streak": "dwell", "order": "order", "change": "crowd",
}  # fmt: skip
# For each measure that sentences quote under a new name, those that held it.
RENAMED = {
    "sent": ("uploaded", "sent_in_all"),
    "names": ("query_names",),
    "name_bytes": ("query_name_bytes",),
    "tried": ("spraying",),
    "added_bytes": ("src_bytes",),
}
_SELECTED_SCORES = ("distance", "trajectory", "metric", "entropy", "duration")
_KEYED_BY = ("entity", "kind", "peer", "direction", "proto", "dst_port", "src_bytes")
_MAX_FILED = 64  # pairs of a host and a peer, for each activity


def step(stored: Stored, routed: dict[int, float]) -> None:
    """`routed` has the time of each key that an earlier document has filed an alert under.

    The alerts come in the order of their ids, and a key must lead to the latest that has it.
    """
    hops = stored.get("memories", {}).get("hops", ())
    keys, merged = [], []
    for run in stored.get("runs", ()):
        _run(run)
        id = int(run["id"], 16)
        if run.get("merged_into"):
            merged.append((id, int(run["merged_into"], 16)))
        for key, clock in _routes(run):
            if clock >= routed.get(key, clock):
                routed[key] = clock
                keys.append((key, (id, clock)))
    chains = [(key, _hop(hop)) for key, hop in hops]
    stored["memories"] = {"keys": keys, "merged": merged, "chains": chains}


def _run(run: Stored) -> None:
    model, signals = run["model"], run["explanation"].get("signals", ())
    # Release 0.1.0 had its default score on another scale.
    selected = any(signal["name"].startswith(_SELECTED_SCORES) for signal in signals)
    scale = 1.0 if selected or model["threshold"] <= 0 else model["threshold"]
    model["threshold"] /= scale
    for kind, activity in run["activities"].items():
        for name in ("first", "peak", "last"):
            activity[name] = _finding(activity[name], kind, scale)
        if "src_ip" in activity["peak"]:
            activity["highest"] = _measures(activity["highest"], activity["peak"])
    run["example"] = _finding(run["example"], run["example_kind"], scale)


def _finding(record: Record, kind: str, scale: float = 1.0) -> Record:
    score = record["score"] / scale
    term = "logins" if kind == "burst" and _is_login(record) else LEADING_TERMS[kind]
    finding: Record = record | {
        "kind": kind,
        "score": score,
        "terms": {term: round(score * NATS, 2)},
    }
    if "src_ip" not in record:  # a KDD row
        return finding | {"direction": None}
    other = record["src_ip" if record["direction"] == "inbound" else "dst_ip"]
    ports = (record["proto"] or "ip", record["dst_port"] if record["proto"] != "icmp" else None)
    finding = {
        **dict.fromkeys(FLOWS.sample),
        **finding,
        **_measures(record, record),
        "host": own_address(record),
        "peer": record.get("peer") or other,
        "port": "/".join(str(part) for part in ports if part is not None),
        "lookup": kind == "dns_tunnel",
        "failed": False,
        "connections": 1,
        "since": record["ts"],
        "usual": record.get("usual_upload") or 0,
    }
    # Many hosts with a well-known peer must stay a change, and not turn into an outbreak.
    known = (Standing.POPULAR, Standing.PROVIDER)
    if is_outward(finding) and standing_of(*outside_peer(finding)) in known:
        finding["terms"]["well_known"] = 0.0
    return finding


def _measures(stored: dict[str, float], record: Record) -> dict[str, float]:
    found = {
        name: max(stored.get(old) or 0 for old in RENAMED.get(name, (name,))) for name in QUOTED
    }
    return found | {"logins": max(found["pace"], 1) * _is_login(record)}


def _is_login(record: Record) -> bool:
    return record.get("proto") == "tcp" and record["dst_port"] in LOGINS


def _routes(run: Stored) -> Iterator[tuple[int, float]]:
    """Each key that should lead to this alert, and when its behaviour was last seen.

    Its id is one, since flagged records that are still on their way carry that.
    """
    if run.get("merged_into") or run.get("storm"):
        return
    members = run.get("members", {}).get("earliest", ())
    is_crowd = len(members) > 1 and not run.get("chain")
    yield int(run["id"], 16), max(activity["end"] for activity in run["activities"].values())
    for activity in run["activities"].values():
        last = activity["last"]
        rows = [{name: last[name] for name in _KEYED_BY if name in last}]
        side = last["entity"].rpartition(" ")[2]
        pairs = islice(product(activity.get("peers", ()), members), _MAX_FILED)
        rows += (rows[0] | {"entity": f"{host} {side}", "peer": to} for to, (_, host, *_) in pairs)
        records = pl.DataFrame(rows)
        if "peer" in records:
            records = records.cast(
                {"proto": pl.String, "dst_port": pl.Int32, "src_bytes": pl.Int64}
            )
        keys = finding_keys(records)
        for name in keys if is_crowd else ("finding", "sibling"):
            yield from ((key, activity["end"]) for key in set(keys[name].tolist()))


def _hop(hop: Stored) -> Stored:
    """So that a chain which has begun is still found."""
    finding = _finding(hop["record"], "lateral")
    keys = finding_keys(pl.DataFrame([{name: finding[name] for name in _KEYED_BY}]))
    finding |= {name: int(keys[name][0]) for name in ("finding", "sibling", "subject")}
    return {"id": hop["id"], "alert": hop["alert"], "finding": finding}
