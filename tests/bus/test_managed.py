"""What a managed service demands: bearer tokens, and no more permissions than the manual lists."""

import re
import secrets
import time
from base64 import b64encode, urlsafe_b64encode
from types import SimpleNamespace

import orjson
import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from pipeline.bus.kafka.tokens import Tokens
from pipeline.bus.operations.namespace import initialise
from pipeline.bus.redis.connection import redis_client
from pipeline.bus.redis.store import Progress, Store, Write
from pipeline.bus.settings import BusSettings
from pipeline.errors import RarepathError
from pipeline.records.simulator import conn_log
from tests.bus.rig import ROOT, Cluster, Services, eventually, zeek_messages
from tests.bus.servers import Servers
from tests.destinations.listeners import web_server, with_tls
from tests.marks import long

LIFE = 15  # seconds, of the issuer's tokens


def token(user, seconds=3600):
    """Unsigned, which is what Kafka's own validator takes."""
    parts = ({"alg": "none"}, {"sub": user, "exp": time.time() + seconds})
    return "".join(urlsafe_b64encode(orjson.dumps(p)).decode().rstrip("=") + "." for p in parts)


def documented():
    """For each verb of the manual's table: Kafka's operations by resource, and Redis's rules."""
    page = (ROOT / "docs/operations.md").read_text().partition("### Permissions")[2]
    rows = [
        row.split("|")[1:-1] for row in page.partition("\n#")[0].splitlines() if row[:3] == "| `"
    ]
    return {
        verb: SimpleNamespace(
            kafka={"TOPIC": re.findall(r"\w{4,}", topics), "GROUP": re.findall(r"\w{4,}", groups)},
            redis="".join(re.findall("`(.*?)`", redis)).split(),
        )
        for verbs, topics, groups, redis in rows
        for verb in re.findall("`(.*?)`", verbs)
    }


def as_user(redis, settings, *rules):
    """The URL of a new user of Redis, who has the namespace's keys."""
    user = secrets.token_hex(4)
    redis.execute_command("ACL SETUSER", user, "on", ">word", f"~{settings.namespace}:*", *rules)
    return settings.redis.get_secret_value().replace("//", f"//{user}:word@")


def test_init_without_info_warns_and_goes_on(services, admin, redis, settings, caplog):
    url = as_user(redis, settings, *documented()["init"].redis, "-info")
    own = services.settings(namespace=settings.namespace, redis=url, partitions=1)
    with redis_client(own) as limited:
        initialise(admin, limited, own)
    assert "does not answer INFO" in caplog.text


@pytest.mark.parametrize("command", ["rpush", "hdel"])
def test_a_commit_that_lacks_a_permission_says_so_and_writes_nothing(services, store, command):
    url = as_user(store.redis, store.settings, "+@all", f"-{command}")
    own = services.settings(namespace=store.settings.namespace, redis=url)
    writes = [Write("HINCRBY", "counters", {"read": "1"}), Write("RPUSH", "state:states:0", b"")]
    refusal = pytest.raises(RarepathError, match=f"lacks a permission in Redis.*{command.upper()}")
    with refusal, redis_client(own) as redis:
        limited = Store(redis, own)
        limited.commit([(limited.claim("states", 0)[0], Progress(1))], writes)
    assert (store.counters(), store.progress("states", 0).offset) == ({}, 0)


def test_a_token_is_asked_for_as_oauth_says_and_used_for_half_its_life():
    with web_server() as issuer:
        tokens = Tokens(
            BusSettings(
                kafka_mechanism="OAUTHBEARER",
                kafka_token_url=f"http://{issuer.address}/token",
                kafka_username="id",
                kafka_password="se:cret",
            )
        )
        issuer.answer = lambda _: (401, {"error": "se:cret is wrong"})
        with pytest.raises(RarepathError, match=r"no token: it answered 401$"):
            tokens.token()
        lives = iter([0, 3600])
        issuer.answer = lambda _: (
            200,
            {"access_token": len(issuer.got), "expires_in": next(lives)},
        )
        first, second, third = (tokens.token() for _ in range(3))
    assert first != second == third
    assert issuer.got[0].headers["Authorization"] == f"Basic {b64encode(b'id:se%3Acret').decode()}"


