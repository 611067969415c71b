"""Each connection counts once, the right way round, however the sensor wrote it."""

import json
from collections import Counter
from functools import cache

import numpy as np
import polars as pl
import pytest

from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.stages.assign import assign
from pipeline.detector.tracking.assembly import modelled_rows
from pipeline.detector.tracking.entities import identify
from pipeline.detector.tracking.tracker import Tracker
from pipeline.detector.training import train
from pipeline.records import Tally, read_files
from pipeline.records.simulator import DAY, HOUR, Attack, Office, simulate, simulate_flows
from tests.alerts.scenes import latest, revisions
from tests.flows import flows
from tests.office import END, observe

OFFICE = Office(hosts=12, days=5, seed=2, noise=True)
LEARNED = OFFICE.start + 3 * DAY
NOW = LEARNED + 9 * HOUR
HOST, PEER, FILES = OFFICE.address(0), "198.51.100.9", "10.0.0.12"
KINDS = {
    "scan": "scan",
    "flood": "burst",
    "guessing": "burst",
    "beacon": "beacon",
    "exfiltration": "upload",
}
ATTACKS = [Attack(kind, 3 * DAY + (9 + host) * HOUR, host) for host, kind in enumerate(KINDS)]
ZEEK, EXPORTER = "zeek", "goflow2"


@cache
def traffic(sensor):
    """The office's days to learn from, and the later ones with their attacks."""
    records = pl.concat((simulate if sensor == ZEEK else simulate_flows)(OFFICE, ATTACKS))
    cut = records.select(END > LEARNED).to_series().arg_true()[0]
    return records[:cut], records[cut:]


@cache
def checkpoint(sensor):
    return train(traffic(sensor)[0], DetectorSettings())


def alerts(records):
    detector = Detector(checkpoint(records["sensor"][0]), frozen=True)
    return latest(revisions(detector.process(records)))


def kinds(records):
    return [alert["rule"]["name"] for alert in alerts(records)]


def observed(records):
    """With room for every connection, so that none is forgotten while it goes on."""
    model = checkpoint(records["sensor"][0]).model.adjusted(DetectorSettings(table_memory_mb=256))
    return observe(Tracker(model), model, assign(model, records))


def one_way(count, **columns):
    """Rows of one flow from the client, as an exporter writes them."""
    unknown = dict.fromkeys(("dst_bytes", "dst_packets", "service"))
    usual = {"sensor": EXPORTER, "src_ip": HOST, "dst_ip": PEER, "src_port": 50_000, "ts": NOW}
    return flows(count, **unknown | usual | {"conn_state": "FSA"} | columns)


def reversed_ends(records):
    ends = [f"{end}_{name}" for end in ("src", "dst") for name in ("ip", "port", "local")]
    return records.with_columns(**dict(zip(ends, ends[3:] + ends[:3], strict=True)))


def exchange(count, sent, received, **columns):
    """Both directions, each given as its bytes and packets in a row."""
    request = one_way(count, src_bytes=sent[0], src_packets=sent[1], **columns)
    reply = one_way(count, src_bytes=received[0], src_packets=received[1], **columns)
    return pl.concat([request, reversed_ends(reply)]).sort("ts", maintain_order=True)


def cut(minutes, sent, received, seconds=60.0, **columns):
    """One connection, exported each minute."""
    flags = ["SA", *["A"] * (minutes - 2), "FA"]
    times = NOW + 60.0 * np.arange(minutes)
    return exchange(
        minutes, sent, received, ts=times, duration=seconds, conn_state=flags, **columns
    )


def read(tmp_path, rows):
    (tmp_path / "log").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return pl.concat(read_files([tmp_path / "log"], Tally()))


def zeek(sent, packets, answers, **fields):
    ends = {"id.orig_h": HOST, "id.orig_p": 50_000, "id.resp_h": PEER, "id.resp_p": 443}
    return {
        "ts": NOW, "uid": "C1", **ends, "proto": "tcp", "service": "ssl", "conn_state": "SF",
        "duration": 300.0, "orig_bytes": sent, "resp_bytes": 900, "history": "ShADadFf",
        "orig_pkts": packets, "resp_pkts": answers, "orig_ip_bytes": min(sent, packets * 1500),
    } | fields  # fmt: skip


