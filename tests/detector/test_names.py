"""What names change in detection: on a real office, and on hand-made relations."""

import polars as pl
import pytest
from pydantic import ValidationError

from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.rules import Rule
from pipeline.detector.embedded import Detector
from pipeline.detector.policy.contacts import FACTS, contacts_of
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.tracking.entities import identify
from pipeline.detector.training import train
from pipeline.hunt import hunt
from tests import named_office as m57
from tests.alerts.scenes import latest, revisions
from tests.flows import flows
from tests.records.samples import jsonl, read
from tests.relations.contacts import DAY, NOW, asked, baseline

NAME = {"server_name": "www.example.com", "domain": "example.com"}
PROXIED = NAME | {"dst_ip": "10.0.0.3", "dst_port": 3128, "proxied": True}


def frame(records):
    return read(jsonl(*m57.as_written(records))).frame


@pytest.fixture(scope="module")
def day(data):
    records = m57.records_in(data / "zeek-folders/m57")
    return [[r for r in records if (r["ts"] >= m57.CUT) == late] for late in (False, True)]


@pytest.fixture(scope="module")
def trained(day):
    return train(frame(day[0]), DetectorSettings())


def alerts(checkpoint, records, *rules):
    allowed = AllowList(rules=[Rule(reason="known", **rule) for rule in rules])
    detector = Detector(checkpoint, frozen=True, allow=lambda rows: allowed.match(rows).allowed)
    return latest(revisions(detector.process(frame(records))))


def named(found, kind):
    """The host and the domain of each alert of this kind that has one."""
    ours = (alert for alert in found if alert["rule"]["name"] == kind)
    return [(*a["host"]["ip"], name) for a in ours if (name := a["destination"].get("domain"))]


@pytest.mark.parametrize("resolved", [True, False])
def test_a_beacon_to_one_domain_on_six_addresses_is_one_alert(trained, day, resolved):
    found = alerts(trained, day[1] + m57.beacon(m57.CUT + 3600, resolved=resolved))
    [alert] = [a for a in found if set(a["related"]["ip"]) & set(m57.ADDRESSES)]
    assert named([alert], "beacon") == [(m57.BEACON_HOST, m57.BEACON_DOMAIN)]
    assert alert["message"].startswith("192.168.1.102 (m57-jo) contacted cdn-sync.example on")
    assert alert["host"]["name"] == "m57-jo"


def test_a_forged_name_neither_hides_a_beacon_nor_allows_it(trained, day):
    forged = m57.beacon(m57.CUT + 3600, name="www.google.com", resolved=False)
    found = alerts(trained, day[1] + forged, {"domain": "google.com"})
    [alert] = [a for a in found if a["destination"]["ip"] in m57.ADDRESSES]
    assert (alert["rule"]["name"], alert["destination"].get("domain")) == ("beacon", None)


TUNNELS = {
    "a query a minute": {},
    "short names": {"length": 6},
    "six an hour": {"count": 60, "gap": 600},
}


@pytest.mark.parametrize("shape", TUNNELS.values(), ids=TUNNELS)
@pytest.mark.parametrize("with_flows", [True, False])
def test_a_tunnel_is_charged_to_its_client_and_not_to_the_resolver(trained, day, shape, with_flows):
    lookups = m57.tunnel(m57.CUT, **shape)
    lookups += m57.tunnel(m57.CUT, client=m57.RESOLVER, resolver="192.0.2.53", **shape)
    found = alerts(trained, day[1] + [r for r in lookups if with_flows or "query" in r])
    assert named(found, "dns_tunnel") == [(m57.TUNNEL_HOST, m57.TUNNEL_DOMAIN)]


def test_the_real_day_is_far_from_a_tunnel(trained, day):
    records = frame(day[0] + day[1])
    findings = pl.concat(s.findings for s in Detector(trained).process(records) if len(s.findings))
    assert records["lookup"].sum() > 1000
    assert findings.filter(pl.col("score") >= 0.5, kind="dns_tunnel").is_empty()


