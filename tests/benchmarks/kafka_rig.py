"""What the Kafka benchmarks share: servers, an office of 1,000 hosts, and a quick producer."""

import asyncio
import os
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from aiokafka import AIOKafkaProducer

from pipeline.bus.redis.connection import redis_client
from pipeline.bus.topics import INPUT, topic_name
from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.tracking.entities import identify
from pipeline.detector.training import train
from pipeline.records.simulator import DAY, HOUR, Attack, Office, conn_log, simulate, spread
from tests.benchmarks.traffic import name_messages, write_logs
from tests.bus.rig import Cluster, Services

HOSTS = 1000
PARTITIONS = 12
BUDGET = 1000  # alerts a day, so that each of the many scans has one, whose delay can be measured
BURST = 5000  # messages that are batched together, when no rate is asked for
BURSTS_A_SECOND = 20  # otherwise; the wait for a burst counts as delay
BUILT_A_SECOND = 100_000  # messages, at least


class Rig:
    def __init__(self, folder):
        self.folder, self.services = folder, Services(folder / "services")
        self.model = folder / "model.npz"

    @contextmanager
    def cluster(self, *options):
        """It starts on an empty Redis, which would otherwise keep rewriting earlier runs' data."""
        with Cluster(self.services, self.folder) as cluster:
            with redis_client(cluster.settings) as redis:
                redis.flushall()
                redis.bgrewriteaof()
            cluster.call("init", "--model", self.model, *options)
            yield cluster

    def server_seconds(self):
        return {server: cpu_seconds(pid) for server, pid in self.services.pids().items()}


@contextmanager
def rig(names=False):
    """Kafka, Redis, and a model of the office's first day, with or without its logs of names."""
    with tempfile.TemporaryDirectory() as folder:
        made = Rig(Path(folder))
        monday = pl.concat(simulate(Office(HOSTS, days=1)))
        if names:
            write_logs(made.folder / "monday", monday)
            monday = made.folder / "monday"
        save_checkpoint(train(monday, DetectorSettings(budget=BUDGET)), made.model)
        try:
            made.services.up()
            yield made
        finally:
            made.services.down()


def flows(count):
    """Batches from the second day on, with each kind of attack daily, and fifty short scans."""
    office = Office(HOSTS, days=2 + count // 150_000)
    days = range(1, int(office.days))
    attacks = [attack for day in days for attack in spread(office, day * DAY, (day + 1) * DAY)]
    attacks += [
        Attack("scan", day * DAY + 9 * HOUR + n * 480, (day * 50 + n) % HOSTS, 60)
        for day in days
        for n in range(50)
    ]
    for batch in simulate(office, attacks):
        batch = batch.filter(pl.col("ts") >= office.start + DAY).head(count)
        count -= len(batch)
        if len(batch):
            yield batch
        if not count:
            return


def messages(batch):
    """One line of Zeek JSON for each flow, keyed by its entity."""
    identified = identify(batch, ())
    return identified.select(
        partition=pl.col("key") // 48 % PARTITIONS,
        key=pl.col("entity").cast(pl.Binary),
        value=pl.Series("".join(conn_log([batch], json=True)).encode().splitlines()),
        id="id",
    )


def named_messages(batch):
    """As `messages`, with the records of names just before their flows. Those have no `id`."""
    own = messages(batch).with_row_index("row")
    names = name_messages(batch).join(own.drop("value", "id"), "row", maintain_order="left")
    return pl.concat([names, own], how="diagonal").sort("row", maintain_order=True).drop("row")


def fill(cluster, frame, rate=None, compression=None):
    """Send the messages, one record in each, and return the time at which each was due.

    Whole batches are built by hand and beforehand. A producer's own cost would exceed the workers',
    and the more of them it shared the cores with, the slower it would send.
    """
    size = rate // BURSTS_A_SECOND if rate else BURST
    began = time.time() + (len(frame) / BUILT_A_SECOND if rate else 0)

    def bursts(producer):
        for index, burst in enumerate(frame.iter_slices(size), 1):
            due = began + index * size / rate if rate else time.time()
            batches, full, stamp = defaultdict(producer.create_batch), [], int(due * 1000)
            for partition, key, value in burst["partition", "key", "value"].iter_rows():
                if batches[partition].append(key=key, value=value, timestamp=stamp) is None:
                    full.append((partition, batches.pop(partition)))
                    batches[partition].append(key=key, value=value, timestamp=stamp)
            yield due, [*full, *batches.items()]

    async def send():
        options = {"max_batch_size": 900_000, "compression_type": compression}
        async with AIOKafkaProducer(
            bootstrap_servers=cluster.settings.kafka, **options
        ) as producer:
            receipts = []
            for due, batches in list(bursts(producer)):
                await asyncio.sleep(due - time.time())
                for partition, batch in batches:
                    receipts.append(await producer.send_batch(batch, topic, partition=partition))
            await asyncio.gather(*receipts)
        return began + pl.int_range(len(frame), eager=True) / (rate or float("inf"))

    topic = topic_name(cluster.store.settings, INPUT)
    return asyncio.run(send())


def start(cluster, layout, *options):
    """A worker for each entry, which lists its roles with commas."""
    return [
        cluster.start(*(f"--role={role}" for role in roles.split(",")), *options, session=None)
        for roles in layout
    ]


def warm(cluster, frame):
    """Wait until every worker has its partitions and has loaded its kernels."""
    for worker in cluster.workers:
        worker.says("is running", 300)
    time.sleep(3)  # for the last rebalance
    for part in frame.iter_slices(len(frame) // 3):
        fill(cluster, part)
        cluster.drained()


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid, field):
    """VmRSS is a process's memory now, and VmHWM the most that it has had."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024
