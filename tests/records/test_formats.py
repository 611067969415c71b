import json
import random

import pytest

from pipeline.errors import RarepathError
from pipeline.records.schema import FLOW_DEFAULTS, FLOW_SCHEMA, KDD_FEATURES, KDD_SCHEMA
from tests.records import samples as s
from tests.records.samples import jsonl, read, row, table, zeek_log

NO_ZEEK = dict.fromkeys(("service", "id", "src_local", "dst_local"))
ONE_WAY = NO_ZEEK | {"dst_bytes": None, "dst_packets": None, "conn_state": "FSA"}
EVE = {"service": "ssl", "id": "2152510083670608"}
AWS = ONE_WAY | {"ts": 1709647200, "duration": 2, "conn_state": None}
NESTED_ID = {key: value for key, value in s.ZEEK.items() if not key.startswith("id.")} | {
    "id": {key[3:]: value for key, value in s.ZEEK.items() if key.startswith("id.")}
}
UNINGESTED = s.ECS | {
    "@timestamp": "2024-03-05T15:00:00.000Z",
    "event": {"dataset": "zeek.connection"},
    "temp": {"duration": 1.5},
    "zeek": s.ECS["zeek"] | {"connection": s.ECS["zeek"]["connection"] | {"ts": s.START}},
}
EVE_ECS = {
    "@timestamp": "2024-03-05T15:00:00.000Z",
    "source": {"ip": "10.0.0.5", "port": 50000},
    "destination": {"ip": "192.0.2.7", "port": 443},
    "network": {"transport": "TCP"},
    "suricata": {
        "eve": {k: s.SURICATA[k] for k in ("event_type", "flow_id", "app_proto", "flow", "tcp")}
    },
}
PMACCT_CSV = {
    "ip_src": "src_ip", "ip_dst": "dst_ip", "port_src": "src_port", "port_dst": "dst_port",
    "ip_proto": "protocol",
}  # fmt: skip


