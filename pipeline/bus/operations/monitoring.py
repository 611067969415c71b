"""A worker's HTTP endpoints: /metrics, /healthz and /readyz."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import RedisError

from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.operations.status import COUNTS, FAULTS, status
from pipeline.bus.operations.worker import Worker
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.store import Store
from pipeline.errors import RarepathError

log = logging.getLogger(__name__)


class StatusCollector(Collector):
    """Every worker reports the whole namespace, and its own health."""

    def __init__(self, store: Store, worker: Worker) -> None:
        self._store, self._worker, self._models = store, worker, Models(store)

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


@contextmanager
def monitoring(store: Store, worker: Worker) -> Iterator[None]:
    """Serve the endpoints for the length of the block, if a port is set."""
    host, port = store.settings.metrics_host, store.settings.metrics_port
    if port is None:
        yield
        return
    registry = CollectorRegistry()
    registry.register(StatusCollector(store, worker))
    ProcessCollector(registry=registry)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(HTTPStatus.OK, generate_latest(registry), CONTENT_TYPE_LATEST)
            elif path in ("/healthz", "/readyz"):
                problems = worker.problems()
                if path == "/readyz" and not worker.is_running():
                    problems.append("it has not joined its consumer groups yet")
                code = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
                self._answer(code, "".join(f"{line}\n" for line in problems or ["ok"]).encode())
            else:
                self._answer(HTTPStatus.NOT_FOUND, b"there are /metrics, /healthz and /readyz\n")

        def _answer(self, code: int, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
            with suppress(ConnectionError):  # whoever asked has given up
                self.send_response(code)
                self.send_header("Content-Type", kind)
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise RarepathError(
            f"cannot serve metrics at {host}:{port} ({error.strerror}): give each worker on a "
            "machine its own --metrics-port"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        log.info("metrics and health are at %s:%d", host, port)
        try:
            yield
        finally:
            server.shutdown()
