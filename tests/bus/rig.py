"""Real servers and real worker processes, for the tests and the benchmarks."""

import math
import os
import secrets
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import orjson
import polars as pl
import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from polars.testing import assert_frame_equal

from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.operations.status import status
from pipeline.bus.redis.connection import redis_client
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.store import Store
from pipeline.bus.settings import BusSettings
from pipeline.bus.topics import INPUT, topic_name
from pipeline.detector.embedded import Detector
from pipeline.detector.stages.score import MEASURES
from pipeline.detector.tracking.assembly import modelled_rows
from pipeline.detector.tracking.entities import identify
from pipeline.records import parse_messages
from pipeline.records.simulator import conn_log

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "infra" / "services"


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

    def changed(self, **settings):
        """The same servers, reached with other settings. None takes one away."""
        other = Services(self.folder)
        given = self.variables | {f"RAREPATH_{name.upper()}": v for name, v in settings.items()}
        other.variables = {name: str(value) for name, value in given.items() if value is not None}
        return other

    def pids(self):
        return orjson.loads((self.folder / "services.json").read_bytes())["pids"]

    def settings(self, **more):
        found = {name.removeprefix("RAREPATH_").lower(): v for name, v in self.variables.items()}
        return BusSettings(**found | {"namespace": f"test{secrets.token_hex(4)}"} | more)

    def environment(self, settings):
        """For a process that should use these servers, and the namespace of `settings`."""
        kept = {name: v for name, v in os.environ.items() if not name.startswith("RAREPATH_")}
        kept.pop("_RJEM_MALLOC_CONF", None)  # Polars set it here, and a worker would keep it
        return kept | self.variables | {"RAREPATH_NAMESPACE": settings.namespace}

    def _call(self, *arguments):
        environment = os.environ | {"RAREPATH_SERVICES": str(self.folder)}
        done = subprocess.run([SCRIPT, *arguments], env=environment, capture_output=True, text=True)
        if done.returncode:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(done.stderr)
        return done.stdout


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def zeek_messages(flows):
    """Each flow's key, which is its entity, and its line of Zeek JSON."""
    lines = "".join(conn_log([flows], json=True)).encode().splitlines()
    return list(zip(identify(flows, ())["entity"].cast(pl.Binary), lines, strict=True))


def embedded(start, values, **options):
    """The same messages' records, as the embedded run scores them."""
    records = parse_messages(values).frame.drop("message")
    return pl.concat(part.records for part in Detector(start, **options).process(records))


def modelled(values):
    """The `row` and `entity` of those messages that enter their entity's sequence of states."""
    flows = identify(parse_messages(values).frame, ())
    return flows.select("entity", row="message").filter(modelled_rows([flows]))


def transitions(values):
    """How many these messages make. An entity's first record makes none."""
    rows = modelled(values)
    return len(rows) - rows["entity"].n_unique()


def assert_same_scores(found, expected):
    columns = ("row", "state", "score", "flagged", *MEASURES)
    # JSON has no infinity, which the logarithm of an impossible path is.
    finite = pl.selectors.float().replace(-math.inf, None)
    assert_frame_equal(
        found[columns],
        expected[columns].with_columns(finite),
        check_dtypes=False,
        rel_tol=1e-5,
        abs_tol=1e-5,
    )


class Process(subprocess.Popen):
    def __init__(self, module, arguments, environment, log):
        self._log = log
        with log.open("w") as output:
            super().__init__(
                [sys.executable, "-m", module, *map(str, arguments)],
                env=environment | {"PYTHONPATH": str(ROOT)},
                stdout=output,
                stderr=output,
                cwd=log.parent,
            )

    @property
    def said(self):
        return self._log.read_text()

    def says(self, text, seconds=60):
        eventually(lambda: text in self.said or self.poll() is not None, seconds)
        assert text in self.said, self.said

    def fails_with(self, text):
        assert self.wait(60) == 1
        assert text in self.said.splitlines()[-1]
        assert "Traceback" not in self.said


class Cluster(ExitStack):
    """A namespace of its own, driven by the `rarepath` command and by plain Kafka clients."""

    def __init__(self, services, folder):
        super().__init__()
        self.settings, self.folder = services.settings(), folder
        self.environment = services.environment(self.settings)
        self.workers = []

    def call(self, *arguments, check=True):
        command = [Path(sys.executable).with_name("rarepath"), *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment, cwd=self.folder, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == check, done.stderr
        return done

    def start(self, *arguments, session=3, verb="run"):
        """`rarepath run`, which here also takes the options of tests.bus.faulty."""
        if session:
            arguments += ("--set", f"kafka.faust_adapter.SESSION_SECONDS={session}")
        log = self.folder / f"{secrets.token_hex(4)}.log"
        worker = Process("tests.bus.faulty", [verb, *arguments], self.environment, log)
        self.workers.append(worker)
        self.callback(worker.wait)
        self.callback(worker.kill)
        return worker

    def stop(self):
        running = [worker for worker in self.workers if worker.poll() is None]
        for worker in running:
            worker.terminate()
        for worker in running:
            assert worker.wait(30) == 0, worker.said

    def __exit__(self, kind, *more):
        if kind or "PYTEST_CURRENT_TEST" in os.environ:  # pytest shows it on a failure
            for worker in self.workers:
                print(worker.args[3:], worker.said)
        return super().__exit__(kind, *more)

    @cached_property
    def admin(self):
        return self.enter_context(kafka_client(self.settings))

    @cached_property
    def store(self):
        return Store(self.enter_context(redis_client(self.settings)), self.settings)

    @cached_property
    def models(self):
        return Models(self.store)

    @cached_property
    def producer(self):
        options = {"linger_ms": 5, "batch_size": 1 << 16, "max_request_size": 2 << 20}
        return self.enter_context(kafka_client(self.settings, KafkaProducer, **options))

    def send(self, messages, place=lambda index: {}):
        """Send (key, value) pairs to the input, and return their partitions and offsets."""
        topic = topic_name(self.store.settings, INPUT)
        receipts = [
            self.producer.send(topic, value, key, **place(index))
            for index, (key, value) in enumerate(messages)
        ]
        self.producer.flush()
        return [(sent.partition, sent.offset) for sent in (each.get() for each in receipts)]

    def count(self, name):
        return self.store.counters().get(name, 0)

    def status(self):
        return status(self.admin, self.store, self.models)

    def drained(self, seconds=120):
        """The status, once there is no lag."""

        def finished():
            time.sleep(0.2)
            assert any(worker.poll() is None for worker in self.workers), "no worker is left"
            found = self.status()
            return found["lag"] == 0 and found

        return eventually(finished, seconds)

    def read(self, topic):
        """All that a public topic holds, decoded."""
        return list(map(orjson.loads, self.raw(topic)))

    def raw(self, topic):
        name = topic_name(self.settings, topic)
        with kafka_client(self.settings, KafkaConsumer, max_poll_records=10_000) as consumer:
            places = [TopicPartition(name, p) for p in consumer.partitions_for_topic(name)]
            consumer.assign(places)
            consumer.seek_to_beginning()
            count, found = sum(consumer.end_offsets(places).values()), []
            while len(found) < count:
                found += (m.value for messages in consumer.poll(200).values() for m in messages)
        return found

    def scores(self, places):
        """The published score of each of these messages that has one, with its `row` among them.

        A score that was sent again must be the same again.
        """
        scores = pl.DataFrame(self.read("scores"), infer_schema_length=None).unique()
        rows = pl.DataFrame(places, ["partition", "offset"], orient="row").with_row_index("row")
        return rows.join(scores, ["partition", "offset"], validate="1:1").sort("row")
