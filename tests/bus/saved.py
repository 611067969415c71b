"""A saved namespace: its keys in Redis, and the last blocks on each internal topic.

Each release that changes a stored format saves a sample, under the format of its blocks:

    python -m tests.bus.saved tests/bus/samples/N.zip
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import orjson
import polars as pl

from pipeline.bus.topics import INPUT, ROLE_OF, topic_name
from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.simulator import DAY, HOUR, Attack, Office, simulate
from tests.bus.rig import Cluster, Services, eventually, zeek_messages


def save(cluster, file):
    redis, prefix = cluster.store.redis, cluster.store.key("")
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for key in sorted(map(bytes.decode, redis.keys(f"{prefix}*"))):
            kind, name = redis.type(key).decode(), key.removeprefix(prefix)
            if kind == "hash":
                fields = {f.decode(): value.decode() for f, value in redis.hgetall(key).items()}
                values = [orjson.dumps(fields)]
            else:
                values = redis.lrange(key, 0, -1) if kind == "list" else [redis.get(key)]
            for index, value in enumerate(values):
                archive.writestr(f"{kind}/{name}/{index}", value)
        for topic in ROLE_OF.keys() - {INPUT}:
            for index, block in enumerate(cluster.raw(topic)[-2:]):
                archive.writestr(f"block/{topic}/{index}", block)


def restore(cluster, file):
    """Into a namespace with one partition a topic. Its blocks are unread again, and returned."""
    redis, key, blocks = cluster.store.redis, cluster.store.key, []
    with zipfile.ZipFile(file) as archive:
        for path in archive.namelist():
            (kind, name, _), value = path.split("/"), archive.read(path)
            if kind == "block":
                cluster.producer.send(topic_name(cluster.settings, name), value).get()
                blocks.append((name, value))
            elif kind == "hash":
                fields = orjson.loads(value)
                if name == "layout":
                    fields["input_topic"] = topic_name(cluster.settings, INPUT)
                elif "at" in fields:
                    rewound = orjson.loads(fields["at"]) | {"offset": 0, "seen": {}}
                    fields["at"] = orjson.dumps(rewound)
                redis.hset(key(name), mapping=fields)
            else:
                (redis.rpush if kind == "list" else redis.set)(key(name), value)
    return blocks


def main(file):
    office = Office(hosts=4, days=1.5)
    flows = pl.concat(simulate(office, [Attack("scan", DAY + 11.98 * HOUR, duration=600)]))
    split = (flows["ts"] >= office.start + DAY).arg_max()
    with tempfile.TemporaryDirectory() as name:
        folder, services = Path(name), Services(Path(name, "services"))
        save_checkpoint(train(flows[:split], DetectorSettings()), folder / "model.npz")
        try:
            services.up()
            with Cluster(services, folder) as cluster:
                cluster.environment["RAREPATH_INPUT_PARTITIONS"] = "1"
                cluster.call("init", "--model", "model.npz", "--partitions", 1)
                cluster.call("allow", "add", "--port", 123, "--reason", "time")
                first = cluster.models.live().version
                cluster.start("--refresh", 1)
                for part in flows[split:].iter_slices(100):
                    cluster.send(zeek_messages(part))
                    cluster.drained()
                eventually(lambda: cluster.models.live().version > first)
                cluster.stop()
                save(cluster, file)
        finally:
            services.down()


if __name__ == "__main__":
    main(sys.argv[1])
