"""Redis's primary moves to another server."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from redis import Redis, RedisError

from pipeline.bus.operations.namespace import initialise
from pipeline.bus.redis import store as stores
from pipeline.bus.redis.connection import can_pass, redis_client
from pipeline.bus.redis.store import NamespaceLayout, Progress, Store, Write
from pipeline.bus.settings import BusSettings
from tests.bus.conftest import Toy
from tests.bus.rig import ROOT, eventually
from tests.bus.servers import Servers
from tests.marks import long


def is_in_step(replica):
    return Redis(port=replica.port, password="secret").info()["master_link_status"] == "up"


def pair(servers, first=(), second=()):
    login = ("requirepass secret", "masterauth secret")
    primary = servers.redis(*login, *first)
    replica = servers.redis(*login, *second, f"replicaof 127.0.0.1 {primary.port}")
    eventually(lambda: is_in_step(replica))
    return primary, replica


def test_a_connection_to_a_primary_that_was_demoted_is_given_up(services, admin, tmp_path_factory):
    """A link to a socket stands for the name that a managed service points at its primary."""
    folder = tmp_path_factory.mktemp("r")
    with Servers(folder) as servers:
        old, new = pair(servers, [f"unixsocket {folder}/old"], [f"unixsocket {folder}/new"])
        (address := folder / "primary").symlink_to("old")
        settings = services.settings(
            redis=f"unix://{address}", redis_password="secret", redis_replicas=1, partitions=1
        )
        with redis_client(settings) as redis:
            store = initialise(admin, redis, settings)
            move = [(store.claim("states", 0)[0], Progress(1))]
            add = [Write("HINCRBY", "counters", {"read": "1"})]
            store.commit(move, add)

            Redis(port=new.port, password="secret").replicaof("NO", "ONE")
            Redis(port=old.port, password="secret").replicaof("127.0.0.1", new.port)
            address.unlink()
            address.symlink_to("new")
            eventually(lambda: is_in_step(old))
            with pytest.raises(RedisError, match="replica") as caught:
                store.commit(move, add)
            assert can_pass(caught.value)
            store.commit(move, add)
            assert store.counters() == {"read": 2}


@pytest.fixture(params=[None, pytest.param("6.2", marks=long), pytest.param("7.4", marks=long)])
def redis_version(request, monkeypatch):
    """The installed Redis, and others from conda-forge. WAIT differs between them."""
    if request.param:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = cache / f"rarepath/redis-{request.param}"
        if not folder.exists():
            create = ["micromamba", "create", "-q", "-y", "-p", folder, "-c", "conda-forge"]
            subprocess.run([*create, f"redis-server={request.param}"], check=True)
        monkeypatch.setenv("PATH", f"{folder}/bin", prepend=os.pathsep)


def test_nothing_counts_as_confirmed_while_the_replica_lacks_it(
    redis_version, tmp_path, monkeypatch
):
    manual = (ROOT / "docs/operations.md").read_text()
    (permissions,) = re.findall(r"^\| `run` \|.*`(\+@connection.*)`", manual, re.M)
    with Servers(tmp_path) as servers:
        primary, replica = pair(servers, [f"user worker on >secret ~rarepath:* {permissions}"])
        settings = BusSettings(redis=f"redis://worker:secret@{primary.address}", redis_replicas=1)
        with redis_client(settings) as redis, Redis(port=primary.port, password="secret") as owner:
            store = Store(redis, settings, NamespaceLayout(1, "input", {"states": 2}))
            store.begin_epoch({})
            eventually(lambda: owner.wait(1, 100))
            move = [(store.claim("states", 0)[0], Progress(1))]
            add = [Write("HINCRBY", "counters", {"read": "1"})]
            with monkeypatch.context() as hurried:
                hurried.setattr(stores, "REPLICA_MILLISECONDS", 50)
                replica.process.send_signal(signal.SIGSTOP)
                for _ in range(2):
                    redis.connection_pool.disconnect()
                    before = owner.info()["master_repl_offset"]
                    with pytest.raises(RedisError, match="0 of 1 replicas"):
                        store.commit(move, add)
                    assert owner.info()["master_repl_offset"] > before
                with pytest.raises(RedisError, match="0 of 1 replicas"):
                    store.claim("states", 1)
            replica.process.send_signal(signal.SIGCONT)
            store.commit(move, add)
            assert store.counters() == {"read": 1}


@long
def test_counts_are_exact_through_a_sentinel_failover(services, admin, tmp_path):
    with Servers(tmp_path) as servers:
        primary, replica = pair(servers)
        sentinel = servers.redis(
            "requirepass other",
            f"sentinel monitor Main 127.0.0.1 {primary.port} 1",
            "sentinel auth-pass Main secret",
            "sentinel down-after-milliseconds Main 3000",
            sentinel=True,
        )
        eventually(lambda: "+slave" in sentinel.said)
        own = services.changed(
            redis="redis://:secret@Main/0",
            redis_sentinels=sentinel.address,
            redis_sentinel_password="other",
            redis_replicas=1,
            allow_plaintext_credentials=True,
        )
        settings = own.settings(input_partitions=4, partitions=3)
        with redis_client(settings) as redis:
            with Toy(own, initialise(admin, redis, settings), tmp_path) as toy:
                worker = toy.start("assign,update", session=8)
                with toy.streaming():
                    eventually(toy.counted)
                    primary.kill()
                    eventually(lambda: "+switch-master" in sentinel.said)
                    worker.says("waits for Redis")
                    primary.start().wait()
                    worker.says("is back", 120)
                toy.assert_exact()
            assert redis.info()["tcp_port"] == replica.port
