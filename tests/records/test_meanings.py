"""Values that a sensor writes one way and means another."""

import gzip

import pytest

from pipeline.records import stream
from pipeline.records.conn_state import UNANSWERED
from tests.records import samples as s
from tests.records.samples import jsonl, read, row, table, zeek_log

HOUR = 3600
WRAPPED = s.ZEEK | {
    "orig_bytes": 1_900_000_000,
    "orig_pkts": 3,
    "orig_ip_bytes": 156,
    "resp_pkts": 1,
}
TOTALS = {k: v for k, v in s.ARGUS.items() if k not in ("SrcBytes", "SrcPkts")}
OLD_NFDUMP = {k: v for k, v in s.NFDUMP.items() if k not in ("first", "last")}
NO_HISTORY = s.ZEEK | {"history": None}

CASES = {
    "wrapped sequence numbers": (zeek_log(WRAPPED), {"src_bytes": 36, "dst_bytes": 5200}),
    "wrapped and called a gap": (
        zeek_log(WRAPPED | {"missed_bytes": 1_899_999_000}),
        {"src_bytes": 36},
    ),
    "wrapped in the reply": (jsonl(s.ZEEK | {"resp_bytes": 2**31}), {"dst_bytes": 5624 - 8 * 40}),
    "wrapped with no IP bytes": (
        jsonl(WRAPPED | {"orig_ip_bytes": None}),
        {"src_bytes": 3 * 65_495},
    ),
    "lost packets": (
        zeek_log(s.ZEEK | {"orig_bytes": 9_000_000, "missed_bytes": 8_999_000}),
        {"src_bytes": 9_000_000},
    ),
    "only the ACKs seen": (
        zeek_log(s.ZEEK | {"orig_bytes": 9_000_000, "resp_pkts": 3000}),
        {"src_bytes": 9_000_000},
    ),
    "offloaded segments": (
        zeek_log(s.ZEEK | {"orig_bytes": 500_000, "orig_ip_bytes": None, "resp_pkts": 0}),
        {"src_bytes": 500_000},
    ),
    "packets not counted": (
        zeek_log(WRAPPED | {"orig_pkts": 0, "resp_pkts": 0}),
        {"src_bytes": 1_900_000_000},
    ),
    "sampled goflow2": (
        jsonl(s.GOFLOW2 | {"sampling_rate": 100}),
        {"src_bytes": 70_000, "src_packets": 900, "dst_bytes": None},
    ),
    "sampled goflow2 v1": (jsonl(s.GOFLOW2_V1 | {"SamplingRate": 100}), {"src_bytes": 70_000}),
    "unsampled goflow2": (jsonl(s.GOFLOW2 | {"sampling_rate": 0}), {"src_bytes": 700}),
    "sampled pmacct": (jsonl(s.PMACCT | {"sampling_rate": 100}), {"src_bytes": 70_000}),
    "sampled native": (jsonl(s.NATIVE | {"sampling_rate": 10}), {"dst_bytes": 52_000}),
    "nfdump, which has scaled": (jsonl(s.NFDUMP | {"sampled": 1}), {"src_bytes": 700}),
    "open by header": ("#path\topen_conn\n" + zeek_log(s.ZEEK), {"open": True, "id": "Cabc1"}),
    "open by _path": (jsonl(s.ZEEK | {"_path": "conn_long"}), {"open": True}),
    "open by tag": (jsonl({"open_conn": s.ZEEK, "sensor": "edge"}), {"open": True}),
    "closed after open": (
        "#path\topen_conn\n#fields\tts\tuid\n" + zeek_log(s.ZEEK),
        {"open": False},
    ),
    "no handshake": (zeek_log(s.ZEEK | {"history": "DadFf"}), {"midstream": True}),
    "SYN-ACK from the supposed client": (
        zeek_log(s.ZEEK | {"history": "HadD"}),
        {"midstream": True},
    ),
    "turned round by Zeek": (zeek_log(s.ZEEK | {"history": "^hADad"}), {"midstream": False}),
    "no history": (zeek_log(NO_HISTORY | {"conn_state": "OTH"}), {"midstream": True}),
    "UDP has no handshake": (
        zeek_log(s.ZEEK | {"proto": "udp", "history": "Dd"}),
        {"midstream": False},
    ),
    "suricata midstream": (
        jsonl(s.SURICATA | {"tcp": {"tcp_flags_ts": "18", "tcp_flags_tc": "18"}}),
        {"midstream": True},
    ),
    "argus in doubt": (table(s.ARGUS | {"Dir": "<?>", "State": "CON"}), {"midstream": True}),
    "cic without SYN": (table(s.CIC | {"SYN Flag Count": 0}), {"midstream": True}),
    "gre": (jsonl(s.ZEEK | {"proto": "unknown_transport", "ip_proto": 47}), {"proto": "gre"}),
    "services": (jsonl(s.ZEEK | {"service": "ssl,http"}), {"service": "http,ssl"}),
    "aws gateway": (
        table(s.AWS | {"pkt-srcaddr": "-", "pkt-dstaddr": "203.0.113.5"}),
        {"src_ip": "10.0.0.5", "dst_ip": "203.0.113.5"},
    ),
    "aws SYN and data": (table(s.AWS | {"tcp-flags": 2}), {"unanswered": False}),
    "aws SYN sent again": (
        table(s.AWS | {"tcp-flags": 2, "packets": 3, "bytes": 180}),
        {"unanswered": True},
    ),
    "aws rejected ping": (
        row(s.AWS | {"protocol": 1, "srcport": 0, "dstport": 0, "action": "REJECT"}, " "),
        {"unanswered": True, "src_port": None},
    ),
    "argus totals": (table(TOTALS), {"src_bytes": 5900, "src_packets": 17, "dst_bytes": None}),
    "argus totals unanswered": (table(TOTALS | {"State": "REQ"}), {"dst_packets": 0}),
    "argus SPI": (
        table(s.ARGUS | {"Proto": 50, "Sport": "", "Dport": "0x12345678"}),
        {"proto": "esp", "dst_port": None},
    ),
    "argus refused": (
        table(s.ARGUS | {"State": "RST", "TotPkts": 2, "SrcPkts": 1}),
        {"conn_state": "REJ"},
    ),
    "argus reset later": (table(s.ARGUS | {"State": "RST"}), {"unanswered": False}),
    "nfdump 1.6": (
        jsonl(
            OLD_NFDUMP | {"t_first": "2024-03-05T14:00:00.5", "t_last": "2024-03-05T14:00:00.80"}
        ),
        {"ts": 1709647200.005, "duration": 0.075},
    ),
    "nfdump probe without flags": (
        table(s.NFDUMP_NEW_CSV | {"packets": 1, "bytes": 44}),
        {"unanswered": True},
    ),
    "nfdump data without flags": (table(s.NFDUMP_NEW_CSV | {"packets": 1}), {"unanswered": False}),
    "nfdump firewall": (
        table(s.NFDUMP_CSV | {"ipkt": 0, "obyt": 9000}),
        {"dst_bytes": 9000, "src_packets": None, "unanswered": False},
    ),
    "nfdump counts a SYN again as it leaves": (
        table(s.NFDUMP_CSV | {"flg": "......S.", "ipkt": 1, "ibyt": 60, "opkt": 1, "obyt": 60}),
        {"dst_bytes": None, "dst_packets": None, "unanswered": True},
    ),
    "pmacct's flags as a list": (
        jsonl(s.PMACCT | {"tcp_flags": ["ACK", "PSH", "RST"]}),
        {"conn_state": "RA"},
    ),
    "pmacct's markers": (
        jsonl({"event_type": "purge_init", "writer_id": "k/1"}, s.PMACCT | {"writer_id": "k/1"}),
        {"conn_state": "FSA"},
    ),
    "nfdump unset clock": (
        table(s.NFDUMP_CSV | {"ts": "1970-01-02 03:00:00", "tr": "2024-03-05 14:00:00.25"}),
        {"ts": s.START},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_meaning(case):
    text, expected = CASES[case]
    assert read(text).frame.with_columns(unanswered=UNANSWERED)[list(expected)].to_dicts() == [
        expected
    ]


def test_the_name_of_a_file_tells_open_connections(tmp_path):
    path = tmp_path / "open_conn.09:00:00-10:00:00.log"
    path.write_text(jsonl(s.ZEEK | {"conn_state": "S1"}, s.ZEEK))
    assert read(path).frame["open"].to_list() == [True, False]


def test_pmaccts_markers_are_not_rejected():
    marker = {"event_type": "purge_close", "writer_id": "k/1", "purged_entries": 1, "duration": 0}
    for text in (jsonl(s.PMACCT, marker), f"--START (7)--\n{table(s.PMACCT)}--END (7)--\n"):
        tally = read(text).tally
        assert (tally.read, tally.rejected) == (1, 0)


def test_each_exporters_out_counters_are_replies_or_the_same_direction_again():
    def flow(exporter, sent, out, **fields):
        counts = {"in_packets": 1, "out_packets": 1, "in_bytes": sent, "out_bytes": out}
        return s.NFDUMP | {"ip4_router": exporter} | counts | fields

    ntp, dns = {"proto": 17, "dst_port": 123}, {"proto": 17, "dst_port": 53}
    repeating = [flow("10.0.0.1", 76, 76, **ntp), flow("10.0.0.1", 70, 70, **dns)]
    two_way = [flow("10.0.0.2", 76, 76, **ntp), flow("10.0.0.2", 70, 150, **dns)]
    only_ntp = [flow("10.0.0.3", 76, 76, **ntp)]
    found = read(jsonl(*repeating, *two_way, *only_ntp)).frame["dst_bytes"].to_list()
    assert found == [None, None, 76, 150, 76]


def test_a_sample_of_arp_is_skipped():
    tally = read(
        jsonl(s.GOFLOW2, s.GOFLOW2 | {"etype": "ARP", "src_addr": "", "dst_addr": ""})
    ).tally
    assert (tally.read, tally.skipped, tally.rejected) == (1, 1, 0)


def cic(*times):
    """Each time is a day of March 2024 and a clock, like `5 1:30`."""
    stamps = (time.replace(" ", "/03/2024 ") for time in times)
    return table(*(s.CIC | {"Timestamp": stamp} for stamp in stamps))


@pytest.mark.parametrize("piece_bytes", [stream.PIECE_BYTES, 100])
@pytest.mark.parametrize(
    ("written", "hours"),
    [
        (
            ["5 9:00", "5 12:30", "5 1:00", "5 12:45", "5 5:00", "6 9:00"],
            [9, 12.5, 13, 12.75, 17, 33],
        ),
        (["5 9:00", "5 3:30", "5 11:00", "6 12:30", "6 1:00"], [9, 15.5, 23, 24.5, 25]),
        (["5 0:30", "5 11:00", "5 1:00", "5 13:00"], [0.5, 11, 1, 13]),
        (["5 1:00", "5 11:00"], [1, 11]),
    ],
)
def test_a_clock_without_am_or_pm_is_settled_by_the_order(written, hours, piece_bytes, monkeypatch):
    monkeypatch.setattr(stream, "PIECE_BYTES", piece_bytes)
    midnight = 1709596800
    assert [(ts - midnight) / HOUR for ts in read(cic(*written)).frame.sort("line")["ts"]] == hours


def test_a_clock_that_the_order_cannot_settle_is_refused():
    result = read(cic("4 9:00", *["5 9:00", "5 4:00"] * 3))
    assert result.tally.read == 1
    assert all("has no AM or PM" in reason for _, reason in result.rejections)


def test_lossy_captures_keep_their_bytes(data):
    for path in (data / "attacks").glob("*/*.gz"):
        with gzip.open(path, "rt") as file:
            rows = [line.split("\t") for line in file if not line.startswith("#")]
        written = [tuple(None if cell == "-" else int(cell) for cell in r[9:11]) for r in rows]
        assert read(path).frame.select("src_bytes", "dst_bytes").rows() == written
