"""How a namespace is doing, for `rarepath status` and for the metrics."""

import time
from collections import Counter
from typing import Any

from pipeline.bus.agents.assign import WARM_UP
from pipeline.bus.agents.grouper import OPENED, last_day
from pipeline.bus.operations.lag import lag, leaderless
from pipeline.bus.redis.last_seen import observer_ages, partition_ages
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.store import Store
from pipeline.bus.redis.worker_registry import members
from pipeline.bus.topics import INPUT, ROLES
from pipeline.detector.caveats import caveats
from pipeline.detector.settings import ADJUSTABLE, DetectorSettings
from pipeline.records.health import notices

CATCHING_UP = 20_000  # records that wait
COUNTS = {
    "read": "Records accepted",
    "names": "Records of DNS, TLS, HTTP and DHCP that gave names",
    "skipped": "Records of other log types or sensors",
    "rejected": "Messages or lines that could not be read",
    "turned": "Replies that were turned round",
    "joined": "Records that continued a connection",
    "duplicates": "Records that repeated an earlier one",
    "incidental": "ICMP notices, stray resets and backscatter, which contact nobody",
    "half_seen": "Connections of which the sensor saw only one direction",
    "out_of_order": "Records that came far out of order",
    "warming": "Records that warm-up took",
    "scored": "Records scored",
    "flagged": "Records over the threshold",
    "alerts": "Alerts opened",
    "learned": "Transitions learned",
    "withheld": "Transitions kept out of learning",
    "external": "Records with neither end in a home network",
    "retired_transitions": "Transitions taken off the exact counts, to bound them",
}
FAULTS = {
    "lost_messages": "Input messages that retention removed before they were read",
    "lost_blocks": "Blocks that retention removed before they were read",
    "unreadable_blocks": "Messages on internal topics that were no blocks",
    "oversized": "Rows or messages too large for Kafka",
    "evicted": "Hosts and peers that full tables forgot while they were in use",
    "missed_version": "Records handled by the live model, as their own version was gone",
    "dropped": "Records in flight when Redis was emptied of their model",
}


def status(admin: Any, store: Store, models: Models) -> dict[str, Any]:
    lags = lag(admin, store)  # first, so that with no lag the counts are final
    counters = Counter(store.counters())
    workers = members(store).values()
    roles = {role: sum(role in worker.roles for worker in workers) for role in ROLES}
    given = {n: v for worker in workers for n, v in worker.settings.items() if v is not None}
    model = models.live()
    if model:
        adjusted = {name: given[name] for name in ADJUSTABLE & given.keys()}
        model = model.adjusted(DetectorSettings(**adjusted))
    waiting = lags[INPUT] + counters["read"] - counters["warming"] - counters["scored"]
    behind = any(lags.values()) and (waiting > CATCHING_UP or not all(roles.values()))
    return {
        "phase": "warming" if model is None else "catching_up" if behind else "detecting",
        "lag": sum(lags.values()),
        **{name: counters[name] for name in COUNTS | FAULTS},
        "alerts_last_day": sum(last_day(store.counters(OPENED), time.time()).values()),
        "input_topic": store.layout.input_topic,
        "lag_by_topic": lags,
        "leaderless": leaderless(admin, store.settings),
        "problems": [f"{each.name}: {problem}" for each in workers for problem in each.problems],
        "workers": roles,
        "frozen": given.get("frozen", False),
        "warm_up": None
        if model
        else {
            "records": store.counters(WARM_UP).get("held", 0),
            "needed": given.get("warm_up", DetectorSettings().warm_up),
        },
        "model": model
        and {
            "version": model.version,
            "sensor": model.sensor,
            "threshold": model.threshold,
            "budget": model.settings.budget,
            "young": bool(model.young),
            "caveats": [each.removeprefix("warning: ") for each in caveats(model)],
        },
        "last_record_age": partition_ages(store),
        "sensor_age": observer_ages(store),
    }


def warnings(found: dict[str, Any]) -> list[str]:
    lines = [
        f"{found[name]:,} {text[0].lower()}{text[1:]}"
        for name, text in FAULTS.items()
        if found[name]
    ]
    if found["evicted"]:
        lines.append("slow beacons and scans may be missed: raise table_memory_mb, or add workers")
    lines += (
        f"{topic} has no leader for {count} of its partitions, so their lag is unknown: "
        "bring their brokers back"
        for topic, count in found["leaderless"].items()
    )
    lines += found["problems"]
    lines += notices(found, found["read"]).values()
    if idle := [role for role, count in found["workers"].items() if not count]:
        lines.append(f"no worker has the role {', '.join(idle)}: start one with `rarepath run`")
    if 2 * found["external"] > found["read"]:
        lines.append("most records match no home network: train a model with --home-net")
    if found["skipped"] and not found["read"]:
        lines.append(
            "every record was skipped: they are no connections, or not the model's sensor's"
        )
    return lines
