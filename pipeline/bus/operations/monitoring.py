"""The metrics that a worker serves."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import RedisError

from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.operations.endpoints import endpoints
from pipeline.bus.operations.status import COUNTS, FAULTS, status
from pipeline.bus.operations.worker import Worker
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.store import Store
from pipeline.errors import RarepathError


class StatusCollector(Collector):
    """Every worker reports the whole namespace, and its own health."""

    def __init__(self, store: Store, worker: Worker) -> None:
        self._store, self._worker, self._models = store, worker, Models(store, relations=False)

    def collect(self) -> Iterator[Metric]:
        healthy = not self._worker.problems()
        yield GaugeMetricFamily("rarepath_healthy", "Whether this worker is healthy", healthy)
        # Without the servers there is nothing to report, and the worker has said why.
        with suppress(RarepathError, RedisError), kafka_client(self._store.settings) as admin:
            yield from _metrics(status(admin, self._store, self._models))


def _metrics(found: dict[str, Any]) -> Iterator[Metric]:
    for name, meaning in (COUNTS | FAULTS).items():
        yield CounterMetricFamily(f"rarepath_{name}", meaning, found[name])
    yield _gauge("phase", "1 for the present phase", "phase", {found["phase"]: 1})
    yield _gauge("lag", "Messages or blocks not yet finished", "topic", found["lag_by_topic"])
    yield _gauge("workers", "Workers that are running", "role", found["workers"])
    age = "Seconds since the last record on each partition of the input"
    yield _gauge("last_record_age_seconds", age, "partition", found["last_record_age"])
    age = "Seconds since the last record of each sensor that gives its name"
    yield _gauge("sensor_age_seconds", age, "sensor", found["sensor_age"])
    if model := found["model"]:
        yield GaugeMetricFamily("rarepath_model_version", "The live version", model["version"])
        yield GaugeMetricFamily("rarepath_threshold", "The live threshold", model["threshold"])


def _gauge(name: str, meaning: str, label: str, values: dict[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"rarepath_{name}", meaning, labels=[label])
    for labelled, value in values.items():
        gauge.add_metric([labelled], value)
    return gauge


def monitoring(store: Store, worker: Worker) -> AbstractContextManager[None]:
    return endpoints(store.settings, worker, StatusCollector(store, worker))
