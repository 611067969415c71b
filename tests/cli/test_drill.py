import json
from dataclasses import dataclass, replace

import polars as pl
import pytest
from rich.console import Console

from pipeline.cli import drill as verb
from pipeline.detector.settings import DetectorSettings
from pipeline.drill import output
from pipeline.drill.replay import Outcome, Replay
from pipeline.drill.search import DRILLED, apart, drill
from pipeline.errors import RarepathError
from pipeline.records.simulator import (
    DAY,
    HOUR,
    Attack,
    Office,
    conn_log,
    draw,
    network_of,
    simulate,
)
from tests.flows import flows, kdd_rows

OFFICE = Office(8, 4)


@pytest.fixture(scope="module")
def records():
    return pl.concat(simulate(OFFICE))


@pytest.fixture(scope="module")
def replay(records):
    return Replay(records, DetectorSettings())


@dataclass
class Sieve:
    """A replay whose detector finds exactly the attacks of a size or more, as a scan."""

    least: float
    records: int = 100
    trained_on: int = 0
    network, end, alerts, days, runs = network_of(Office(40)), 2 * DAY, ({},) * 3, 2.0, 0

    def __len__(self):
        return self.records

    def busy_moment(self, host, seconds, rng):
        return 0.0

    def run(self, attacks):
        self.runs += 1
        alert = {"rule": {"name": "scan"}, "rarepath": {"severity": "low"}, "message": "A scan."}
        return [
            Outcome([alert], 90) if a.size >= self.least else Outcome([], None) for a in attacks
        ]


# The sizes of a scan are 1500, 710, 336, 159, 75, 36, 17 and 8.
@pytest.mark.parametrize(
    ("least", "smallest", "missed"),
    [(1, 8, None), (9, 17, 8), (75, 75, 36), (76, 159, 75), (1500, 1500, 710), (1501, None, 1500)],
)
def test_the_search_brackets_the_size_at_which_an_attack_is_lost(least, smallest, missed):
    sieve = Sieve(least)
    (result,) = drill(sieve, ["scan"])
    assert (result.smallest and result.smallest.size, result.missed) == (smallest, missed)
    assert result.loud.size == 1500 and sieve.runs <= 4


def test_attacks_share_runs_only_on_a_large_network_and_their_results_stay():
    names = ["steady-beacon", "upload", "hop", "dns-beacon", "flood", "mail-upload"]
    small, large = Sieve(40), Sieve(40, records=10**6)
    alone, together = (sorted(drill(s, names), key=lambda r: r.technique) for s in (small, large))
    assert alone == together and large.runs < small.runs / 2


def test_attacks_in_one_run_share_no_host_and_no_kind():
    network = network_of(OFFICE)

    def attack(name, host):
        return draw(network, name, OFFICE.start, size=10, host=host)

    hop = attack("hop", OFFICE.address(0))
    free = [host for host in network.workstations[1:] if host not in hop.rows["dst_ip"]]
    candidates = [
        hop,
        attack("flood", OFFICE.address(0)),
        attack("upload", hop.rows["dst_ip"][0]),
        attack("steady-beacon", free[0]),
        attack("slow-beacon", free[1]),
        attack("dns-tunnel", free[2]),
        attack("generated-domains", free[3]),
    ]
    chosen = [attack.technique for attack in apart(candidates, room=9)]
    assert chosen == ["hop", "steady-beacon", "dns-tunnel", "generated-domains"]
    assert len(apart(candidates, room=2)) == 2


def test_the_table_owns_up_to_misses_and_wrong_kinds(capsys):
    sieve = Sieve(50)
    results = list(drill(sieve, ["scan", "flood", "hop", "upload"]))
    Console(width=80).print(output.table(results))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[1:] == [
        "scan scan 1.5 min 1,500 flows 75 flows",
        "flood scan? 1.5 min 6,000 flows 64 flows",
        "hop missed 8 flows",
        "upload scan? 1.5 min 2 GB ≤ 1 MB",
    ]
    assert output.summary(results, sieve) == [
        "Found 3 of 4 techniques, 1 as the right kind.",
        "With no attack added, these logs raise 1.5 alerts a day (3 in 2 days).",
    ]


