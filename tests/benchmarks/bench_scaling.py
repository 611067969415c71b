"""CPU time per record with 1, 2 and 4 workers for each role, and how evenly they share it."""

import polars as pl

from pipeline.bus.topics import ROLES
from tests.benchmarks import kafka_rig
from tests.benchmarks.kafka_rig import cpu_seconds, fill, start, warm

RECORDS = 900_000
WARMING = 90_000
REPEATS = 3  # the median counts


def costs(rig, frame, each):
    """µs per record: of each worker, by role, and of each server."""
    with rig.cluster() as cluster:
        workers = {role: start(cluster, [role] * each) for role in ROLES}
        warm(cluster, frame[:WARMING])

        def spent():
            servers = {name: [seconds] for name, seconds in rig.server_seconds().items()}
            return {role: [cpu_seconds(w.pid) for w in workers[role]] for role in ROLES} | servers

        before = spent()
        fill(cluster, frame[WARMING:])
        cluster.drained(900)
        scale = 1e6 / (len(frame) - WARMING)
        return {
            name: [(now - then) * scale for now, then in zip(after, before[name], strict=True)]
            for name, after in spent().items()
        }


def in_workers(found):
    return sum(sum(found[role]) for role in ROLES)


def main():
    frame = pl.concat(map(kafka_rig.messages, kafka_rig.flows(RECORDS)))
    with kafka_rig.rig() as rig:
        # In turns, so that a slow minute slows every layout.
        turns = [{each: costs(rig, frame, each) for each in (1, 2, 4)} for _ in range(REPEATS)]
    medians = {
        each: sorted((turn[each] for turn in turns), key=in_workers)[REPEATS // 2]
        for each in turns[0]
    }
    for each, found in medians.items():
        total = in_workers(found)
        growths = ", ".join(f"{in_workers(t[each]) / in_workers(t[1]) - 1:+.0%}" for t in turns)
        growth = f"{total / in_workers(medians[1]) - 1:+.0%} ({growths})"
        print(f"{each} a role: {total:.1f} µs a record in workers, {growth}")
        for name, shares in found.items():
            split = " ".join(f"{share / sum(shares):.0%}" for share in shares)
            print(f"  {name:<7} {sum(shares):5.1f} µs  {split}")


if __name__ == "__main__":
    main()
