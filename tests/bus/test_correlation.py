"""What crosses hosts meets in one grouper, wherever their records lie and whoever is killed."""

import polars as pl

from pipeline.bus.topics import ROLES
from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.tracking.entities import identify
from pipeline.records import parse_messages
from pipeline.records.simulator import HOUR, Attack, truth
from tests.alerts import scenes
from tests.alerts.scenes import MONDAY, OFFICE, standing
from tests.bus.rig import eventually, zeek_messages

CAMPAIGN = Attack("campaign", MONDAY + 9 * HOUR, host=7)
PARTITIONS = 4


def stages(alerts):
    """Hops that arrive out of order open alerts that are then merged, so those are left out."""
    last = (alert["rarepath"] for alert in scenes.latest(alerts))
    return {each["alert_id"]: each.get("stages") for each in last if "merged_into" not in each}


def test_a_campaign_gives_the_alerts_of_the_file_through_kills_in_mid_chain(cluster):
    flows = scenes.traffic((CAMPAIGN,)).filter(pl.col("ts") < OFFICE.start + MONDAY + 24 * HOUR)
    messages = zeek_messages(flows)
    records = parse_messages([value for _, value in messages]).frame.drop("message")
    from_file = scenes.revisions(Detector(scenes.checkpoint(), frozen=True).process(records))
    expected = standing(from_file)
    save_checkpoint(scenes.checkpoint(), cluster.folder / "office.model")
    cluster.call("init", "--model", "office.model", "--partitions", PARTITIONS)
    # So that the last revision of each alert comes at once.
    cluster.environment["RAREPATH_UPDATE_EVERY"] = "0"
    first, second = (cluster.start("--frozen") for _ in range(2))  # each has every role
    eventually(lambda: cluster.status()["workers"] == dict.fromkeys(ROLES, 2))

    cut = (flows["label"] == "lateral").arg_true()[3]  # within the second of three hops
    places = cluster.send(messages[:cut])
    cluster.drained()
    first.kill()
    cluster.start("--frozen")
    places += cluster.send(messages[cut : cut + 200])
    second.kill()
    cluster.start("--frozen")
    places += cluster.send(messages[cut + 200 :])
    found = cluster.drained()

    hops = identify(flows, ()).with_columns(input=pl.Series([p for p, _ in places]))
    hops = hops.filter(label="lateral")
    assert hops["input"].n_unique() > 1
    assert (hops["shard"] % PARTITIONS).n_unique() > 1
    alerts = sorted(cluster.read("alerts"), key=lambda alert: alert["rarepath"]["revision"])
    assert standing(alerts) == expected
    (path,) = (stage.hosts for stage in truth(OFFICE, CAMPAIGN) if stage.name == "lateral")
    assert list(path) in [alert["hosts"] for alert in expected.values() if alert["chain"]]
    assert "intrusion" in {alert["rule"]["name"] for alert in scenes.latest(alerts)}
    assert stages(alerts) == stages(from_file)
    assert found["alerts_last_day"] == found["alerts"] == len(scenes.latest(alerts))
    assert "in the last day, " in cluster.call("status").stdout