def strongest(records):
    """The kind and the score of the strongest finding, whether or not it gives an alert."""
    (scored,) = Detector(checkpoint(records["sensor"][0]), frozen=True).process(records)
    return scored.findings.top_k(1, by="score")["kind", "score"].row(0)


def test_an_idle_connection_that_is_cut_each_minute_is_one_long_connection():
    idle = cut(900, (110, 1), (52, 1), seconds=0.0)
    assert strongest(idle)[0] == "long_connection"
    assert observed(idle).lasted[-1] == 899 * 60


def test_a_shell_that_is_cut_each_minute_scores_about_as_one_in_a_single_row():
    sliced = cut(600, (3000, 20), (500, 20))
    sizes = {"src_bytes": 600 * 3000, "dst_bytes": 600 * 500}
    whole = flows(1, ts=NOW, src_ip=HOST, dst_ip=PEER, duration=600 * 60.0, **sizes)
    assert kinds(sliced) == kinds(whole) == ["long_connection"]
    assert strongest(sliced)[1] == pytest.approx(strongest(whole)[1], rel=0.15)


def test_an_upload_that_is_cut_each_minute_is_one_upload():
    (alert,) = alerts(cut(45, (40_000_000, 27_000), (700_000, 13_000)))
    assert alert["rule"]["name"] == "upload"
    assert f"{HOST} sent 1.8 GB to {PEER}" in alert["message"]


@pytest.mark.parametrize("reply_first", [False, True])
def test_a_download_is_no_upload(reply_first):
    rows = cut(10, (1_800_000, 34_000), (100_000_000, 68_000))
    rows = rows.reverse().sort("ts", maintain_order=True) if reply_first else rows
    assert "upload" not in kinds(rows)


@pytest.mark.parametrize(("server", "port"), [(FILES, 445), (PEER, 443), (PEER, 8443)])
def test_replies_are_part_of_their_clients_connections(server, port):
    clients = [OFFICE.address(n % 12) for n in range(300)]
    times = NOW + np.sort(np.random.default_rng(0).uniform(0, 600, 300))
    ports = {"src_port": 40_000 + np.arange(300), "dst_port": port}
    rows = exchange(300, (1500, 10), (9000, 12), ts=times, src_ip=clients, dst_ip=server, **ports)
    assert set(identify(rows, ())["entity"]) == {f"{client} out" for client in clients}
    seen = observed(rows)
    assert (seen.opens.sum(), seen.modelled.sum(), seen.received.sum()) == (300, 300, 300 * 9000)
    assert not {"burst", "scan", "upload"} & set(kinds(rows))


@pytest.mark.parametrize("reply_first", [False, True])
@pytest.mark.parametrize("scanner_port", [40_000, 61_000])
def test_a_refused_probe_is_one_failure_whichever_row_comes_first(reply_first, scanner_port):
    ports = {"src_port": scanner_port, "dst_port": [22, 999, 5000, 50_001], "src_packets": 1}
    probes, refusals = (one_way(4, conn_state=flags, **ports) for flags in ("S", "RA"))
    rows = [probes, reversed_ends(refusals)]
    seen = observed(pl.concat(rows[::-1] if reply_first else rows))
    assert set(seen.records["entity"]) == {f"{HOST} out"}
    assert seen.opens.sum() == seen.unanswered.sum() == 4


def test_a_real_exporters_refused_connections_each_count_once(data):
    records = pl.concat(read_files([data / "formats/nfdump/nfdump-1.7.1.csv.gz"], Tally()))
    # The file lacks the SYN of some refusals.
    tried = [records.filter(conn_state="S"), reversed_ends(records.filter(conn_state="RA"))]
    attempts = pl.concat(tried).select("src_ip", "src_port", "dst_ip", "dst_port")
    seen = observed(records.with_columns(sensor=pl.lit(EXPORTER)))
    assert seen.unanswered.sum() == attempts.n_unique()
    assert set(seen.records.filter(seen.unanswered)["src_ip"]) == set(attempts["src_ip"])


