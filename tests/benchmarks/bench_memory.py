"""The memory of one worker with every role, and of Redis, over ten million records.

From the second million on, one flow in nine comes from an address that was never seen before.
"""

import polars as pl

from tests.benchmarks import kafka_rig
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


def report(cluster, worker):
    found = cluster.drained(900)
    now, most = (megabytes(worker.pid, field) for field in ("VmRSS", "VmHWM"))
    redis = cluster.store.redis.info()["used_memory"] / 2**20
    print(f"{found['scored']:>10,} {now:>10.0f} {most:>8.0f} {redis:>9.0f}", flush=True)


def main():
    with kafka_rig.rig() as rig, rig.cluster() as cluster:
        worker = cluster.start(session=None)
        print("   records  worker MB  at most  Redis MB")
        for frame in millions():  # made while the worker is busy with the last
            report(cluster, worker)
            fill(cluster, frame, compression="lz4")
        report(cluster, worker)


if __name__ == "__main__":
    main()
