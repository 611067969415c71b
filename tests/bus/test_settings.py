import pytest

from pipeline.bus.kafka.connections import kafka_options
from pipeline.bus.settings import BusSettings
from pipeline.errors import RarepathError

SECRET = "hunter2"
LOGIN = {"kafka_username": "sensor", "kafka_password": SECRET}
OAUTH = {"kafka_mechanism": "OAUTHBEARER"}


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (LOGIN | {"kafka_tls": False}, "plain text"),
        ({"kafka_password": SECRET}, "both"),
        ({"kafka": f"sensor:{SECRET}@broker.invalid:9092"}, "host:port"),
        ({"kafka": "broker.invalid"}, "host:port"),
        ({"redis": f"redis://:{SECRET}@cache.invalid"}, "plain text"),
        ({"redis": f"redis://cache.invalid?password={SECRET}"}, "plain text"),
        ({"redis": "redis://cache.invalid", "redis_password": SECRET}, "plain text"),
        ({"redis": f"rediss://user:{SECRET}/1@cache.invalid"}, "escape"),
        ({"redis": f"rediss://{SECRET}#@cache.invalid"}, "escape"),
        ({"redis": "cache.invalid:6379"}, "redis://"),
        ({"redis_ca": __file__}, "rediss://"),
        ({"kafka_mechanism": "OAUTHBEARER"}, "one of kafka_token_file"),
        ({"kafka_token_file": __file__}, "OAUTHBEARER"),
        (OAUTH | {"kafka_token_file": __file__, "kafka_tls": False}, "plain text"),
        (OAUTH | LOGIN | {"kafka_token_url": "http://issuer.invalid"}, "plain text"),
        (OAUTH | {"kafka_token_url": "https://issuer.invalid"}, "client's id"),
        ({"redis_sentinels": "sentinel.invalid"}, "host:port"),
        ({"redis_sentinels": "sentinel.invalid:26379", "redis_password": SECRET}, "plain text"),
        ({"namespace": "a:b"}, "namespace"),
    ],
)
def test_unsafe_or_wrong_settings_are_refused_without_their_secrets(given, complaint):
    with pytest.raises(RarepathError, match=complaint) as caught:
        BusSettings.load(**given)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("given", "protocol"),
    [
        ({}, "PLAINTEXT"),
        ({"kafka_tls": True}, "SSL"),
        (LOGIN, "SASL_SSL"),
        (LOGIN | {"kafka_tls": False, "allow_plaintext_credentials": True}, "SASL_PLAINTEXT"),
    ],
)
def test_a_password_turns_tls_on(given, protocol):
    assert kafka_options(BusSettings(**given))["security_protocol"] == protocol


def test_settings_show_no_secret():
    settings = BusSettings(**LOGIN, redis=f"rediss://user:{SECRET}@cache.invalid:7000/2")
    assert settings.redis_address == "cache.invalid:7000"
    assert SECRET not in repr(settings) + settings.model_dump_json()
