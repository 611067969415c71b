"""The HTTP endpoints of a worker or a forwarder: /metrics, /healthz and /readyz."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Protocol

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.registry import Collector

from pipeline.bus.settings import BusSettings
from pipeline.errors import RarepathError

log = logging.getLogger(__name__)


class Watched(Protocol):
    def problems(self) -> list[str]: ...

    def is_running(self) -> bool: ...


@contextmanager
def endpoints(settings: BusSettings, worker: Watched, collector: Collector) -> Iterator[None]:
    """Serve the endpoints for the length of the block, if a port is set."""
    host, port = settings.metrics_host, settings.metrics_port
    if port is None:
        yield
        return
    registry = CollectorRegistry()
    registry.register(collector)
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
