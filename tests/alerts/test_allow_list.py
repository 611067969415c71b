from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from pipeline.alerts.allow_file import MAX_BYTES, AllowFile
from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.feedback import Feedback
from pipeline.alerts.rules import Rule
from pipeline.detector.embedded import Detector
from pipeline.errors import RarepathError
from pipeline.records.simulator import DAY, HOUR, Attack
from tests.alerts import scenes
from tests.alerts.scenes import ATTACKS, MONDAY, OFFICE, about, alerts_on, traffic

NOON = datetime.fromtimestamp(OFFICE.start + MONDAY + 12 * HOUR, UTC)


def test_allowed_traffic_neither_alerts_nor_is_learned():
    everything = AllowList(
        rules=[Rule(network=net, reason="test") for net in ("0.0.0.0/0", "::/0")]
    )
    hits = Counter()
    detector = Detector(scenes.checkpoint(), allow=everything.counting(hits))
    assert scenes.revisions(detector.process(traffic())) == []
    assert detector.counts["learned"] == 0
    assert hits.total() == len(traffic())


def excusing(attack):
    (alert,) = about(alerts_on(traffic((attack,))), attack)
    allow_list = AllowList().adding(Feedback.on(alert, NOON, wide=True))
    return AllowList.from_json(allow_list.to_json(), "test").counting(Counter())


@pytest.mark.parametrize("attack", ATTACKS, ids=lambda attack: attack.kind)
def test_feedback_silences_an_attack_and_no_other(attack):
    alerts = alerts_on(traffic(), excusing(attack))
    heard = {each.kind for each in ATTACKS if about(alerts, each)}
    assert heard == {each.kind for each in ATTACKS} - {attack.kind}


@pytest.mark.parametrize("days", [7, 5], ids=["the same model", "a new model"])
def test_after_feedback_one_scanner_is_quiet_and_another_is_not(days):
    alerts = alerts_on(
        traffic(scenes.LATER_SCANS), excusing(scenes.TWO_SCANS[0]), scenes.checkpoint(days)
    )
    excused, other = (about(alerts, scan) for scan in scenes.LATER_SCANS)
    assert excused == []
    assert [alert["rule"]["name"] for alert in other] == ["scan"]


@pytest.mark.parametrize(
    ("excused", "then"),
    [
        *(("scan", kind) for kind in ("flood", "guessing", "beacon", "exfiltration")),
        ("flood", "scan"),
        ("beacon", "beacon"),  # to another peer
    ],
)
def test_feedback_does_not_excuse_what_else_the_host_does(excused, then):
    allow = excusing(Attack(excused, MONDAY + 10 * HOUR, host=4))
    later = Attack(then, MONDAY + DAY + 10 * HOUR, host=4)
    (free,), (bound,) = (about(alerts_on(traffic((later,)), a), later) for a in (None, allow))
    assert bound["rule"] == free["rule"]
    assert bound["rarepath"]["count"] > 0.8 * free["rarepath"]["count"]


def test_writers_do_not_lose_each_others_changes(tmp_path):
    def add(port):
        file = AllowFile(tmp_path / "allow.json")
        file.change(lambda before: before.adding(Rule(port=port, reason="test")))
        file.add_hits(Counter(rule=1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(20)))
    file = AllowFile(tmp_path / "allow.json")
    assert sorted(int(*rule.port) for rule in file.load().rules) == list(range(20))
    assert file.hits() == {"rule": 20}


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    allow_list = AllowList(rules=[Rule(port=22, reason="Zoë's backup", expires=NOON)])
    (tmp_path / "a").write_text(allow_list.to_json(), encoding="utf-8-sig", newline="\r\n")
    assert AllowFile(tmp_path / "a").load() == allow_list


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"rules": [{"reason": "x"}]}', "needs a network"),
        (b'{"rules": [{"reason": "x", "port": 22, "netwrok": "10.0.0.1"}]}', "netwrok"),
        (b'{"rules": [{"reason": "x", "network": "10.0.0.5/8"}]}', "host bits"),
        (b'{"rules": [{"reason": "x", "port": 22, "source": []}]}', "empty"),
        (b'{"rules": [', "Invalid JSON"),
        (b"[" * 100_000, "Invalid JSON"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b" " * (MAX_BYTES + 1), "MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(RarepathError, match=cause):
        AllowFile(tmp_path / "a").load()
