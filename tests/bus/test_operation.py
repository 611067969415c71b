"""What an operator does to a running namespace."""

import json
import re
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, build_opener

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

from pipeline.bus.operations.status import warnings
from pipeline.detector.model_file import load_model
from pipeline.records.simulator import DAY, HOUR, Attack, Office, simulate
from tests.bus.rig import ROOT, Cluster, eventually, free_port, transitions, zeek_messages
from tests.marks import long

OFFICE = Office(hosts=30, days=30, seed=3)


def scan(day, host):
    flows = pl.concat(
        simulate(Office(30, day + 1, 3), [Attack("scan", day * DAY + 11 * HOUR, host)])
    )
    return zeek_messages(flows.filter(pl.col("label") == "scan"))


def get(port, path):
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as answer:
            return answer.status, answer.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
    except URLError:
        return None, ""


@pytest.fixture(scope="module")
def live(services, model_file, tmp_path_factory):
    with Cluster(services, tmp_path_factory.mktemp("live")) as cluster:
        cluster.call("init", "--model", model_file, "--partitions", 3)
        # A verdict covers what the last revision says, so that must not be a scan's first moments.
        cluster.environment["RAREPATH_UPDATE_EVERY"] = "0"
        cluster.port = free_port()
        cluster.worker = cluster.start(
            *("--publish-scores", "--log-json", "--metrics-port", cluster.port, "--refresh", 500),
            *("--set", "agents.learner.MIN_VERSION_SECONDS=0.5"),
        )
        yield cluster


def raised_by(cluster, messages):
    """The revisions by which these messages open an alert, or add to one."""
    before = {alert["event"]["id"] for alert in cluster.read("alerts")}
    cluster.send(messages)
    cluster.drained()
    new = [alert for alert in cluster.read("alerts") if alert["event"]["id"] not in before]
    return [alert for alert in new if alert["rarepath"]["status"] != "close"]


def hosts(alerts):
    return {alert["host"]["ip"][0] for alert in alerts}


def test_feedback_and_rules_apply_at_once_and_outlast_a_load(live, model_file):
    [alert_id] = {alert["rarepath"]["alert_id"] for alert in raised_by(live, scan(3, host=1))}
    live.call("feedback", alert_id, "--benign")
    assert hosts(raised_by(live, scan(4, host=1) + scan(4, host=2))) == {OFFICE.address(2)}

    rule = live.call("allow", "add", "--source", OFFICE.address(3), "--reason", "scanner").stdout
    live.call("model", "load", model_file)
    learned, allowed = live.count("learned"), scan(5, host=3)
    assert raised_by(live, allowed) == []
    assert live.count("learned") == learned
    listed = json.loads(live.call("allow", "list").stdout)
    assert (listed["id"], listed["hits"]) == (rule.strip(), len(allowed))
    assert raised_by(live, scan(5, host=1)) == []

    assert json.loads(live.call("feedback", "--list").stdout)["hits"] > 2000
    live.call("feedback", alert_id, "--undo")
    assert hosts(raised_by(live, scan(6, host=1))) == {OFFICE.address(1)}
    assert "found no alert" in live.call("feedback", "0123", "--benign", check=False).stderr


def test_a_rollback_restores_the_model_and_starts_entities_afresh(live, office, trained):
    messages = zeek_messages(office.clean[:3000])
    before = live.models.live().version
    live.send(messages)
    live.drained()
    eventually(lambda: live.models.live().version > before)
    live.call("model", "save", "learned.npz")
    learned = load_model(live.folder / "learned.npz")
    assert learned.counts.total > trained.model.counts.total
    assert learned.settings == trained.model.settings  # not the workers' --refresh

    counts, first = live.store.counters(), trained.model.version
    assert f"version {first}," in live.call("model", "info").stdout
    assert "no such snapshot" in live.call("model", "rollback", "2001-01-01", check=False).stderr
    live.call("model", "rollback", first)
    model = live.models.live()
    assert model.version > learned.version
    assert model.contexts.ids.min() >= learned.next_state
    assert model.counts.count.tolist() == trained.model.counts.count.tolist()
    assert live.store.counters() == counts

    # An entity that starts afresh has no transition on its first record.
    places = live.send(messages[:400])
    found = live.drained()
    scores = live.scores(places)
    assert scores["model_version"].min() == model.version
    counted = found["learned"] + found["withheld"] - counts["learned"] - counts["withheld"]
    assert counted == transitions([value for _, value in messages[:400]])


def test_model_info_reads_a_file(rarepath, model_file, trained):
    shown = json.loads(rarepath("model", "info", "--model", model_file, "--json").stdout)
    assert shown["states"] == len(trained.model.contexts)
    assert [f["message"] for f in shown["findings"]] == [f.message for f in trained.model.leads]
    assert shown["findings"]


