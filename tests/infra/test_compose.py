"""The compose file as Compose itself reads it. No container is started."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import typer.main

from pipeline.cli.main import app
from pipeline.web.settings import ConsoleSettings

ROOT = Path(__file__).parents[2]
ROLES = ("assign", "update", "score")


@pytest.fixture(scope="module")
def services():
    for compose in (["docker-compose"], ["docker", "compose"]):
        if shutil.which(compose[0]):
            known = subprocess.run([*compose, "version"], capture_output=True, cwd=ROOT)
            if known.returncode == 0:
                command = [*compose, "--profile", "forward", "config", "--format", "json"]
                environment = os.environ | {"RAREPATH_TO": "rsyslog://collector"}
                config = subprocess.check_output(command, cwd=ROOT, env=environment)
                return json.loads(config)["services"]
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("Compose is not installed")


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize("role", ROLES)
def test_each_role_scales_and_starts_after_init(services, role):
    service = services[role]
    assert service["command"] == ["run", "--role", role]
    assert not {"ports", "container_name", "hostname"} & service.keys()
    assert service["depends_on"]["init"]["condition"] == "service_completed_successfully"
    port = service["environment"]["RAREPATH_METRICS_PORT"]
    assert f":{port}/healthz" in service["healthcheck"]["test"][-1]


def test_the_forwarder_is_optional_and_alone_has_the_destinations(services):
    assert [name for name in services if "profiles" in services[name]] == ["forward"]
    more = services["forward"]["environment"].items() - services["score"]["environment"].items()
    assert dict(more)["RAREPATH_TO"] == "rsyslog://collector"
    assert services["score"]["environment"].items() <= services["forward"]["environment"].items()


@pytest.mark.parametrize("name", ["kafka", "redis", "forward", "history", "console", *ROLES])
def test_lasting_services_are_checked_and_restarted(services, name):
    assert services[name]["healthcheck"]["test"]
    assert services[name]["restart"] == "unless-stopped"


def test_the_console_stays_on_loopback_and_reads_the_history_that_is_kept(services):
    console, keeper = services["console"], services["history"]
    verb, *options = console["command"]
    given = typer.main.get_command(app).commands[verb].make_context(verb, options).params
    assert (console["network_mode"], given["host"], given["live"]) == ("host", None, True)
    assert f"{ConsoleSettings().console_port})" in console["healthcheck"]["test"][-1]
    for server in ("kafka", "redis"):
        (port,) = services[server]["ports"]
        assert (
            f"127.0.0.1:{port['published']}" in console["environment"][f"RAREPATH_{server.upper()}"]
        )
    (volume,) = keeper["volumes"]
    assert console["volumes"] == [volume]
    assert str(given["history"]) == keeper["command"][-1] == volume["target"]


def test_the_servers_keep_their_data(services):
    def kept(name):
        return {mount["target"] for mount in services[name]["volumes"] if mount["type"] == "volume"}

    assert kept("kafka") == {services["kafka"]["environment"]["KAFKA_LOG_DIRS"]}
    assert kept("redis") == {"/data"}
    mounts = {mount["target"]: mount["source"] for mount in services["redis"]["volumes"]}
    settings = Path(mounts[services["redis"]["command"][1]]).read_text().splitlines()
    assert {"appendonly yes", "appendfsync always", "maxmemory-policy noeviction"} <= set(settings)


def test_the_image_does_not_run_as_root(services):
    lines = (ROOT / services["init"]["build"]["dockerfile"]).read_text().splitlines()
    assert int([line for line in lines if line.startswith("USER")][-1].split()[1]) > 0