def test_rows_that_a_missed_handshake_reversed_give_the_same_alerts():
    records = traffic(ZEEK)[1]
    drawn = np.random.default_rng(0).random(len(records)) < 0.02
    missed = pl.Series(drawn) & (
        (records["service"] == "ssl") & (records["dst_port"] == 443)
    ).fill_null(False)
    turned = reversed_ends(records).with_columns(
        src_bytes="dst_bytes", dst_bytes="src_bytes", src_packets="dst_packets",
        dst_packets="src_packets", conn_state=pl.lit("OTH"), midstream=True,
        service=pl.lit(None, pl.String),
    )  # fmt: skip
    mixed = pl.concat([records.filter(~missed), turned.filter(missed)]).sort("line")
    assert missed.sum() > 30

    def told(records):
        return sorted((a["rule"]["name"], a["rarepath"]["entity"]) for a in alerts(records))

    assert told(mixed) == told(records)


@pytest.mark.parametrize(
    ("group", "protocol"),
    [
        ("239.255.255.250", "udp"),
        ("ff02::fb", "udp"),
        ("224.0.0.22", "igmp"),
        ("10.0.1.255", "udp"),
        ("255.255.255.255", "udp"),
    ],
)
def test_chatter_has_a_direction_of_its_own_and_raises_nothing(group, protocol):
    chatter = flows(
        300, ts=NOW + 90.0 * np.arange(300), src_ip=HOST, dst_ip=group, proto=protocol,
        dst_port=1900 + np.arange(300) % 40, conn_state="S0", service=None, src_bytes=900_000,
        dst_bytes=0, dst_packets=0,
    )  # fmt: skip
    assert set(identify(chatter, ())["direction"]) == {"multicast"}
    assert not alerts(chatter)
    assert not alerts(chatter.with_columns(dst_port=pl.lit(1900, pl.Int32)))


def test_bytes_that_no_packets_could_carry_are_no_upload_but_a_lossy_capture_counts(tmp_path):
    assert "upload" not in kinds(read(tmp_path, [zeek(1_900_000_000, 3, 2)]))
    lossy = zeek(400_000_000, 30_000, 140_000, missed_bytes=355_000_000)
    assert "sent 400 MB" in alerts(read(tmp_path, [lossy]))[0]["message"]


@pytest.mark.parametrize("lag", [0, 1, 5])
@pytest.mark.parametrize("offset", [0.0, 0.4, 25.0])
def test_a_flow_that_two_exporters_see_counts_once(lag, offset):
    """The second one cuts `offset` seconds later, and its rows arrive `lag` minutes later."""

    def exported(first_cut):
        cuts = np.unique([0, *np.arange(first_cut, 600, 60), 600])
        seconds = np.diff(cuts)
        flags = ["SA", *["A"] * (len(seconds) - 2), "FA"]
        sizes = (seconds * 650_000).astype(int)
        return one_way(
            len(seconds), ts=NOW + cuts[:-1], duration=seconds, src_bytes=sizes, conn_state=flags
        )

    both = [
        exported(60.0).with_columns(at=END),
        exported(60 + offset).with_columns(at=END + 60 * lag),
    ]
    rows = pl.concat(both).sort("at").drop("at")
    seen = observed(rows)
    assert seen.opens.sum() == 1
    assert seen.sent_in_all[-1] == pytest.approx(390e6, rel=0.01)


def test_copies_of_a_whole_log_add_nothing():
    records = traffic(ZEEK)[1].filter(label="benign")
    once, twice = observed(records), observed(pl.concat([records, records]).sort("line"))
    assert (twice.opens.sum(), twice.sent.sum()) == (once.opens.sum(), once.sent.sum())
    assert twice.duplicate.sum() == once.duplicate.sum() + len(records)


