"""The forwarder against a real OpenSearch, whose jars Maven fetches. A long test."""

import copy
import json
import random
import shutil
import subprocess
from contextlib import ExitStack, suppress
from datetime import datetime
from ipaddress import ip_address, ip_network
from pathlib import Path

import orjson
import requests
from kafka import KafkaProducer

from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.topics import topic_name
from pipeline.destinations.index_template import index_template
from pipeline.words import timestamp
from tests.bus.rig import Process, eventually, free_port
from tests.marks import long

pytestmark = long
SOURCES = Path(__file__).with_name("opensearch")
INDEX = "rarepath-alerts"


class OpenSearch:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        shutil.copytree(SOURCES, folder)
        fetch = ["mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
        subprocess.run(fetch, cwd=folder, check=True)

    def start(self):
        java = ["java", "-Xmx384m", "-XX:TieredStopAtLevel=1", "-cp", "jars/*", "Server.java"]
        self.process = subprocess.Popen([*java, self.folder, str(self.port)], cwd=self.folder)

        def ready():
            assert self.process.poll() is None
            with suppress(requests.ConnectionError):
                return self.ask("_cluster/health").get("status") in ("green", "yellow")

        eventually(ready, 180)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ask(self, path, body=None, method="GET"):
        url = f"http://127.0.0.1:{self.port}/{path}"
        return requests.request(method, url, json=body, timeout=60).json()

    def found(self, query=None):
        self.ask(f"{INDEX}/_refresh")
        body = {"size": 10_000, "query": query or {"match_all": {}}}
        hits = self.ask(f"{INDEX}/_search", body).get("hits", {"hits": []})["hits"]
        return sorted((hit["_source"] for hit in hits), key=id_of)


def id_of(alert):
    return alert["rarepath"]["alert_id"]


def latest(alerts):
    return sorted({id_of(alert): alert for alert in alerts}.values(), key=id_of)


def fields(mapping):
    return {name: fields(each) for name, each in mapping.get("properties", {}).items()}


def life(alert, id):
    """Six revisions: it changes its kind, closes, reopens, is forgotten, and gains new fields."""
    steps = [(1, "open"), (2, "update"), (3, "close"), (4, "update"), (1, "open"), (2, "close")]
    began = datetime.fromisoformat(alert["event"]["created"]).timestamp()
    for day, (number, status) in enumerate(steps):
        revised = copy.deepcopy(alert)
        revised["event"]["created"] = timestamp(began + day * 86_400)
        revised["rule"]["name"] = "beacon" if day else "novel"
        revised["rarepath"] |= {"alert_id": id, "revision": number, "status": status}
        if day > 1:
            revised["destination"]["domain"] = f"{id}.example"
            revised["rarepath"]["unforeseen"] = {"share": day / 2 if day % 2 else 1, "ip": "::1"}
        yield revised


def test_each_alert_ends_there_once_at_its_last_revision(services, store, rarepath, tmp_path):
    demo = [json.loads(line) for line in rarepath("demo").stdout.splitlines()]
    lives = [list(life(demo[n % len(demo)], f"{n:016x}")) for n in range(500)]
    days = [list(revisions) for revisions in zip(*lives, strict=True)]
    server, environment = OpenSearch(tmp_path / "server"), services.environment(store.settings)
    logs = (tmp_path / f"{number}.log" for number in range(9))

    with ExitStack() as stack:
        producer = stack.enter_context(kafka_client(store.settings, KafkaProducer, linger_ms=20))

        def publish(alerts):
            topic = topic_name(store.settings, "alerts")
            for alert in alerts:
                producer.send(topic, orjson.dumps(alert), id_of(alert).encode())
            producer.flush()

        def start():
            arguments = ["forward", "--to", f"opensearch+http://127.0.0.1:{server.port}"]
            process = Process("tests.bus.faulty", arguments, environment, next(logs))
            stack.callback(process.kill)
            return process

        def holds(expected):
            assert forwarder.poll() is None, forwarder.said
            return server.found() == latest(expected)

        publish(demo)
        forwarder = start()
        forwarder.says("waits for")
        stack.callback(server.kill)
        server.start()
        eventually(lambda: holds(demo))

        network = ip_network("10.0.1.4/30")
        address = latest(demo)[0]["destination"]["ip"]
        for term, meets in ((address, ip_address(address).__eq__), (network, network.__contains__)):
            expected = [
                a for a in latest(demo) if any(meets(ip_address(i)) for i in a["related"]["ip"])
            ]
            assert 0 < len(expected) < len(latest(demo))
            assert server.found({"term": {"related.ip": str(term)}}) == expected
        domain = next(a["destination"]["domain"] for a in demo if a["rule"]["name"] == "beacon")
        expected = [a for a in latest(demo) if a["destination"].get("domain") == domain]
        assert server.found({"term": {"destination.domain": domain}}) == expected
        typed = f'destination.domain:{domain} AND related.ip:"10.0.1.0/24"'  # as in the guide
        assert server.found({"query_string": {"query": typed}}) == expected
        chains = [alert for alert in latest(demo) if "chain" in alert["rarepath"]]
        assert server.found({"term": {"rarepath.chain.hops.source": "10.0.0.0/8"}}) == chains != []
        assert server.found({"exists": {"field": "_ignored"}}) == []
        # The server has had to guess no field's type.
        mapped = server.ask(f"{INDEX}/_mapping")[INDEX]["mappings"]
        assert fields(mapped) == fields(index_template()["template"]["mappings"])

        publish(days[0] + days[1])
        eventually(lambda: len(server.found()) > len(latest(demo)))
        forwarder.kill()  # in the middle of a backlog
        publish(days[2])
        forwarder = start()
        eventually(lambda: server.found({"exists": {"field": "rarepath.unforeseen"}}))
        server.kill()
        publish(days[3] + days[4])
        forwarder.says("waits for")
        forwarder.kill()
        forwarder = start()
        forwarder.says("waits for")
        repeats = random.Random(1).sample([alert for day in days for alert in day], 500)
        refused = days[0][0] | {"source": "no object"}
        refused["rarepath"] = refused["rarepath"] | {"alert_id": "refused"}
        publish([refused, *days[5], *repeats])
        server.start()
        eventually(lambda: holds(demo + days[5]), 120)
        forwarder.says("refused revision 1 of alert refused: mapper_parsing_exception")

        # A closed index answers with status 400, which must not pass for a refusal.
        server.ask(f"{INDEX}/_close", method="POST")
        last = list(life(demo[0], "f" * 16))[-1:]
        publish(last)
        forwarder.says("index_closed_exception")
        server.ask(f"{INDEX}/_open", method="POST")
        eventually(lambda: holds(demo + days[5] + last))

        one = days[5][7]
        assert server.found({"term": {"destination.domain": one["destination"]["domain"]}}) == [one]
        assert len(server.found({"range": {"rarepath.unforeseen.share": {"gt": 2.25}}})) == 501
        assert len(server.found({"term": {"rarepath.unforeseen.ip": "::/64"}})) == 501
        print(f"{len(latest(demo))} alerts of the demo, in {len(demo)} revisions")
