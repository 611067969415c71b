"""The history on real Kafka and Redis."""

import signal

import orjson
import polars as pl

from pipeline.history.reader import opened
from tests import named_office
from tests.bus.rig import eventually, zeek_messages
from tests.flows import flows
from tests.history import scenes


def test_search_agrees_with_the_raw_logs_through_killed_workers_and_a_killed_keeper(
    cluster, data, whole
):
    records = sorted(named_office.records_in(data / "zeek-folders/m57"), key=lambda r: r["ts"])
    records = records if whole else records[:7000]
    third, folder = len(records) // 3, cluster.folder / "history"

    def send(part):
        cluster.send((None, orjson.dumps(record)) for record in part)

    def kept():
        with opened(folder) as history:
            return sum(day.records for day in history.state.days.values())

    cluster.environment["RAREPATH_WARM_UP"] = "1000"
    cluster.call("init", "--partitions", 2)
    keeper = cluster.start(
        folder, "--set", "operations.history_keeper.FLUSH_SECONDS=0.2", verb="history", session=None
    )
    keeper.says("keeping the history")
    send(records[:third])
    first = cluster.start("--frozen")
    cluster.drained()
    first.kill()
    send(records[third : 2 * third])
    # It dies when its blocks are on the topic, so the next worker sends them again.
    assert cluster.start("--frozen", "--die", "sent", "--on", "states").wait(90) == -signal.SIGKILL
    eventually(kept)
    keeper.kill()
    send(records[2 * third :])
    cluster.start("--frozen")
    assert cluster.drained()["warming"] == 1000
    assert len(set(blocks := cluster.raw("history"))) < len(blocks)

    cluster.call("history", folder, "--no-follow")
    for term in scenes.random_terms(records, 100 if whole else 25):
        lines = scenes.searched(term, "--history", folder)
        assert scenes.reported(lines, term) == scenes.expected(records, term), term
    names = scenes.looked_up(records)
    assert set(scenes.found(folder, *names).lookups["query"]) >= names

    cluster.call("history", rebuilt := cluster.folder / "rebuilt", "--no-follow")
    before, after = (scenes.found(each, "0.0.0.0/0", "::/0") for each in (folder, rebuilt))
    assert before.connections.equals(after.connections) and before.lookups.equals(after.lookups)
    with opened(rebuilt) as history:
        ids = {alert["rarepath"]["alert_id"] for alert in history.alerts()}
    assert ids == {alert["rarepath"]["alert_id"] for alert in cluster.read("alerts")}


def test_running_workers_follow_the_lists_of_indicators(cluster, model_file, office):
    def contact(hosts, hour):
        time = office.attacked["ts"][0] + 3600 * hour
        cluster.send(zeek_messages(flows(len(hosts), ts=time, src_ip=hosts, dst_ip="203.0.113.9")))
        cluster.drained()

    cluster.call("init", "--model", model_file, "--partitions", 2)
    cluster.start("--frozen")
    contact(["10.0.1.3"], 0)
    cluster.call("history", "history", "--no-follow")
    (cluster.folder / "cert.txt").write_text("203.0.113[.]9\n")
    earlier = cluster.call("indicators", "add", "cert.txt", "--history", "history").stdout
    assert orjson.loads(earlier.splitlines()[0])["client"] == "10.0.1.3"
    contact(["10.0.1.4"], 1)
    [alert] = eventually(lambda: cluster.read("alerts"))
    assert alert["rarepath"]["indicator"]["list"] == "cert.txt"
    cluster.call("indicators", "remove", "cert.txt")
    contact(["10.0.1.5"], 2)

    cluster.call("history", "history", "--no-follow")
    with opened(cluster.folder / "history") as history:
        findings = history.findings(pl.col("kind") == "indicator")
        assert history.alerts()[0]["rarepath"]["alert_id"] == alert["rarepath"]["alert_id"]
    assert list(findings["host"]) == ["10.0.1.4"]
