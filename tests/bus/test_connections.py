import logging
import socket

import pytest

from pipeline.bus.kafka import connections
from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.redis.connection import redis_client
from pipeline.bus.settings import BusSettings
from pipeline.errors import RarepathError

SECRET = "hunter2"


@pytest.fixture(autouse=True)
def impatient(monkeypatch, caplog):
    monkeypatch.setattr(connections, "CONNECT_SECONDS", 1)
    caplog.set_level(logging.DEBUG)


def refusal(client, settings):
    with pytest.raises(RarepathError, match="cannot reach") as caught, client(settings):
        pass
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("client", [kafka_client, redis_client])
def test_an_unreachable_server_gives_one_line(client):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        said = refusal(client, BusSettings(kafka=address, redis=f"redis://:{SECRET}@{address}"))
    assert address in said
    assert SECRET not in said


def test_scram_works_too(secure_services, monkeypatch):
    monkeypatch.setattr(connections, "CONNECT_SECONDS", 10)
    with kafka_client(secure_services.settings(kafka_mechanism="SCRAM-SHA-512")) as admin:
        assert admin.describe_cluster()["brokers"]


@pytest.mark.parametrize(
    ("client", "change"),
    [
        (kafka_client, {"kafka_password": SECRET}),
        (kafka_client, {"kafka_ca": None}),
        (kafka_client, {"kafka_certificate": None}),
        (redis_client, {"redis_password": SECRET}),
        (redis_client, {"redis_ca": None}),
        (redis_client, {"redis_certificate": None}),
    ],
)
def test_a_wrong_password_or_an_unknown_or_missing_certificate_is_refused(
    secure_services, caplog, client, change
):
    said = refusal(client, secure_services.settings(**change)) + caplog.text
    assert SECRET not in said
    assert secure_services.variables["RAREPATH_KAFKA_PASSWORD"] not in said
