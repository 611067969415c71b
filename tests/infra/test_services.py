"""The script, with Redis alone: the tests of the bus start and restart Kafka with it."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from redis import ConnectionError, Redis

SCRIPT = Path(__file__).parents[2] / "infra" / "services"


@pytest.fixture
def services(tmp_path):
    def call(*arguments):
        environment = os.environ | {"RAREPATH_SERVICES": str(tmp_path / "a folder")}
        return subprocess.check_output([SCRIPT, *arguments], env=environment, text=True)

    yield call
    call("down")


def test_up_and_down_may_be_repeated_and_keep_port_and_data(services):
    assert services("down") == ""
    printed = services("up", "redis")
    url = re.fullmatch(r"export RAREPATH_REDIS=(redis://127\.0\.0\.1:\d+/0)\n", printed)[1]
    redis = Redis.from_url(url, retry=None)
    redis.set("kept", 1)
    process = redis.info()["process_id"]
    assert services("up", "redis") == printed
    assert redis.info()["process_id"] == process
    assert services("down") == services("down") == ""
    with pytest.raises(ConnectionError):
        redis.ping()
    assert services("up", "redis") == printed
    assert redis.get("kept") == b"1"


def test_down_spares_a_process_that_reused_the_id(services, tmp_path):
    services("up", "redis")
    services("down")
    state = tmp_path / "a folder" / "services.json"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        pids = {"pids": {"redis": bystander.pid}}
        state.write_text(json.dumps(json.loads(state.read_text()) | pids))
        services("down")
        assert bystander.poll() is None
