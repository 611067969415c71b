from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import permutations

import polars as pl
import pytest

from pipeline.alerts.allow_file import AllowFile
from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.feedback import Feedback
from pipeline.alerts.rules import Rule
from pipeline.alerts.triage.actions import JudgedMeanwhile, give_verdicts, undo_verdicts
from pipeline.alerts.triage.coverage import covering_rules
from tests.alerts.evidence import HOST, activity, alert, evidence

SUBNET = [f"10.0.5.{number}" for number in range(1, 200)]
OUTSIDE = [f"198.51.100.{number}" for number in range(1, 30)]
BEACON = alert(activity("beacon", ["192.0.2.7"]))
SCAN = alert(activity("scan", SUBNET, ["tcp/445"]), direction="internal")
PORT_SCAN = alert(activity("scan", ["192.0.2.7"], [f"tcp/{port}" for port in range(1, 99)]))
UPLOADS = alert(activity("upload", OUTSIDE), related=OUTSIDE[:12])
CROWD = alert(
    activity("beacon", ["192.0.2.7"]),
    hosts=[HOST, "10.0.0.8"],
    crowd={"common": "peer", "hosts": 40},
)
INTRUSION = alert(activity("beacon", ["192.0.2.7"]), activity("lateral", ["10.0.5.1"], ["tcp/22"]))
INTRUSION["rule"]["name"] = "intrusion"


def judged(alert, verdict="benign", wide=False):
    given = Feedback.on(alert, datetime.now(UTC), verdict=verdict, wide=wide)
    return AllowList.from_json(AllowList().adding(given).to_json(), "test")


@pytest.mark.parametrize(
    ("alert", "flow", "narrow", "wide"),
    [
        (BEACON, {"kind": "beacon"}, True, True),
        (BEACON, {"kind": "beacon", "domain": "now-named.example"}, True, True),
        (BEACON, {"kind": "upload"}, False, False),
        (BEACON, {"kind": None}, False, False),
        (BEACON, {"kind": "beacon", "dst_ip": "192.0.2.8"}, False, False),
        (BEACON, {"kind": "beacon", "dst_port": 80}, False, False),
        (BEACON, {"kind": "beacon", "src_ip": "10.0.0.8"}, False, False),
        (SCAN, {"kind": "scan", "dst_ip": "10.0.5.150", "dst_port": 445}, True, True),
        (SCAN, {"kind": "scan", "dst_ip": "10.0.6.1", "dst_port": 445}, False, True),
        (SCAN, {"kind": "scan", "dst_ip": "10.0.5.1", "dst_port": 22}, False, False),
        (SCAN, {"kind": "scan", "dst_ip": "192.0.2.7", "dst_port": 445}, False, False),
        (PORT_SCAN, {"kind": "scan", "dst_port": 3}, True, True),
        (PORT_SCAN, {"kind": "scan", "dst_port": 3389}, False, True),
        (PORT_SCAN, {"kind": "scan", "dst_port": 3, "dst_ip": "192.0.2.8"}, False, False),
        (UPLOADS, {"kind": "upload", "dst_ip": OUTSIDE[11]}, True, True),
        (UPLOADS, {"kind": "upload", "dst_ip": "198.51.100.99"}, False, True),
        (CROWD, {"kind": "beacon", "src_ip": "10.0.0.8"}, True, True),
        (CROWD, {"kind": "beacon", "src_ip": "10.0.0.7"}, False, True),
        (INTRUSION, {"kind": "lateral", "dst_ip": "10.0.5.1", "dst_port": 22}, True, True),
        (INTRUSION, {"kind": "beacon", "dst_ip": "10.0.5.1", "dst_port": 22}, False, False),
    ],
)
def test_benign_excuses_no_more_than_the_alert_showed_unless_asked(alert, flow, narrow, wide):
    excused = [
        judged(alert, wide=asked).match(evidence(**flow)).allowed[0] for asked in (False, True)
    ]
    assert excused == [narrow, wide]


def test_malicious_holds_for_all_traffic_with_its_peers():
    records = evidence(3, kind=[None, "upload", "beacon"], dst_ip=["192.0.2.7"] * 2 + ["192.0.2.8"])
    assert judged(BEACON, "malicious").confirmed(records).tolist() == [True, True, False]


def test_no_rule_allows_a_flow_outright_that_may_be_part_of_a_malicious_scan():
    listed = judged(SCAN, "malicious").adding(Rule(source=HOST, reason="too wide"))
    records = evidence(3, kind=[None, "burst", None], dst_ip="10.0.9.9", dst_port=[445, 445, 22])
    assert listed.match(records).allowed.tolist() == [False, True, True]


