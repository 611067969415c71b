import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import polars as pl
import pytest
from kafka import KafkaProducer

from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.operations.lag import lag
from pipeline.bus.operations.namespace import initialise
from pipeline.bus.redis.connection import redis_client
from pipeline.bus.topics import INPUT, topic_name
from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.simulator import ATTACKS, DAY, Office, simulate, spread
from tests.bus.rig import Cluster, Process, Services, eventually
from tests.marks import LONG


def running(folder, *arguments):
    services = Services(folder)
    try:
        services.up(*arguments)
        yield services
    finally:
        services.down()


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    yield from running(tmp_path_factory.mktemp("services"))


@pytest.fixture(scope="session")
def secure_services(tmp_path_factory):
    yield from running(tmp_path_factory.mktemp("secure"), "--secure")


@pytest.fixture
def settings(services):
    """A namespace of the test's own."""
    return services.settings(input_partitions=4, partitions=3)


@pytest.fixture
def admin(settings):
    with kafka_client(settings) as client:
        yield client


@pytest.fixture
def redis(settings):
    with redis_client(settings) as client:
        yield client


@pytest.fixture
def store(admin, redis, settings):
    """The test's namespace, after `init`."""
    return initialise(admin, redis, settings)


class Toy:
    """Feeds the pipeline of toy.py, runs its workers, and knows what they should count."""

    ENTITIES = 20
    until = staticmethod(eventually)

    def __init__(self, services, store, folder):
        self.services, self.store, self.settings = services, store, store.settings
        self.topic = topic_name(self.settings, INPUT)
        self.sent = 0
        self.workers = []
        self._folder = folder

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
            worker.wait()
            print(worker.args[3:], worker.said)

    def start(self, roles, *arguments, session=2):
        if session:
            arguments += ("--set", f"kafka.faust_adapter.SESSION_SECONDS={session}")
        log = self._folder / f"worker{len(self.workers)}.log"
        environment = self.services.environment(self.settings)
        self.workers.append(Process("tests.bus.toy", [roles, *arguments], environment, log))
        return self.workers[-1]

    def record(self):
        number, entity = divmod(self.sent, self.ENTITIES)
        self.sent += 1
        return {"key": b"%d" % entity, "value": b"%d %d" % (entity, number)}

    def send(self, count, place=lambda index: {}):
        with kafka_client(self.settings, KafkaProducer) as producer:
            for index in range(count):
                producer.send(self.topic, **self.record() | place(index))
            producer.flush()

    @contextmanager
    def streaming(self):
        def stream():
            with kafka_client(self.settings, KafkaProducer) as producer:
                while not done.wait(0.1):
                    for _ in range(20):
                        producer.send(self.topic, **self.record())
                    producer.flush()

        done = threading.Event()
        with ThreadPoolExecutor() as pool:
            streamed = pool.submit(stream)
            try:
                yield
            finally:
                done.set()
            streamed.result()

    def counted(self):
        return self.store.counters().get("counted", 0)

    def assert_exact(self, **more):
        """Every record was counted once, in order, in the counters, the totals and the state."""
        eventually(lambda: self.counted() >= self.sent)
        with kafka_client(self.settings) as admin:
            eventually(lambda: not any(lag(admin, self.store).values()))
        assert self.store.counters() == {"read": self.sent, "counted": self.sent} | more
        totals = self.store.redis.hgetall(self.store.key("totals"))
        expected = Counter(index % self.ENTITIES for index in range(self.sent))
        assert {int(entity): int(count) for entity, count in totals.items()} == expected
        eventually(lambda: not self.store.redis.keys(self.store.key("outbox:*")))


@pytest.fixture
def toy(services, store, tmp_path):
    with Toy(services, store, tmp_path) as toy:
        yield toy


@pytest.fixture(scope="session")
def whole():
    """Whether to run the long form: every fault at every point, and all rows of a data set."""
    return LONG


@pytest.fixture
def cluster(services, tmp_path):
    with Cluster(services, tmp_path) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def office():
    """Three clean days of a small office, and then four with attacks."""
    office = Office(hosts=30, days=7, seed=3)
    flows = pl.concat(simulate(office, spread(office, 4 * DAY, 7 * DAY, ATTACKS)))
    split = (flows["ts"] >= office.start + 3 * DAY).arg_max()
    return SimpleNamespace(clean=flows[:split], attacked=flows[split:])


@pytest.fixture(scope="session")
def trained(office):
    return train(office.clean, DetectorSettings())


@pytest.fixture(scope="session")
def model_file(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "office.npz"
    save_checkpoint(trained, path)
    return path