def test_clients_share_one_token_from_an_issuer_under_kafka_ca(tmp_path):
    with web_server() as issuer:
        authority = with_tls(issuer, tmp_path)
        issuer.answer = lambda _: (200, {"access_token": "granted", "expires_in": 3600})
        given = {
            "kafka_mechanism": "OAUTHBEARER",
            "kafka_token_url": f"https://{issuer.address}/token",
            "kafka_username": "id",
            "kafka_password": "secret",
        }
        with pytest.raises(RarepathError, match="add that to kafka_ca"):
            Tokens(BusSettings(**given)).token()
        for _ in range(3):  # as for each scrape of /metrics
            assert Tokens(BusSettings(**given, kafka_ca=authority)).token() == "granted"
    assert len(issuer.got) == 1


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A broker that takes only tokens, over TLS, and grants nothing unasked. Redis has TLS too."""
    folder = tmp_path_factory.mktemp("guarded")
    services = Services(folder)
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    with Servers(folder) as servers:
        servers.callback(services.down)
        services.up("redis", "--secure")
        [broker] = servers.brokers(
            1,
            "ssl.keystore.type=PEM",
            f"ssl.keystore.location={folder}/keystore.pem",
            "ssl.truststore.type=PEM",
            f"ssl.truststore.location={folder}/certificate.pem",
            "sasl.enabled.mechanisms=OAUTHBEARER",
            "sasl.mechanism.inter.broker.protocol=OAUTHBEARER",
            f"listener.name.broker.oauthbearer.sasl.jaas.config={module} required "
            'unsecuredLoginStringClaim_sub="admin";',
            "connections.max.reauth.ms=3600000",  # so a connection ends with its token
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users=User:admin;User:ANONYMOUS",
            protocol="SASL_SSL",
        )
        (folder / "admin").write_text(token("admin"))
        yield services.changed(
            kafka=broker.address,
            kafka_mechanism="OAUTHBEARER",
            kafka_token_file=folder / "admin",
            kafka_username=None,
            kafka_password=None,
        )


def become(cluster, verb, without=None):
    """Let the cluster's next commands run as a new user, with what the manual gives this verb."""
    user, settings, needs = secrets.token_hex(4), cluster.settings, documented()[verb]
    grants = [
        ACL(
            f"User:{user}",
            "*",
            ACLOperation[re.sub("(?<=.)(?=[A-Z])", "_", operation).upper()],
            ACLPermissionType.ALLOW,
            ResourcePattern(
                ResourceType[kind], settings.namespace, ACLResourcePatternType.PREFIXED
            ),
        )
        for kind, operations in needs.kafka.items()
        for operation in operations
        if (kind, operation) != without
    ]
    if grants:
        assert not cluster.admin.create_acls(grants)["failed"]
    (cluster.folder / user).write_text(token(user) + "\n")
    with redis_client(settings) as redis:
        url = as_user(redis, settings, *needs.redis)
    cluster.environment.pop("RAREPATH_REDIS_PASSWORD", None)
    cluster.environment |= {"RAREPATH_KAFKA_TOKEN_FILE": user, "RAREPATH_REDIS": url}
    return user


@long
def test_each_verb_works_with_its_permissions_and_outlasts_its_tokens(
    guarded, office, model_file, tmp_path
):
    with Cluster(guarded, tmp_path) as cluster, web_server() as issuer, web_server() as webhook:

        def call(verb, *arguments):
            become(cluster, verb)
            return cluster.call(verb, *arguments)

        def start(verb, *arguments):
            user, kept = become(cluster, verb), dict(cluster.environment)
            del cluster.environment["RAREPATH_KAFKA_TOKEN_FILE"]
            cluster.environment |= {
                "RAREPATH_KAFKA_TOKEN_URL": f"http://{issuer.address}/{user}",
                "RAREPATH_KAFKA_USERNAME": user,
                "RAREPATH_KAFKA_PASSWORD": "hunter2",
            }
            worker = cluster.start(*arguments, verb=verb, session=None)
            cluster.environment = kept
            return worker

        def grant(request):
            return 200, {"access_token": token(request.path[1:], LIFE), "expires_in": LIFE}

        issuer.answer = grant
        assert "WARNING" not in call("init", "--model", model_file, "--partitions", 1).stderr
        worker, forwarder = start("run"), start("forward", "--to", f"json://{webhook.address}/")
        worker.says("score is running", 120)
        time.sleep(LIFE + 1)
        scan = office.attacked.filter(label="scan")
        (tmp_path / "conn.log").write_text("".join(conn_log([scan])))
        call("produce", "conn.log")
        assert cluster.drained()["scored"] == len(scan)
        eventually(lambda: webhook.got)
        alert = orjson.loads(call("alerts", "--no-follow").stdout.splitlines()[0])
        call("feedback", alert["rarepath"]["alert_id"], "--benign")
        call("allow", "add", "--port", 123, "--reason", "time")
        call("model", "load", model_file)
        assert "detecting" in call("status").stdout
        cluster.stop()
        assert not re.search("hunter2|Traceback|DescribeConfigs", worker.said + forwarder.said)


@long
def test_a_missing_permission_is_called_that(guarded, office, model_file, tmp_path):
    lacks = "lacks a permission in Kafka: "
    with Cluster(guarded, tmp_path) as cluster:
        become(cluster, "init", without=("TOPIC", "Create"))
        assert f"{lacks}Create on" in cluster.call("init", check=False).stderr
        become(cluster, "init", without=("GROUP", "Describe"))
        assert f"{lacks}Describe on the group" in cluster.call("init", check=False).stderr
        become(cluster, "init")
        cluster.call("init", "--model", model_file, "--partitions", 1)
        become(cluster, "status", without=("TOPIC", "Describe"))
        for verb in ("status", "alerts"):
            assert f"{lacks}Describe on the topic" in cluster.call(verb, check=False).stderr
        cluster.send(zeek_messages(office.clean[:10]))
        for kind, operation in (("GROUP", "Read"), ("TOPIC", "Read"), ("TOPIC", "Write")):
            become(cluster, "run", without=(kind, operation))
            worker = cluster.start("--role", "assign")
            worker.fails_with(f"{lacks}{operation} on the {kind.lower()}")
        with web_server() as webhook:
            become(cluster, "forward", without=("GROUP", "Read"))
            cluster.start("--to", f"json://{webhook.address}/", verb="forward").fails_with(lacks)