def test_a_verdict_follows_the_devices_and_not_their_addresses():
    hop = alert(activity("lateral", ["10.0.5.1"]), direction="internal")
    hop["host"] = {"ip": [HOST, "10.0.0.77"], "id": [HOST]}
    records = evidence(
        4,
        kind="lateral",
        src_ip=["10.0.0.78", HOST, "10.0.0.77", HOST],
        dst_ip=["10.0.5.2", *["10.0.5.1"] * 3],
    ).with_columns(
        entity=pl.Series([f"{HOST} out", "heir out", "10.0.0.77 out", f"{HOST} out"]),
        peer=pl.Series([*["10.0.5.1"] * 3, "the server's heir"]),
    )
    assert judged(hop).match(records).allowed.tolist() == [True, False, False, False]


def test_a_verdict_follows_the_mac_when_a_new_model_gives_out_other_ids():
    ours, other = "02:00:00:00:00:01", "02:00:00:00:00:02"
    laptop = BEACON | {"host": {"ip": [HOST], "id": [HOST], "mac": [ours]}}
    records = evidence(3, kind="beacon", src_ip=["10.0.0.77", HOST, HOST])
    records = records.with_columns(host_mac=pl.Series([ours, other, None]))
    assert judged(laptop).match(records).allowed.tolist() == [True, False, True]


@pytest.fixture
def store(tmp_path):
    return AllowFile(tmp_path / "allow.json")


@pytest.mark.parametrize("order", list(permutations(["acknowledged", "benign", "malicious"])))
def test_the_strongest_verdict_stands_whatever_the_order(store, order):
    for verdict in order:
        give_verdicts(store, [BEACON], verdict, author=f"{verdict} author", note=f"{verdict} note")
    (standing,) = store.load().feedback
    assert (standing.author, standing.reason) == ("malicious author", "malicious note")
    undo_verdicts(store, ["a1"], author="ana")
    assert not store.load().feedback
    assert [each.action for each in store.load().history_of("a1")] == [*order, "undone"]


def test_a_verdict_is_refused_if_somebody_judged_since_the_analyst_looked(store):
    other = alert(activity("beacon", ["192.0.2.8"]), id="a2")
    give_verdicts(store, [BEACON], "acknowledged", author="ana", seen={"a1": 0})
    with pytest.raises(JudgedMeanwhile, match="ana"):
        give_verdicts(store, [other, BEACON], "benign", author="bo", seen={"a1": 0, "a2": 0})
    assert list(store.load().verdicts) == ["a1"]


def test_analysts_who_judge_at_once_lose_nothing(store):
    def judge(number):
        verdict = "malicious" if number == 5 else "acknowledged"
        give_verdicts(AllowFile(store.path), [BEACON], verdict, author=str(number))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(judge, range(16)))
    assert sorted(int(each.author) for each in store.load().history_of("a1")) == list(range(16))
    assert store.load().verdicts["a1"].author == "5"


@pytest.mark.parametrize(
    ("alert", "rules", "covered"),
    [
        (BEACON, [{"destination": "192.0.2.0/24", "port": 443, "protocol": "tcp"}], True),
        (BEACON, [{"destination": "192.0.2.0/24", "port": 80}], False),
        (BEACON, [{"source": HOST, "kind": "scan"}], False),
        (BEACON, [{"source": HOST, "expires": "2026-01-07T11:00Z"}], False),
        (SCAN, [{"source": HOST, "kind": "scan", "direction": "internal"}], True),
        (SCAN, [{"destination": "10.0.5.0/28"}], False),
        (PORT_SCAN, [{"source": HOST, "port": "1-10"}], False),
        (CROWD, [{"source": "10.0.0.8/31"}], False),
        (CROWD, [{"destination": "192.0.2.7"}], True),
        (INTRUSION, [{"kind": "beacon"}], False),
        (INTRUSION, [{"kind": "beacon"}, {"port": 22}], True),
        (alert(activity("beacon", ["cdn.example.com"])), [{"domain": "example.com"}], True),
        (alert(activity("beacon", ["example.com"])), [{"domain": "cdn.example.com"}], False),
    ],
)
def test_rules_cover_an_alert_only_if_they_allow_all_of_it(alert, rules, covered):
    listed = AllowList(rules=[Rule(**conditions, reason="test") for conditions in rules])
    unrelated = {"rarepath": {}}
    expected = sorted(rule.id for rule in listed.rules) if covered else []
    assert covering_rules(listed, [unrelated, alert]) == [[], expected]


def test_no_rule_covers_traffic_that_was_confirmed_as_malicious():
    listed = judged(BEACON, "malicious").adding(Rule(source=HOST, reason="too wide"))
    assert covering_rules(listed, [alert(activity("upload", ["192.0.2.7"]), id="a2")]) == [[]]
