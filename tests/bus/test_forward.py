"""`rarepath forward` on real Kafka and Redis, with a webhook and a syslog listener on loopback."""

import re
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import orjson
import pytest
import requests
from kafka import KafkaProducer, TopicPartition

from pipeline.bus.forwarding.service import forward
from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.topics import topic_name
from pipeline.destinations import delivery
from pipeline.destinations.routes import routes
from pipeline.destinations.settings import ForwardSettings
from pipeline.errors import RarepathError
from tests.bus.rig import ROOT, Process, eventually, free_port
from tests.destinations.listeners import guide_commands, posted, revision, syslog_server, web_server

SECRET = "s3cretT0ken"


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setattr(delivery, "LONGEST_WAIT", 0.1)
    with web_server() as server:
        yield server


def publish(settings, *alerts):
    """On one partition, in order."""
    with kafka_client(settings, KafkaProducer) as producer:
        for alert in alerts:
            value = alert if isinstance(alert, bytes) else orjson.dumps(alert)
            producer.send(topic_name(settings, "alerts"), value, partition=0)
        producer.flush()


def committed(admin, settings, name):
    group, place = f"{settings.namespace}.forward.{name}", _place(settings)
    return admin.list_group_offsets({group: [place]})[group][place].offset


def _place(settings):
    return TopicPartition(topic_name(settings, "alerts"), 0)


@contextmanager
def forwarding(settings, *urls, old=True):
    """Yields a function that asks its endpoints."""
    settings, stopping = (
        settings.model_copy(update={"metrics_port": free_port()}),
        threading.Event(),
    )

    def ask(path):
        assert not running.done(), running.result()
        try:
            return requests.get(f"http://127.0.0.1:{settings.metrics_port}/{path}", timeout=5).text
        except requests.ConnectionError:
            return ""

    with ThreadPoolExecutor() as pool:
        running = pool.submit(forward, settings, routes(ForwardSettings(to=urls)), old, stopping)
        try:
            yield ask
        finally:
            stopping.set()
        running.result()


def test_a_webhook_and_syslog_get_each_opening(services, store, webhook, tmp_path):
    ids = [f"{number:016x}" for number in range(25)]
    lives = [(revision(id), revision(id, 2, "update"), revision(id, 3, "close")) for id in ids]
    publish(store.settings, *(alert for life in lives[:20] for alert in life), b"no alert")
    with syslog_server() as syslog:
        urls = ["--to", f"json://{webhook.address}/{SECRET}", f"rsyslog://{syslog.address}"]
        environment = services.environment(store.settings)
        process = Process("tests.bus.faulty", ["forward", *urls], environment, tmp_path / "log")
        try:
            process.says("offset 60 holds no alert")
            publish(store.settings, *(alert for life in lives[19:] for alert in life))
            eventually(lambda: len(webhook.got) >= 25 <= len(syslog.got))
        finally:
            process.terminate()
        assert process.wait(30) == 0, process.said
    assert posted(webhook) == [(id, 1) for id in ids]
    assert [re.search(r"Alert (\w+)", line)[1] for line in syslog.got] == ids
    assert SECRET not in process.said


def test_the_guide_s_command(services, store, webhook, tmp_path):
    publish(store.settings, revision("a"), revision("b", level="high"))
    with web_server() as index:
        index.answer = lambda request: (
            200,
            {"items": [{"index": {}}] * (len(lines(request)) // 2)},
        )
        export, command = guide_commands(search=index, hooks=webhook)[0].splitlines()
        name, _, urls = shlex.split(export)[1].partition("=")
        environment = services.environment(store.settings) | {name: urls}
        process = Process("tests.bus.faulty", command.split()[1:], environment, tmp_path / "log")
        try:
            eventually(lambda: webhook.got and sum(len(lines(each)) for each in index.got) == 4)
        finally:
            process.kill()
    assert posted(webhook) == [("b", 1)]


def lines(request):
    return request.body.splitlines()


def test_only_what_was_delivered_is_committed(admin, store, webhook):
    settings, away = store.settings, {"/chat"}
    webhook.answer = lambda request: (503 if request.path in away else 200, {})
    chat, other = (f"{name}=json://{webhook.address}/{name}" for name in ("chat", "other"))
    publish(settings, revision("a"), revision("b"))
    with forwarding(settings, chat, other) as ask:
        eventually(lambda: 'lag{destination="chat"} 2.0' in ask("metrics"))
        assert ask("healthz") == "the forwarder waits for chat (JSON): HTTP 503\n"
        eventually(lambda: committed(admin, settings, "other") == 2)
        served = set(re.findall(r"^rarepath_forward\w+", ask("metrics"), re.M))
    assert committed(admin, settings, "chat") == 0
    used = (ROOT / "infra" / name for name in ("grafana-dashboard.json", "prometheus-rules.yml"))
    assert all(set(re.findall(r"rarepath_forward\w+", f.read_text())) <= served for f in used)

    webhook.got.clear()
    publish(settings, revision("a", 2, "update"), revision("b", 2, "update", "high"))
    with forwarding(settings, chat, other) as ask:
        eventually(lambda: webhook.got and "HTTP 503" in ask("healthz"))
        away.clear()
        eventually(lambda: committed(admin, settings, "chat") == 4)
        eventually(lambda: ask("readyz") == "ok\n")
        assert 'delivered_total{destination="chat"} 3.0' in ask("metrics")
    # The other had both openings before the restart, and gets the rise alone.
    assert posted(webhook) == [("b", 2), ("a", 1), ("b", 1), ("b", 2)]


def test_new_skips_only_at_the_first_start_and_a_loss_is_reported(admin, store, webhook, caplog):
    settings, url = store.settings, f"chat=json://{webhook.address}"
    publish(settings, revision("before"))
    with forwarding(settings, url, old=False) as ask:
        eventually(lambda: ask("readyz") == "ok\n")
    publish(settings, revision("removed"), revision("meanwhile"))
    admin.delete_records({_place(settings): 2})
    with forwarding(settings, url, old=False) as ask:
        eventually(lambda: webhook.got)
        assert 'lost_total{destination="chat"} 1.0' in ask("metrics")
    assert posted(webhook) == [("meanwhile", 1)]
    assert "retention removed offsets 1 to 1 of partition 0" in caplog.text


def test_without_init_it_says_so(settings, webhook):
    to = routes(ForwardSettings(to=[f"json://{webhook.address}"]))
    with pytest.raises(RarepathError, match="rarepath init"):
        forward(settings, to, True, threading.Event())


def test_two_forwarders_wait_out_each_server(whole, services, store, webhook):
    if not whole:
        pytest.skip("a long test")
    settings, url = store.settings, f"chat=json://{webhook.address}"
    with forwarding(settings, url) as one, forwarding(settings, url) as two:
        eventually(lambda: one("readyz") == two("readyz") == "ok\n")
        services.down("redis")
        publish(settings, revision("a"))
        eventually(lambda: "waits for Redis" in one("healthz") + two("healthz"))
        services.up()
        eventually(lambda: webhook.got)
        services.down("kafka")
        eventually(lambda: all("waits for Kafka" in ask("healthz") for ask in (one, two)))
        services.up()
        publish(settings, revision("a", 2, "update"), revision("b"))
        eventually(lambda: one("healthz") == two("healthz") == "ok\n" and len(webhook.got) > 1)
        with kafka_client(settings) as admin:  # one from before the outage may still be backing off
            eventually(lambda: committed(admin, settings, "chat") == 3)
    assert posted(webhook) == [("a", 1), ("b", 1)]
