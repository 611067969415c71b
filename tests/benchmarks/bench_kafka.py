"""From Kafka to alerts: the rate beside two consumers that only decode, and the delay."""

import subprocess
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
from tests.bus.rig import ROOT, Process, eventually

FLOWS = 450_000  # and about three quarters as many records of names
WARMING, DELAYED = 90_000, 20  # the messages before delay is measured, and the seconds that it is
QUIX = ROOT / ".venv/quix/bin/python"  # it needs other versions of our libraries; see the Makefile
MARKERS = [f"203.0.113.{number}" for number in range(1, 251)]  # each gives an alert to time
# Days of traffic pass here in seconds, so `assign` would wait for the learner as in a backlog.
AS_IF_LIVE = ("--set", "agents.pacing.LEARNER_SECONDS=0")
ALL = "assign,update,score"
BY_ROLE, ALONE = "1 worker a role", "1 worker"
LAYOUTS = {BY_ROLE: ALL.split(","), ALONE: [ALL]}


def stock_rate(cluster):
    log = cluster.folder / "stock.log"
    with Process("tests.benchmarks.stock_agent", ["worker"], cluster.environment, log) as agent:
        assert agent.wait(300) == 0, agent.said
    return float(agent.said.split()[-1])


def quix_rate(cluster):
    command = [QUIX, ROOT / "tests/benchmarks/quix_application.py"]
    options = {"env": cluster.environment, "cwd": cluster.folder, "timeout": 300}
    return float(subprocess.check_output(command, **options).split()[-1])


def backlog_rate(rig, topic, layout, frame):
    """From the first record read until the last alert is out. Starting Python is left out."""
    with rig.cluster("--input-topic", topic) as cluster:
        workers = start(cluster, layout)
        eventually(lambda: cluster.count("read"))
        began, servers = time.perf_counter(), rig.server_seconds()
        count = len(frame) - cluster.count("read") - cluster.count("names")
        spent = [cpu_seconds(worker.pid) for worker in workers]
        eventually(lambda: time.sleep(0.05) or cluster.count("scored") == FLOWS, 900)
        found = cluster.drained()
        seconds = time.perf_counter() - began
        costs = {r: cpu_seconds(w.pid) - t for r, w, t in zip(layout, workers, spent, strict=True)}
        costs |= {name: now - servers[name] for name, now in rig.server_seconds().items()}
        peaks = ", ".join(f"{megabytes(worker.pid, 'VmHWM'):.0f}" for worker in workers)
        notes = ", ".join(f"{name} {cost / count * 1e6:.1f}" for name, cost in costs.items())
        notes += f" µs; {peaks} MB; {found['alerts']} alerts, version {found['model']['version']}"
    return count / seconds, notes


def with_markers(frame):
    """Send evenly spaced connections to addresses of their own, which `indicators` can list."""
    rows = frame.with_row_index("row")
    sent = rows.filter(pl.col("id").is_not_null(), pl.col("key").bin.ends_with(b" out"))
    values, ids = frame["value"].to_list(), [None] * len(frame)
    chosen = sent["row"].gather_every(len(sent) // len(MARKERS))
    for row, address in zip(chosen, MARKERS, strict=False):
        ids[row] = f"to {address}"
        changed = {"uid": ids[row], "id.resp_h": address, "local_resp": False}
        values[row] = orjson.dumps(orjson.loads(values[row]) | changed)
    return frame.with_columns(value=pl.Series(values), id=pl.Series(ids))


def delays(rig, frame, layout, rate):
    """For each marker, from when its record was due until a consumer has the opening of its alert.

    One record with a listed address opens an alert. Other kinds add up over many records, and
    their alerts do not say which one was decisive.
    """
    done, arrivals = threading.Event(), []

    def listen():
        with kafka_client(cluster.settings, KafkaConsumer) as consumer:
            name = topic_name(cluster.settings, "alerts")
            consumer.assign([TopicPartition(name, p) for p in consumer.partitions_for_topic(name)])
            consumer.seek_to_beginning()
            while not done.is_set():
                for message in (m for part in consumer.poll(50).values() for m in part):
                    alert = orjson.loads(message.value)
                    ours = alert["rarepath"]
                    if ours["status"] == "open" and alert["rule"]["name"] == "indicator":
                        arrivals.append((ours["samples"][0]["id"], time.time()))

    with rig.cluster() as cluster, ThreadPoolExecutor() as pool:
        (cluster.folder / "markers.txt").write_text("\n".join(MARKERS))
        cluster.call("indicators", "add", "markers.txt")
        start(cluster, layout, *AS_IF_LIVE)
        warm(cluster, frame[:WARMING])
        listening, timed = pool.submit(listen), with_markers(frame[WARMING:][: DELAYED * rate])
        try:
            due = timed.select("id", due=fill(cluster, timed, rate))
            cluster.drained()
            time.sleep(1)
        finally:
            done.set()
        listening.result()
    arrived = pl.DataFrame(arrivals, ["id", "arrived"], orient="row").join(due, "id")
    assert len(arrived) >= len(MARKERS) / 2, "too few alerts for a 99th percentile"
    return arrived["arrived"] - arrived["due"]


def main():
    sys.setswitchinterval(0.0005)  # or the consumer of alerts would wait for the producer
    frame = pl.concat(map(kafka_rig.named_messages, kafka_rig.flows(FLOWS)))
    with kafka_rig.rig(names=True) as rig:
        with rig.cluster() as filled:
            fill(filled, frame)
        print(f"{len(frame):,} messages of {frame['value'].bin.size().mean():.0f} bytes")
        turns, topic = [], topic_name(filled.settings, INPUT)
        for _ in range(targets.TURNS):  # in turns, so that a slow minute slows every side
            turns.append({"Faust": stock_rate(filled), "Quix": quix_rate(filled)})
            print(", ".join(f"{name} {rate:,.0f} a second" for name, rate in turns[-1].items()))
            for name, layout in LAYOUTS.items():
                turns[-1][name], notes = backlog_rate(rig, topic, layout, frame)
                print(f"{name:<16} {turns[-1][name]:>7,.0f} a second; {notes}", flush=True)
        rates = {name: median(turn[name] for turn in turns) for name in turns[0]}
        for target, ours, theirs in (
            (targets.KAFKA_RATE, rates[BY_ROLE], rates["Faust"]),
            (targets.KAFKA_QUIX, rates[BY_ROLE], rates["Quix"]),
            (targets.ONE_WORKER, rates[ALONE], rates["Faust"]),
        ):
            target.record(ours / theirs, f"{ours:,.0f} against {theirs:,.0f} messages a second")
        rate = int(max(rates[name] for name in LAYOUTS) / 2)
        seconds = delays(rig, frame, LAYOUTS[BY_ROLE], rate)
        notes = f"{len(seconds)} alerts at {rate:,} a second, median {seconds.median():.2f} s"
        targets.DELAY.record(late := seconds.quantile(0.99, "higher"), notes)
        print(f"{notes}, 99% within {late:.2f} s, all within {seconds.max():.2f} s")


if __name__ == "__main__":
    main()