def test_it_trains_on_the_first_half_and_attacks_the_second(records, replay):
    assert replay.trained_on == pytest.approx(len(records) / 2, rel=0.2)
    assert replay.days == 2 and OFFICE.start + 2 * DAY <= replay.begin
    assert 20 * HOUR < replay.end - replay.begin <= DAY


def test_a_run_leaves_nothing_behind_for_the_next(replay):
    flood = draw(replay.network, "flood", replay.begin + HOUR)
    (first,), (again,) = replay.run([flood]), replay.run([flood])
    assert first == again and "burst" in first.kinds
    assert first.delay < 120  # though the flood lasts for 300 s, all in one batch


def test_the_delay_of_an_attack_in_lookups_is_not_that_of_its_last_row(replay):
    logged = replace(replay.network, logs_lookups=True)
    tunnel = draw(logged, "dns-tunnel", replay.begin + HOUR, size=2000, seconds=DAY / 2)
    (outcome,) = replay.run([tunnel])
    assert "dns_tunnel" in outcome.kinds
    assert outcome.delay < (tunnel.rows["ts"].max() - tunnel.rows["ts"].min()) / 4


def test_an_alert_that_the_logs_raise_anyway_finds_no_attack():
    noisy = pl.concat(simulate(OFFICE, [Attack("flood", 3 * DAY + 10 * HOUR, host=2)]))
    replay = Replay(noisy, DetectorSettings())
    assert "burst" in [alert["rule"]["name"] for alert in replay.alerts]
    begin, host = OFFICE.start + 3 * DAY + 10 * HOUR, OFFICE.address(2)
    one_call = draw(replay.network, "hidden-beacon", begin, size=1, host=host)
    assert replay.begin < begin < replay.end and replay.run([one_call]) == [Outcome([], None)]


def test_the_command_changes_no_file_and_shows_what_a_rule_hides(rarepath, records, tmp_path):
    past, later, model, rules = (tmp_path / name for name in ("a.log", "b.log", "model", "rules"))
    past.write_text("".join(conn_log([records.head(len(records) // 2)])))
    later.write_text("".join(conn_log([records.tail(len(records) // 2)])))
    rarepath("train", past, "--model", model)
    rarepath("allow", "add", "--port", 443, "--reason", "a test", "--allow-list", rules)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    options = ("--model", model, "--allow-list", rules, "--only", "scan, flood")
    done = rarepath("drill", later, *options, cwd=tmp_path)
    scan, flood = map(json.loads, done.stdout.splitlines())
    assert (scan["technique"], scan["attack_id"], scan["named"]) == ("scan", "T1046", True)
    assert scan["smallest"]["size"] < scan["loud"]["size"] == 1500
    assert "10.0.1." in scan["loud"]["alerts"][0]["message"]
    assert not flood["found"] and flood["missed_size"] == 6000
    assert "Found 1 of 2 techniques" in done.stderr and "alerts a day" in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_technique_that_is_misspelled_gets_the_list(rarepath):
    failed = rarepath("drill", "conn.log", "--only", "scan,worm", check=False)
    assert failed.returncode == 1 and f"'worm'; choose from {DRILLED[0]}" in failed.stderr


def test_logs_that_cannot_be_drilled_are_refused(records, monkeypatch):
    with pytest.raises(RarepathError, match="needs an hour of logs"):
        Replay(flows(500), DetectorSettings())
    with pytest.raises(RarepathError, match="KDD rows"):
        verb._gathered([kdd_rows(10)])
    monkeypatch.setattr(verb, "MAX_RECORDS", 1000)
    with pytest.raises(RarepathError, match="at most 1,000 records"):
        verb._gathered([records])