def test_a_worker_with_other_settings_is_turned_away(live):
    live.worker.says("score is running")
    late = live.start("--role", "score", "--frozen", "--publish-scores")
    other = live.start("--hops", 3)
    late.fails_with(f"this worker has frozen = true, but process {live.worker.pid} on")
    other.fails_with("trained with hops = 10")
    assert live.worker.poll() is None


def test_metrics_hold_what_the_example_rules_use(live, office):
    names = ['east"\n\x1b[2J', "west"]
    live.send(
        (key, json.dumps(json.loads(line) | {"_system_name": names[index % 2]}).encode())
        for index, (key, line) in enumerate(zeek_messages(office.clean[:100]))
    )
    found = live.drained()
    assert get(live.port, "/healthz") == get(live.port, "/readyz") == (200, "ok\n")
    families = list(text_string_to_metric_families(get(live.port, "/metrics")[1]))
    [ages] = (family.samples for family in families if "sensor_age" in family.name)
    assert [age.labels["sensor"] for age in ages if age.value < 600] == names
    shown = live.call("status").stdout
    assert "west" in shown
    assert "\x1b" not in shown
    samples = {sample.name: sample.value for family in families for sample in family.samples}
    assert samples["rarepath_scored_total"] == found["scored"] > 0
    assert samples["rarepath_threshold"] == found["model"]["threshold"]
    assert 0 <= samples["rarepath_last_record_age_seconds"] < 600
    queries = (ROOT / "infra" / name for name in ("prometheus-rules.yml", "grafana-dashboard.json"))
    used = set(re.findall(r"\brarepath_(?!forward)\w+", "".join(f.read_text() for f in queries)))
    assert len(used) > 5
    assert used <= samples.keys()
    # The tests before this one have sent later days first.
    logged = map(json.loads, live.worker.said.splitlines())
    assert {line["level"] for line in logged if "out of order" not in line["message"]} == {"info"}


def test_health_fails_while_an_agent_is_stuck(cluster, office, model_file):
    cluster.call("init", "--model", model_file, "--partitions", 1)
    port = free_port()
    cluster.start("--role", "assign", "--metrics-port", port, "--die", "hang")
    eventually(lambda: get(port, "/readyz")[0] == 200)
    cluster.send(zeek_messages(office.clean[:10]))
    eventually(lambda: get(port, "/healthz")[0] == 503)
    assert "has not moved" in get(port, "/healthz")[1]
    eventually(lambda: "has not moved" in "".join(warnings(cluster.status())))


def test_the_verbs_work_over_tls_and_show_no_password(
    secure_services, office, model_file, tmp_path
):
    port = free_port()
    with Cluster(secure_services, tmp_path) as cluster:
        said = cluster.call("init", "--model", model_file, "--partitions", 1).stderr
        worker = cluster.start("--metrics-port", port)
        cluster.send(scan(3, host=1))
        cluster.drained()
        alerts = cluster.call("alerts", "--no-follow").stdout
        said += cluster.call("status", "--json").stdout + get(port, "/metrics")[1] + worker.said
        said += str(cluster.store.redis.hgetall(cluster.store.key("workers")))
    assert hosts(map(json.loads, alerts.splitlines())) == {OFFICE.address(1)}
    assert "rarepath_scored_total" in said
    assert secure_services.variables["RAREPATH_KAFKA_PASSWORD"] not in said


@long
def test_the_lag_is_true_and_a_new_scorer_shares_a_backlog(cluster, office, model_file):
    def lags():
        families = text_string_to_metric_families(get(port, "/metrics")[1])
        found = (s for family in families for s in family.samples if s.name == "rarepath_lag")
        return {sample.labels["topic"]: sample.value for sample in found}

    cluster.call("init", "--model", model_file, "--partitions", 4)
    port, messages = free_port(), zeek_messages(office.clean[:4000])
    cluster.start("--role", "update", "--frozen", "--metrics-port", port)
    cluster.send(messages[:500])
    assert eventually(lags)["connections"] == 500
    cluster.start("--role", "assign", "--frozen")
    for start in range(500, 4000, 500):
        eventually(lambda: lags()["connections"] == lags()["states"] == 0)
        cluster.send(messages[start : start + 500])
    eventually(lambda: lags()["connections"] == lags()["states"] == 0)
    assert lags()["trajectories"] == len(cluster.raw("trajectories")) >= 8

    # The first is stuck, so whatever is scored is the work of the one that was added.
    cluster.start("--role", "score", "--frozen", "--die", "idle").says("score is running")
    cluster.start("--role", "score", "--frozen")
    eventually(lambda: cluster.count("scored") >= len(messages) / 4)
    assert cluster.count("scored") < len(messages)
