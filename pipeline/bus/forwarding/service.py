"""What `rarepath forward` starts: a thread for each destination, with metrics and health."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pipeline.bus.forwarding.forwarder import Forwarder
from pipeline.bus.forwarding.history import RedisHistory
from pipeline.bus.operations.endpoints import endpoints
from pipeline.bus.redis.connection import redis_client
from pipeline.bus.settings import BusSettings
from pipeline.destinations.delivery import Delivery
from pipeline.destinations.routes import Route

COUNTS = {
    "delivered": "Revisions that the destination took",
    "refused": "Revisions that the destination refused for good",
    "retries": "Failed tries, each of which is repeated",
    "unreadable": "Messages on the alerts topic that were no alerts",
    "lost": "Revisions that retention removed before they were delivered",
}


class Forwarders(Collector):
    def __init__(self, forwarders: Sequence[Forwarder]) -> None:
        self._forwarders = {each.delivery.route.name: each for each in forwarders}

    def problems(self) -> list[str]:
        return [problem for each in self._forwarders.values() for problem in each.problems()]

    def is_running(self) -> bool:
        return all(each.joined for each in self._forwarders.values())

    def collect(self) -> Iterator[Metric]:
        healthy = not self.problems()
        yield GaugeMetricFamily("rarepath_healthy", "Whether this worker is healthy", healthy)
        for count, meaning in COUNTS.items():
            counter = CounterMetricFamily(
                f"rarepath_forward_{count}", meaning, labels=["destination"]
            )
            for name, each in self._forwarders.items():
                counter.add_metric([name], each.counts[count] + each.delivery.counts[count])
            yield counter
        meaning = "Revisions that wait on this forwarder's partitions"
        lag = GaugeMetricFamily("rarepath_forward_lag", meaning, labels=["destination"])
        for name, each in self._forwarders.items():
            lag.add_metric([name], each.lag)
        yield lag


def forward(
    settings: BusSettings, routes: Sequence[Route], old: bool, stopping: threading.Event
) -> None:
    """Deliver until `stopping` is set. An error that ends one destination's thread ends all."""
    with redis_client(settings) as redis:
        forwarders = [
            Forwarder(settings, Delivery(to, RedisHistory(redis, settings.namespace, to.name)))
            for to in routes
        ]
        watched = Forwarders(forwarders)
        with endpoints(settings, watched, watched), ThreadPoolExecutor(len(routes)) as pool:
            runs = [pool.submit(each.run, old, stopping) for each in forwarders]
            try:
                wait(runs, return_when=FIRST_EXCEPTION)
            finally:
                stopping.set()
    for run in runs:
        run.result()
