"""Who contacted whom, and whether it failed, from the sensor's own words to the leads."""

import polars as pl
import pytest

from pipeline.hunt import hunt
from pipeline.records.connections import FAILED, INCIDENTAL, oriented
from pipeline.records.kinds import FLOWS
from tests.records import samples as s
from tests.records.samples import jsonl, read

HOST = s.CONNECTION["src_ip"]
ANSWERED, FAILS, NO_CONTACT = "answered", "failed", "incidental"


def zeek(state, history, sent=(0, 1), received=(0, 0), **fields):
    """Each direction is given as its bytes of payload and its packets."""
    names = ("orig_bytes", "orig_pkts", "resp_bytes", "resp_pkts")
    counts = dict(zip(names, (*sent, *received), strict=True))
    uncounted = {"orig_ip_bytes": None, "resp_ip_bytes": None, "service": None}
    return s.ZEEK | {"conn_state": state, "history": history} | counts | uncounted | fields


def icmp(type, code, sent=(64, 1), received=(0, 0)):
    return zeek("OTH", None, sent, received, proto="icmp") | {"id.orig_p": type, "id.resp_p": code}


def suricata(src_flags, dst_flags, sent, received=(0, 0)):
    names = ("bytes_toserver", "pkts_toserver", "bytes_toclient", "pkts_toclient")
    flow = s.SURICATA["flow"] | dict(zip(names, (*sent, *received), strict=True))
    flags = {"tcp_flags_ts": src_flags, "tcp_flags_tc": dst_flags}
    return s.SURICATA | {"flow": flow, "tcp": flags}


def netflow(src_port, dst_port, size, packets=1, flags="", proto=6):
    ports = {"src_port": src_port, "dst_port": dst_port, "proto": proto}
    return s.NFDUMP | ports | {"in_bytes": size, "in_packets": packets, "tcp_flags": flags}


UPLOAD = zeek("SF", "ShADaFf", (50_000, 40), (0, 22))
HALF_SEEN = zeek("SH", "SADF", (700, 9))
UNSOLICITED = zeek("RSTO", "^hR", (0, 1), (0, 1))
SOLICITATION = icmp(135, 136, (24, 1), (16, 1))

OUTCOMES = {
    "an upload with no payload back": (UPLOAD, ANSWERED),
    "an upload that the server resets": (UPLOAD | {"conn_state": "RSTR"}, ANSWERED),
    "a probe of an open port": (zeek("RSTO", "ShR", (0, 2), (0, 1)), FAILS),
    "a refusal": (zeek("REJ", "Sr", (0, 1), (0, 1)), FAILS),
    "a SYN": (zeek("S0", "S"), FAILS),
    "a SYN with data": (zeek("S0", "SD", (200, 3)), FAILS),
    "an ACK scan": (zeek("OTH", "A"), FAILS),
    "a FIN scan": (zeek("SH", "F"), FAILS),
    "replies unseen": (HALF_SEEN, ANSWERED),
    "replies unseen, and no history": (HALF_SEEN | {"history": None}, ANSWERED),
    "replies unseen, and no end": (zeek("S0", "SAD", (700, 9)), ANSWERED),
    "replies unseen by Suricata": (suricata("1b", "00", (60_000, 900)), ANSWERED),
    "a SYN seen by Suricata": (suricata("02", "00", (222, 3)), FAILS),
    "requests unseen": (zeek("SHR", "^hadf", (0, 0), (5000, 8)), ANSWERED),
    "the reset of an unsolicited SYN-ACK": (UNSOLICITED, NO_CONTACT),
    "the same, not turned by Zeek": (zeek("REJ", "Hr", (0, 1), (0, 1)), NO_CONTACT),
    "the same, seen by Suricata": (suricata("04", "12", (54, 1), (60, 1)), NO_CONTACT),
    "a reset from nowhere": (zeek("RSTRH", "^r", (0, 0), (0, 1)), NO_CONTACT),
    "a one-way SYN-ACK": (netflow(80, 50_000, 44, flags="...A..S."), NO_CONTACT),
    "a one-way reset": (netflow(50_000, 80, 40, flags=".....R.."), NO_CONTACT),
    "a download's one-way ACKs": (netflow(50_000, 80, 52_000, 1000, "...AP.S."), ANSWERED),
    "port unreachable": (icmp(3, 3), NO_CONTACT),
    "neighbour discovery": (SOLICITATION, NO_CONTACT),
    "a tunnel in echo replies": (icmp(0, 0, (20_000_000, 20_000)), ANSWERED),
    "a lost ping": (icmp(8, 0), FAILS),
}


@pytest.mark.parametrize("case", OUTCOMES)
def test_the_outcome_of_a_row(case):
    record, expected = OUTCOMES[case]
    outcome = pl.when(INCIDENTAL).then(pl.lit(NO_CONTACT)).when(FAILED).then(pl.lit(FAILS))
    found = oriented(read(jsonl(record)).frame).select(outcome.otherwise(pl.lit(ANSWERED)))
    assert found.item() == expected


def test_every_type_and_code_of_icmp_is_one_port():
    rows = read(jsonl(icmp(8, 0), icmp(3, 3), icmp(136, 135), icmp(128, 129))).frame
    assert len(set(FLOWS.port_keys(rows))) == 1
    assert rows.select(FLOWS.port_name).to_series().to_list() == ["icmp"] * 4


@pytest.mark.parametrize(
    ("dst_port", "size", "turned"),
    [(50_000, 120, True), (50_000, 28, False), (161, 88, False), (1000, 60, False)],
)
def test_a_datagram_from_port_53_is_a_reply_only_if_it_can_be_one(dst_port, size, turned):
    rows = read(jsonl(netflow(53, dst_port, size, proto=17))).frame
    assert oriented(rows)["turned"].item() == turned


def leads(records):
    """The kinds of the leads in these records."""
    return {lead["rule"]["name"] for lead in hunt(read(jsonl(*records)).frame)}


def every_five_minutes(record):
    first_port, step = record["id.orig_p"], record["proto"] != "icmp"
    return [
        record | {"ts": s.START + 300 * n, "uid": f"C{n}", "id.orig_p": first_port + step * n}
        for n in range(288)
    ]


def on_many_ports(record):
    return [record | {"ts": s.START + 6 * n, "id.resp_p": 40_000 + 17 * n} for n in range(80)]


@pytest.mark.parametrize("record", [UNSOLICITED, icmp(3, 3), SOLICITATION])
def test_regular_rows_that_contact_nobody_are_no_lead(record):
    assert "beacon" in leads(every_five_minutes(s.ZEEK))
    assert leads(every_five_minutes(record)) == set()


@pytest.mark.parametrize("record", [UPLOAD, HALF_SEEN])
def test_answered_connections_to_many_ports_are_no_scan(record):
    assert "scan" in leads(on_many_ports(zeek("S0", "S")))
    assert "scan" not in leads(on_many_ports(record))


def test_a_udp_scan_from_port_53_is_charged_to_the_scanner():
    ends = {"dst4_addr": "10.0.0.9"}
    probes = [netflow(53, port, 28, proto=17) | ends for port in range(60, 3000, 10)]
    rows = oriented(read(jsonl(*probes)).frame)
    assert rows["src_ip"].unique().to_list() == [HOST]
    assert rows.select(FAILED).to_series().all()
    assert leads(probes) == {"scan"}