def test_the_running_totals_of_an_open_connection_count_once(tmp_path):
    def row(seconds, sent, **fields):
        return zeek(sent, sent // 1400, sent // 2800, duration=seconds, **fields)

    so_far = {"_path": "open_conn", "conn_state": "S1", "history": "ShADad"}
    rows = [row(900.0, 30_000_000, **so_far), row(1800.0, 60_000_000, **so_far)]
    records = read(tmp_path, [*rows, row(2500.0, 390_000_000, _path="conn")])
    (alert,) = alerts(records)
    assert "sent 390 MB" in alert["message"]
    assert observed(records).modelled.tolist() == [False, False, True]


def test_sampled_flows_are_scaled(tmp_path):
    def row(minute):
        start, end = (int(NOW + 60 * minute + second) * 10**9 for second in (0, 59))
        return {
            "type": "IPFIX", "sampling_rate": 100, "time_flow_start_ns": start,
            "time_flow_end_ns": end, "bytes": 500_000, "packets": 340, "src_addr": HOST,
            "dst_addr": PEER, "proto": "TCP", "src_port": 50_000, "dst_port": 443, "tcp_flags": 16,
        }  # fmt: skip

    (alert,) = alerts(read(tmp_path, map(row, range(40))))
    assert "sent 2 GB" in alert["message"]


@pytest.mark.parametrize("shape", [{"midstream": True, "src_bytes": None}, {"proto": "udp"}])
def test_a_flood_from_one_port_is_not_taken_for_copies(shape):
    silent = {"conn_state": "OTH", "dst_bytes": 0, "dst_packets": 0, "duration": 0.0}
    flood = flows(1000, ts=NOW + np.arange(1000) / 2000, src_port=7, **silent | shape)
    seen = observed(flood)
    assert seen.opens.sum() == seen.modelled.sum() > 990


def test_equal_pieces_of_a_transfer_are_no_flood():
    assert observed(one_way(200, ts=NOW, duration=None, src_bytes=4096)).opens.sum() == 1


def test_a_port_that_is_used_again_opens_another_connection():
    again = flows(5, ts=NOW + 30.0 * np.arange(5), src_port=50_000)
    assert observed(again).opens.all()


def test_polls_from_one_port_are_apart_and_the_slices_of_a_tunnel_are_joined():
    def opened(seconds):
        times = NOW + 64.0 * np.arange(50)
        rows = one_way(50, ts=times, duration=seconds, proto="udp", conn_state=None)
        return observed(rows).opens.sum()

    assert (opened(0.05), opened(40.0)) == (50, 1)


def test_only_whole_connections_enter_the_sequence_of_states():
    records = traffic(EXPORTER)[1]
    seen = observed(records)
    np.testing.assert_array_equal(modelled_rows([identify(records, ())]), seen.modelled)
    assert seen.modelled.sum() == pytest.approx(len(traffic(ZEEK)[1]), rel=0.05)
    roomy = checkpoint(EXPORTER).adjusted(DetectorSettings(table_memory_mb=256))
    among_all, alone = (
        next(Detector(roomy, frozen=True).process(some)).records["window"].to_numpy()
        for some in (records, records.filter(seen.modelled))
    )
    np.testing.assert_array_equal(among_all[seen.modelled], alone)
    assert (among_all[~seen.modelled, :-1] == -1).all()


def test_a_log_of_replies_alone_still_trains():
    past = traffic(EXPORTER)[0]
    assert len(train(past.filter(identify(past, ())["turned"]), DetectorSettings()).model.contexts)


@pytest.mark.parametrize("sensor", [ZEEK, EXPORTER])
def test_the_office_gives_the_same_alerts_as_a_zeek_log_and_as_one_way_flows(sensor):
    found = Counter(
        (a["rarepath"]["entity"], a["rule"]["name"]) for a in alerts(traffic(sensor)[1])
    )
    for attack in ATTACKS:
        assert found.pop((f"{OFFICE.address(attack.host)} out", KINDS[attack.kind])) == 1
    assert found.total() <= DetectorSettings().budget * 2
    assert not {"scan", "burst", "beacon"} & {kind for _, kind in found}
