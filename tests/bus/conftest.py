import os
import secrets
import shlex
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from kafka import KafkaProducer

from pipeline.bus.cluster import initialise, lag
from pipeline.bus.connections import kafka_client, redis_client
from pipeline.bus.settings import BusSettings
from pipeline.bus.topics import INPUT, topic_name

SCRIPT = Path(__file__).parents[2] / "infra" / "services"


class Services:
    """Kafka and Redis in a folder of their own. `up` and `down` may name one of them."""

    def __init__(self, folder):
        self.folder = folder
        self.variables = {}

    def up(self, *arguments):
        lines = self._call("up", *arguments).splitlines()
        self.variables = dict(shlex.split(line)[1].split("=", 1) for line in lines)

    def down(self, *arguments):
        self._call("down", *arguments)

    def settings(self, **more):
        found = {name.removeprefix("RAREPATH_").lower(): v for name, v in self.variables.items()}
        return BusSettings(**found | {"namespace": f"test{secrets.token_hex(4)}"} | more)

    def environment(self, settings):
        """For a process that should use these servers, and the namespace of `settings`."""
        kept = {name: v for name, v in os.environ.items() if not name.startswith("RAREPATH_")}
        return kept | self.variables | {"RAREPATH_NAMESPACE": settings.namespace}

    def _call(self, *arguments):
        environment = os.environ | {"RAREPATH_SERVICES": str(self.folder)}
        done = subprocess.run([SCRIPT, *arguments], env=environment, capture_output=True, text=True)
        if done.returncode:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(done.stderr)
        return done.stdout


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


@pytest.fixture(scope="module")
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


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


class ToyWorker(subprocess.Popen):
    def __init__(self, arguments, environment, log):
        self._log = log
        with log.open("w") as output:
            command = [sys.executable, Path(__file__).with_name("toy.py"), *arguments]
            super().__init__(command, env=environment, stderr=output, cwd=log.parent)

    @property
    def said(self):
        return self._log.read_text()

    def says(self, text):
        eventually(lambda: text in self.said or self.poll() is not None)
        assert text in self.said

    def fails_with(self, text):
        assert self.wait(60) == 1
        assert text in self.said.splitlines()[-1]
        assert "Traceback" not in self.said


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

    def start(self, roles, *arguments, session=2):
        if session:
            arguments += ("--set", f"folding.SESSION_SECONDS={session}")
        log = self._folder / f"worker{len(self.workers)}.log"
        environment = self.services.environment(self.settings)
        self.workers.append(ToyWorker([roles, *arguments], environment, log))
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

    def assert_exact(self):
        """Every record was counted once, in order, in the counters, the totals and the state."""
        eventually(lambda: self.counted() >= self.sent)
        with kafka_client(self.settings) as admin:
            eventually(lambda: not any(lag(admin, self.store).values()))
        assert self.store.counters() == {"read": self.sent, "counted": self.sent}
        totals = self.store.redis.hgetall(self.store.key("totals"))
        expected = Counter(index % self.ENTITIES for index in range(self.sent))
        assert {int(entity): int(count) for entity, count in totals.items()} == expected
        eventually(lambda: not self.store.redis.keys(self.store.key("outbox:*")))


@contextmanager
def playing(services, store, folder):
    toy = Toy(services, store, folder)
    try:
        yield toy
    finally:
        for worker in toy.workers:
            worker.kill()
            worker.wait()
            print(worker.args[2:], worker.said)


@pytest.fixture
def toy(services, store, tmp_path):
    with playing(services, store, tmp_path) as toy:
        yield toy


@pytest.fixture
def secure_toy(secure_services, tmp_path):
    settings = secure_services.settings(input_partitions=2, partitions=2)
    with (
        kafka_client(settings) as admin,
        redis_client(settings) as redis,
        playing(secure_services, initialise(admin, redis, settings), tmp_path) as toy,
    ):
        yield toy