def flat(record, prefix=""):
    pairs = {}
    for key, value in record.items():
        pairs |= (
            flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return pairs


# The text, its sensor, and how its record differs from samples.CONNECTION.
FORMS = {
    "zeek tsv": (zeek_log(s.ZEEK), "zeek", {}),
    "zeek tsv without a header": (row(s.ZEEK, "\t"), "zeek", {}),
    "zeek csv": (table(s.ZEEK), "zeek", {}),
    "zeek reordered": (table(dict(reversed(s.ZEEK.items()))), "zeek", {}),
    "zeek json": (jsonl(s.ZEEK), "zeek", {}),
    "zeek tagged": (jsonl({"conn": s.ZEEK}), "zeek", {}),
    "zeek nested": (jsonl(NESTED_ID), "zeek", {}),
    "zeek shouted": (
        jsonl({key.upper().replace(".", "_"): value for key, value in s.ZEEK.items()}),
        "zeek",
        {},
    ),
    "zeek with one name twice": (jsonl(NESTED_ID | {"ID": {}, "TS": 0}), "zeek", {}),
    "zeek pretty": (json.dumps(s.ZEEK, indent=2), "zeek", {}),
    "ecs": (jsonl(s.ECS), "zeek-filebeat", {}),
    "ecs flattened": (jsonl(flat(s.ECS)), "zeek-filebeat", {}),
    "ecs before ingestion": (jsonl(UNINGESTED), "zeek-filebeat", {}),
    "suricata from filebeat": (jsonl(EVE_ECS), "suricata", NO_ZEEK | EVE),
    "pmacct json": (jsonl(s.PMACCT), "pmacct", ONE_WAY),
    "pmacct csv": (
        table({PMACCT_CSV.get(k, k).upper(): v for k, v in s.PMACCT.items()}),
        "pmacct",
        ONE_WAY,
    ),
    "pmacct with no end": (
        jsonl(s.PMACCT | {"timestamp_end": "1970-01-01 01:00:00.000000"}),
        "pmacct",
        ONE_WAY | {"duration": None},
    ),
    "suricata": (jsonl(s.SURICATA), "suricata", NO_ZEEK | EVE),
    "suricata csv": (table(flat(s.SURICATA)), "suricata", NO_ZEEK | EVE),
    "suricata netflow": (jsonl(s.NETFLOW), "suricata-netflow", ONE_WAY | EVE),
    "nfdump json": (json.dumps([s.NFDUMP], indent=0), "nfdump", ONE_WAY),
    "nfdump csv": (table(s.NFDUMP_CSV), "nfdump", ONE_WAY),
    "nfdump new csv": (table(s.NFDUMP_NEW_CSV), "nfdump", ONE_WAY | {"conn_state": None}),
    "nfdump with points": (table(s.NFDUMP_CSV | {"dp": "443.0", "pr": "6.0"}), "nfdump", ONE_WAY),
    "goflow2": (jsonl(s.GOFLOW2), "goflow2", ONE_WAY),
    "goflow2 v1": (jsonl(s.GOFLOW2_V1), "goflow2", ONE_WAY),
    "goflow2 with no flow times": (
        jsonl(s.GOFLOW2 | {"time_flow_start_ns": 0, "time_flow_end_ns": 0}),
        "goflow2",
        ONE_WAY | {"ts": 1709647260, "duration": None},
    ),
    "argus": (table(s.ARGUS), "argus", NO_ZEEK),
    "argus tsv": (table(s.ARGUS, separator="\t"), "argus", NO_ZEEK),
    "aws": (table(s.AWS, separator=" "), "aws-vpc", AWS),
    "aws without a header": (row(s.AWS, " "), "aws-vpc", AWS),
    "aws reject": (table(s.AWS | {"action": "REJECT"}), "aws-vpc", AWS | {"conn_state": "REJ"}),
    "cicflowmeter": (
        table(s.CIC),
        "cicflowmeter",
        NO_ZEEK | {"ts": 1709647200, "conn_state": None},
    ),
    "native json": (jsonl(s.NATIVE), "native", {}),
    "native csv": (table(s.NATIVE | {"sensor": "argus"}), "argus", {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_connection_is_the_same_in_every_form(form):
    text, sensor, differences = FORMS[form]
    result = read(text)
    assert result.frame.schema == FLOW_SCHEMA
    assert result.records == [
        FLOW_DEFAULTS | s.CONNECTION | differences | {"sensor": sensor, "label": None}
    ]
    assert (result.tally.skipped, result.rejections) == (0, [])


@pytest.mark.parametrize(
    ("text", "ports"),
    [
        (table(s.ARGUS | {"Proto": "icmp", "Sport": "0x0403", "Dport": "0x7208"}), (3, 4)),
        (
            table(s.ARGUS | {"Proto": "ipv6-icmp", "SrcAddr": "::", "Sport": 135, "Dport": 0}),
            (135, 0),
        ),
        (table(s.ARGUS | {"Proto": "icmp", "Sport": "", "Dport": ""}), (None, None)),
        (table(s.NFDUMP_CSV | {"pr": "ICMP", "sp": 0, "dp": 778}), (3, 10)),
        (table(s.NFDUMP_NEW_CSV | {"proto": 1, "srcPort": 0, "dstPort": "3.10"}), (3, 10)),
        (jsonl(s.NFDUMP | {"proto": 58, "icmp_type": 1, "icmp_code": 4}), (1, 4)),
        (jsonl(s.GOFLOW2 | {"proto": "ICMP", "src_port": 0, "dst_port": 2048}), (8, 0)),
        (jsonl(s.SURICATA | {"proto": "IPv6-ICMP", "icmp_type": 128, "icmp_code": 0}), (128, 0)),
    ],
)
def test_icmp_has_its_type_and_code_for_ports(text, ports):
    assert read(text).frame.select("proto", "src_port", "dst_port").rows() == [("icmp", *ports)]


@pytest.mark.parametrize(
    ("flags", "state"),
    {
        "S_": "S0", "S_RA": "REJ", "SPA_SA": "S1", "FSA_SA": "S2", "SA_FSA": "S3", "FSRA_FSA": "SF",
        "SRA_SA": "RSTO", "SA_SRA": "RSTR", "SR_": "RSTOS0", "_SRA": "RSTRH", "FS_": "SH",
        "_FSA": "SHR", "PA_PA": "OTH",
    }.items(),
)  # fmt: skip
def test_flags_give_zeeks_state(flags, state):
    bits = {"F": 1, "S": 2, "R": 4, "P": 8, "A": 16}
    sent, received = (f"{sum(map(bits.get, side)):02x}" for side in flags.split("_"))
    eve = s.SURICATA | {"tcp": {"tcp_flags_ts": sent, "tcp_flags_tc": received}}
    for text in (table(s.ARGUS | {"State": flags}), jsonl(eve)):
        assert read(text).frame["conn_state"].to_list() == [state]


def test_udp_is_answered_or_not():
    udp = s.ARGUS | {"Proto": "udp", "State": "CON"}
    assert read(table(udp, udp | {"TotPkts": 9})).frame["conn_state"].to_list() == ["SF", "S0"]


def test_a_probe_with_unset_fields_is_kept():
    unset = dict.fromkeys(("duration", "orig_bytes", "resp_bytes", "service"))
    absent = {key: value for key, value in s.ZEEK.items() if key not in unset}
    for text in (zeek_log(s.ZEEK | unset), jsonl(s.ZEEK | unset), jsonl(absent)):
        frame = read(text).frame.select("duration", "src_bytes", "service", "src_packets")
        assert frame.rows() == [(None, None, None, 9)]


def test_labels():
    pairs = [("Benign", "DNS"), ("Malicious", "C&C"), ("Malicious", "(empty)"), ("Background", "-")]
    text = zeek_log(*(s.ZEEK | {"label": label, "detailedlabel": more} for label, more in pairs))
    assert read(text).frame["label"].to_list() == ["benign", "C&C", "Malicious", None]
    ctu = ["flow=From-Normal-V42", "flow=From-Botnet-V42", "flow=Background-UDP", "flow=To-Botnet"]
    labels = read(table(*(s.ARGUS | {"Label": label} for label in ctu))).frame["label"]
    assert labels.to_list() == ["benign", "From-Botnet-V42", None, None]


def test_label_columns_joined_by_three_spaces():
    text = zeek_log(s.ZEEK | {"x   label   detailed-label": "-   Malicious   DDoS"})
    assert read(text).frame["label"].to_list() == ["DDoS"]


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        (jsonl(s.ZEEK_SSH, {"dns": s.ZEEK_SSH}, s.ZEEK), {"records of other Zeek logs": 2}),
        (zeek_log(s.ZEEK_SSH) + zeek_log(s.ZEEK), {"records of other Zeek logs": 1}),
        (
            jsonl(s.ZEEK, s.SURICATA, s.NETFLOW),
            {"suricata records": 1, "suricata-netflow records": 1},
        ),
        (jsonl(s.SURICATA | {"event_type": "alert"}, s.SURICATA), {"other Suricata events": 1}),
        (
            table(s.ARGUS, s.ARGUS | {"Proto": "man"}, s.ARGUS | {"SrcAddr": "00:1b:00:00:00:01"}),
            {"summaries": 1, "flows that are not IP": 1},
        ),
        (
            table(s.NFDUMP_CSV) + "Summary\nflows,bytes,avg_bps,avg_bpp\n1,700,3733,77\n",
            {"summaries": 1},
        ),
        (
            table(s.AWS, s.AWS | {"srcaddr": "-", "log-status": "NODATA"}),
            {"intervals with no data": 1},
        ),
    ],
)
def test_what_is_no_connection_of_the_runs_sensor_is_skipped(text, skipped):
    tally = read(text).tally
    assert (tally.read, tally.skipped_kinds, tally.rejected) == (1, skipped, 0)


def test_format_settles_a_record_with_the_names_of_two():
    both = jsonl(s.ZEEK | s.NATIVE | {"src_ip": "10.9.9.9"})
    assert read(both).frame["src_ip"][0] == "10.0.0.5"
    assert read(both, format="native").frame["src_ip"][0] == "10.9.9.9"


def test_format_does_not_turn_other_logs_into_connections():
    tally = read(jsonl(s.SURICATA, s.ZEEK_SSH, s.ZEEK), format="zeek").tally
    assert (tally.read, tally.skipped) == (1, 2)
    with pytest.raises(RarepathError, match="unknown format 'bro'; choose from argus"):
        read(jsonl(s.ZEEK), format="bro")


def test_kdd_rows_of_41_42_and_43_cells():
    unseen = s.KDD_ROW.replace("http", "Brand_New")
    frame = read(f"{s.KDD_ROW}\n{s.KDD_ROW},normal.\n{unseen},smurf,21\n").frame
    assert frame.schema == KDD_SCHEMA
    assert frame.select(
        "duration", "service", "count", "dst_host_srv_rerror_rate", "label"
    ).rows() == [
        (3, "http", 7, 0.25, None),
        (3, "http", 7, 0.25, "benign"),
        (3, "Brand_New", 7, 0.25, "smurf"),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_repeated_kdd_rows_are_each_read_or_rejected_at_their_own_line(seed):
    def bytes_sent(cell):
        return s.KDD_ROW.replace(",200,", f",{cell},")

    rng = random.Random(seed)
    cells = [1]
    for _ in range(40):
        cells += [rng.choice([1, 2, 3, "many", -1])] * rng.randint(1, 4)
    found = read("".join(f"{bytes_sent(cell)}\n" for cell in cells))
    lines = list(enumerate(cells, 1))
    good = [(line, cell) for line, cell in lines if cell in (1, 2, 3)]
    assert found.frame.select("line", "src_bytes").rows() == good
    bad = [(line, f"src_bytes '{cell}'") for line, cell in lines if cell in ("many", -1)]
    assert [(line, reason.partition(" is ")[0]) for line, reason in found.rejections] == bad


def test_kdd_under_a_header_as_arff_and_as_json():
    expected = read(f"{s.KDD_ROW},smurf\n").records
    named = dict(zip(KDD_FEATURES, s.KDD_ROW.split(","), strict=True))
    backwards = dict(reversed((named | {"class": "smurf"}).items()))
    attributes = "".join(f"@attribute '{name}' real\n" for name in backwards)
    for text in (
        table(named | {"xAttack": "smurf"}),
        table(backwards | {"protocol_type": "TCP", "flag": "sf"}),
        f"% 1.0\n@relation 'KDD'\n{attributes}@data\n{row(backwards)}",
        jsonl(backwards),
    ):
        result = read(text)
        assert (result.records, result.rejections) == (expected, [])
