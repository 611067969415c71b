"""From Kafka to alerts: the rate beside a stock Faust agent's, and the delay at half that rate."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import orjson
import polars as pl
from kafka import KafkaConsumer, TopicPartition

from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.topics import INPUT, topic_name
from tests.benchmarks import kafka_rig, targets
from tests.benchmarks.kafka_rig import cpu_seconds, fill, megabytes, start, warm
from tests.bus.rig import Process, eventually

RECORDS = 1_200_000
REPEATS = 3  # the median counts, on both sides
ALL = "assign,update,score"
BY_ROLE = "1 worker a role"
LAYOUTS = {
    "1 worker": [ALL],
    "2 workers": [ALL, ALL],
    BY_ROLE: ALL.split(","),
}


def stock_rate(cluster):
    log = cluster.folder / "stock.log"
    with Process("tests.benchmarks.stock_agent", ["worker"], cluster.environment, log) as agent:
        assert agent.wait(300) == 0, agent.said
    return float(agent.said.split()[-1])


def backlog_rate(rig, topic, layout, count):
    """From the first record read until the last alert is out. Starting Python is left out."""
    with rig.cluster("--input-topic", topic) as cluster:
        workers = start(cluster, layout)
        eventually(lambda: cluster.count("read"))
        began, first, servers = time.perf_counter(), cluster.count("read"), rig.server_seconds()
        spent = sum(cpu_seconds(worker.pid) for worker in workers)
        eventually(lambda: time.sleep(0.05) or cluster.count("scored") == count, 900)
        found = cluster.drained()
        seconds, count = time.perf_counter() - began, count - first
        costs = {"workers": sum(cpu_seconds(worker.pid) for worker in workers) - spent}
        costs |= {name: now - servers[name] for name, now in rig.server_seconds().items()}
        most = max(megabytes(worker.pid, "VmHWM") for worker in workers)
        notes = ", ".join(f"{name} {cost / count * 1e6:.1f}" for name, cost in costs.items())
        notes += (
            f" µs; {most:.0f} MB; {found['alerts']} alerts, version {found['model']['version']}"
        )
    return count / seconds, notes


def delays(rig, frame, layout, rate):
    """For each alert, from when its earliest sample was due until a consumer has its opening."""
    done, arrivals = threading.Event(), []

    def listen():
        with kafka_client(cluster.settings, KafkaConsumer) as consumer:
            name = topic_name(cluster.settings, "alerts")
            consumer.assign([TopicPartition(name, p) for p in consumer.partitions_for_topic(name)])
            consumer.seek_to_beginning()
            while not done.is_set():
                for message in (m for part in consumer.poll(50).values() for m in part):
                    ours = orjson.loads(message.value)["rarepath"]
                    if ours["status"] == "open":
                        arrivals.append((ours["samples"][0]["id"], time.time()))

    with rig.cluster() as cluster, ThreadPoolExecutor() as pool:
        start(cluster, layout)
        warm(cluster, frame[:150_000])
        listening, timed = pool.submit(listen), frame[150_000:]
        try:
            due = timed.select("id", due=fill(cluster, timed, rate))
            cluster.drained()
            time.sleep(1)
        finally:
            done.set()
        listening.result()
    arrived = pl.DataFrame(arrivals, ["id", "arrived"], orient="row").join(due, "id")
    return arrived["arrived"] - arrived["due"]


def main():
    sys.setswitchinterval(0.0005)  # or the consumer of alerts would wait for the producer
    frame = pl.concat(map(kafka_rig.messages, kafka_rig.flows(RECORDS)))
    with kafka_rig.rig() as rig:
        with rig.cluster() as filled:
            fill(filled, frame)
        size = frame["value"].bin.size().mean()
        print(f"{len(frame):,} messages of {size:.0f} bytes")
        rates, topic = {}, topic_name(filled.settings, INPUT)
        for name, layout in LAYOUTS.items():
            # In turns, so that a slow minute slows both sides.
            turns = [
                (stock_rate(filled), backlog_rate(rig, topic, layout, len(frame)))
                for _ in range(REPEATS)
            ]
            stocks, runs = zip(*turns, strict=True)
            stock, (rates[name], notes) = median(stocks), sorted(runs)[REPEATS // 2]
            each = ", ".join(f"{ours / theirs:.1f}" for theirs, (ours, _) in turns)
            ratio = f"{rates[name] / stock:.1f} times stock Faust's {stock:,.0f} ({each})"
            print(f"{name:<16} {rates[name]:>7,.0f} a second, {ratio}; {notes}", flush=True)
            if name == BY_ROLE:
                targets.KAFKA_RATE.record(rates[name] / stock)
        # At half of a layout's own rate, but with a worker a role at half of the best of any.
        for name, top in (rates | {BY_ROLE: max(rates.values())}).items():
            rate = int(top / 2)
            seconds = delays(rig, frame[:900_000], LAYOUTS[name], rate)
            nearly_all = seconds.quantile(0.99, "higher")
            if name == BY_ROLE:
                targets.DELAY.record(nearly_all)
            print(
                f"{name} at {rate:,} a second: {len(seconds)} alerts after a median of "
                f"{seconds.median():.2f} s, 99% within {nearly_all:.2f} s, "
                f"all within {seconds.max():.2f} s"
            )


if __name__ == "__main__":
    main()
