"""Redis's primary moves to another server."""

import pytest
from redis import Redis, RedisError

from pipeline.bus.operations.namespace import initialise
from pipeline.bus.redis.connection import can_pass, redis_client
from pipeline.bus.redis.store import Progress, Write
from tests.bus.conftest import Toy
from tests.bus.rig import eventually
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