def test_a_reputation_service_that_the_baseline_shares_is_no_tunnel(day):
    def hashes(start, hosts, count):
        return [r for n in hosts for r in m57.tunnel(start, count, client=f"192.168.1.{n}")]

    checkpoint = train(
        frame(day[0] + hashes(m57.CUT - 9000, (102, 104, 105), 9)), DetectorSettings()
    )
    assert not named(alerts(checkpoint, day[1] + hashes(m57.CUT, [103], 240)), "dns_tunnel")


def test_a_domain_is_allowed_with_all_under_it(trained, day):
    attacked = day[1] + m57.beacon(m57.CUT) + m57.tunnel(m57.CUT)
    for domains, left in (
        (["*.CDN-sync.example.", "elay.example"], m57.TUNNEL_DOMAIN),
        (["relay.example", "www.cdn-sync.example"], m57.BEACON_DOMAIN),
    ):
        found = alerts(trained, attacked, *({"domain": domain} for domain in domains))
        assert [name for _, name in named(found, "beacon") + named(found, "dns_tunnel")] == [left]


@pytest.mark.parametrize("domain", ["", "com", "co.uk", "192.0.2.7", "https://a.example", "a..b"])
def test_a_rule_refuses_what_is_no_domain(domain):
    with pytest.raises(ValidationError):
        Rule(domain=domain, reason="a slip")


def test_a_rule_takes_unicode_and_multicast():
    rule = Rule(domain="bücher.example", direction="multicast", reason="known")
    assert str(rule) == "domain xn--bcher-kva.example, direction multicast"


def test_behind_a_proxy_the_real_destinations_show(data):
    rows = identify(read(data / "zeek-folders/proxy").frame.filter(dst_port=3128), ())
    assert sorted(rows.group_by("direction", "peer").len().rows()) == [
        ("outbound", "google.com", 10),
        ("outbound", "honestimnotevil.com", 397),
    ]
    assert hunt(data / "zeek-folders/proxy")[0]["destination"]["domain"] == "honestimnotevil.com"


def met(at=NOW - 2 * DAY, **columns):
    """The contact of one ordinary flow."""
    facts = dict.fromkeys(FACTS, 0.0) | {"answered": True, "rhythm": 9.0, "flagged": None}
    return contacts_of(identify(flows(1, **columns), ()).with_columns(**facts, clock=at))


def standing(relations, at=NOW, **columns):
    """Whether a flow's relation is new, and the rhythm that it had in training."""
    known = asked(relations, at=at, **columns)
    return bool(known.relation_newness[0]), float(known.trained_level("rhythm")[0])


KNOWN, NEW = (False, 9.0), (True, 0.0)


@pytest.mark.parametrize("name", [NAME, PROXIED], ids=["direct", "proxied"])
def test_a_relation_learned_by_address_passes_to_its_name(name):
    ends = {end: name[end] for end in ("dst_ip", "dst_port") if end in name}
    relations = baseline(met(**ends))
    assert standing(relations, **name) == KNOWN
    relations = relations.merged(met(**name), baseline=False)
    assert standing(relations, **name) == standing(relations, NOW + 9 * DAY, **name) == KNOWN
    # Once that is over, the address vouches for no further name.
    late = name | {"server_name": "late.example", "domain": "late.example"}
    relations = relations.merged(met(NOW + 9 * DAY, **late), baseline=False)
    assert standing(relations, NOW + 9 * DAY, **late) == NEW


@pytest.mark.parametrize("name", [NAME, PROXIED], ids=["direct", "proxied"])
def test_a_relation_learned_by_name_is_known_without_it_and_vouches_for_no_other(name):
    relations = baseline(met(**name))
    assert standing(relations, **name | dict.fromkeys(("domain", "proxied"))) == KNOWN
    assert standing(relations, **name | {"domain": "other.example"}) == NEW


def test_a_name_is_known_at_a_new_address_unless_it_is_unconfirmed():
    relations, moved = baseline(met(**NAME)), NAME | {"dst_ip": "203.0.113.9"}
    assert standing(relations, **moved) == KNOWN
    assert standing(relations, **moved, unconfirmed=True) == NEW
    assert relations.index.hosts["outside_peers"][0] == 1
