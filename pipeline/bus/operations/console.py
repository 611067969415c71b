"""The console on a live namespace: alerts from their topic, and health as `status` gives it."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from redis import RedisError

from pipeline.alerts.budget import against_budget
from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.kafka.public import read_alerts
from pipeline.bus.operations.status import status, warnings
from pipeline.bus.redis.allow_store import RedisAllowStore
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.store import Store
from pipeline.web.files import follow_files
from pipeline.web.health import Health
from pipeline.web.sources import Sources
from pipeline.words import counted, span

STATUS_SECONDS = 5.0  # between two readings
HISTORY_SECONDS = 60.0
SILENT_SECONDS = 900  # A sensor that is silent for this long is taken to have stopped.


def live_sources(store: Store, history: Path | None) -> Sources:
    sources = Sources(store.settings.namespace, RedisAllowStore(store), history)
    sources.store_errors = (RedisError,)

    def read_topic() -> Iterator[None]:
        return map(sources.add, read_alerts(store.settings, old=True, new=True))

    def read_status() -> Iterator[None]:
        models = Models(store, relations=False)
        with kafka_client(store.settings) as admin:
            while True:
                sources.detector_health = _health(status(admin, store, models), time.time())
                yield

    sources.follow("the workers' status", read_status, STATUS_SECONDS)
    sources.follow("the alerts topic", read_topic)
    follow_files(sources, pause=HISTORY_SECONDS)  # it may hold alerts that the topic no longer has
    return sources


def _health(found: dict[str, Any], now: float) -> Health:
    model, ages = found["model"], dict(found["sensor_age"])
    if found["last_record_age"] and not ages:
        ages["Any sensor"] = min(found["last_record_age"].values())
    silent = [
        f"no record has come from {name if found['sensor_age'] else 'any sensor'} for {span(age)}"
        for name, age in ages.items()
        if age > SILENT_SECONDS
    ]
    recent = found["alerts_last_day"]
    budget = f", {against_budget(recent, model['budget'])}" if model else ""
    warming = "anything yet: warm-up has {records:,} of the {needed:,} records that it needs"
    return Health(
        facts={
            "Phase": found["phase"].replace("_", " "),
            "Lag": counted(found["lag"], "message"),
            "Records scored": f"{found['scored']:,}",
            "Workers": ", ".join(f"{count} {role}" for role, count in found["workers"].items()),
            "Alerts in the last day": f"{recent:,}{budget}",
        },
        last_records={name: now - age for name, age in ages.items()},
        budget=model and model["budget"],
        caveats=model["caveats"]
        if model
        else [f"it cannot judge {warming}".format(**found["warm_up"])],
        young=bool(model and model["young"]),
        warnings=[*silent, *warnings(found)],
    )
