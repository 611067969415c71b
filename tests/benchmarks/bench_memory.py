"""The memory of one worker with every role, and of Redis, over ten million records.

From the second million on, one flow in nine comes from an address that was never seen before.
"""

import threading
import time
from contextlib import suppress

import polars as pl

from tests.benchmarks import kafka_rig, targets
from tests.benchmarks.kafka_rig import fill, megabytes

MILLION = 1_000_000
RECORDS = 10 * MILLION
FIRST_STRANGER = 10 << 24 | 128 << 16  # 10.128.0.0, so that each is an entity


def with_strangers(batch, first_row):
    row = pl.int_range(first_row, first_row + len(batch))
    number = FIRST_STRANGER + row // 9
    address = pl.concat_str([number // 256**place % 256 for place in (3, 2, 1, 0)], separator=".")
    strange = (row >= MILLION) & (row % 9 == 0)
    return batch.with_columns(src_ip=pl.when(strange).then(address).otherwise("src_ip"))


def millions():
    sent, waiting = 0, []
    for batch in kafka_rig.flows(RECORDS):
        waiting.append(kafka_rig.messages(with_strangers(batch, sent)))
        before, sent = sent, sent + len(batch)
        if sent // MILLION > before // MILLION:
            yield pl.concat(waiting)
            waiting = []


class Meter(threading.Thread):
    """Linux may drop the pages of idle libraries. Here they count as if it never did."""

    def __init__(self, worker):
        super().__init__(daemon=True)
        self._worker, self._libraries, self._own_peak = worker, 0, 0

    def run(self):
        with suppress(OSError, StopIteration):  # the worker has ended
            while True:
                self.now()
                time.sleep(0.02)

    def now(self):
        own = megabytes(self._worker.pid, "RssAnon")
        self._libraries = max(self._libraries, megabytes(self._worker.pid, "RssFile"))
        self._own_peak = max(self._own_peak, own)
        return own + self._libraries

    def peak(self):
        return max(megabytes(self._worker.pid, "VmHWM"), self._own_peak + self._libraries)


def report(cluster, meter):
    found = cluster.drained(900)
    redis = cluster.store.redis.info()["used_memory"] / 2**20
    print(
        f"{found['scored']:>10,} {meter.now():>10.0f} {meter.peak():>8.0f} {redis:>9.0f}"
        f" {found['alerts']:>7,}",
        flush=True,
    )


def main():
    with kafka_rig.rig() as rig, rig.cluster() as cluster:
        meter = Meter(cluster.start(session=None))
        meter.start()
        print("   records  worker MB  at most  Redis MB  alerts")
        for frame in millions():  # made while the worker is busy with the last
            report(cluster, meter)
            fill(cluster, frame, compression="lz4")
        report(cluster, meter)
        targets.WORKER_MEMORY.record(meter.peak())


if __name__ == "__main__":
    main()
