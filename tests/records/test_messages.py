import json

import pytest

from pipeline.records import limits, native_lines, parse_messages
from pipeline.records.formats.native import native_json
from pipeline.records.schema import FLOW_SCHEMA
from tests.records import samples as s
from tests.records.samples import jsonl, read, table

GOOD = json.dumps(s.ZEEK).encode()


def test_records_keep_their_order_message_and_line():
    several = jsonl(s.ZEEK, s.ZEEK_SSH) + "\r\nnonsense\n" + jsonl({"conn": s.ZEEK})
    pretty = json.dumps(s.ZEEK, indent=2)
    values = [several, GOOD.decode(), "\ufeff" + pretty, jsonl(s.SURICATA), pretty]
    parsed = parse_messages([value.encode() for value in values])
    assert parsed.frame.select("message", "line").rows() == [(0, 1), (0, 5), (1, 1), (2, 1), (4, 1)]
    assert parsed.frame.drop("message").schema == FLOW_SCHEMA
    assert parsed.skipped == 2
    assert [rejection[:2] for rejection in parsed.rejections] == [(0, 4)]


def test_kdd_lines_with_and_without_a_label():
    parsed = parse_messages([f"{s.KDD_ROW},smurf.\n{s.KDD_ROW}\n".encode(), s.KDD_ROW.encode()])
    rows = parsed.frame.select("message", "line", "label").rows()
    assert rows == [(0, 1, "smurf"), (0, 2, None), (1, 1, None)]


def test_other_sensors_are_skipped():
    parsed = parse_messages([GOOD, s.KDD_ROW.encode()], sensor="suricata")
    assert (parsed.frame, parsed.skipped_kinds) == (None, {"zeek records": 1, "kdd records": 1})


def test_no_message_at_all():
    parsed = parse_messages([])
    assert (parsed.frame, parsed.skipped, parsed.rejections) == (None, 0, [])


BAD = {
    "null": (None, "empty"),
    "empty": (b"", "empty"),
    "blank": (b" \n", "empty"),
    "only a byte-order mark": (b"\xef\xbb\xbf", "empty"),
    "binary": (bytes(range(256)), "binary"),
    "not utf-8": (b"\xff\xfe\xfd", "unknown format"),
    "json null": (b"null", "unknown format"),
    "no keys": (b"{}", "unknown format"),
    "a list": (b"[1, 2]", "unknown format"),
    "cut short": (GOOD[:-9], "not valid JSON"),
    "pretty and cut short": (json.dumps(s.ZEEK, indent=2).encode()[:-9], "not valid JSON"),
    "nan": (GOOD.replace(b"1.5", b"NaN"), "not valid JSON"),
    "overflow": (GOOD.replace(b"1.5", b"1e999"), "not valid JSON"),
    "deep": (b'{"a":' * 100_000 + b"1" + b"}" * 100_000, "not valid JSON"),
    "wrapped a thousand times": (b'{"a":' * 1000 + GOOD + b"}" * 1000, "limit of 8 levels"),
    "long": (GOOD.replace(b"ShAD", b"x" * limits.LINE_LENGTH), "limit of 1 MiB"),
    "huge": (b"x" * (limits.MESSAGE_BYTES + 1), "limit of 8 MiB"),
    "many lines": (b"x\n" * (limits.MESSAGE_LINES + 1), "limit of 100,000"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_message_is_rejected_once_with_its_reason(kind):
    value, reason = BAD[kind]
    parsed = parse_messages([GOOD, value, GOOD])
    [(message, line, given)] = parsed.rejections
    assert (message, line, parsed.frame["message"].to_list()) == (1, 1, [0, 2])
    assert reason in given


@pytest.mark.parametrize(
    "text",
    [
        jsonl(*(s.ZEEK | {"ts": s.START + n / 997, "duration": n / 7} for n in range(500))),
        jsonl(s.ZEEK | {"uid": 'a"\n\u2028é', "id.orig_h": "FE80::01", "local_resp": None}),
        table(s.ARGUS | {"Label": "Botnet"}),
        f"{s.KDD_ROW},smurf.\n" + s.KDD_ROW.replace("tcp,http", '6,"a,b"').replace("0.25", "1e-9"),
    ],
    ids=["times", "odd text", "labelled", "kdd"],
)
def test_native_records_read_back_the_same(text):
    frame = read(text).frame
    assert read(native_json(frame)).frame.drop("line").equals(frame.drop("line"))
    back = parse_messages(native_lines(frame)).frame
    assert back.drop("line", "label", "message").equals(frame.drop("line", "label"))
    assert back["label"].null_count() == back.height


@pytest.mark.parametrize(
    ("record", "naming"),
    [
        (s.ZEEK, lambda name: {"_system_name": name}),
        (s.SURICATA, lambda name: {"host": name}),
        (s.SURICATA, lambda name: {"host": {"name": name, "os": {}}}),
    ],
)
def test_sensors_are_named_and_no_name_costs_a_record(record, naming):
    names = ["east", "west", "x" * 1000, [{}], None, "east"]
    values = [json.dumps(record | naming(name)).encode() for name in names]
    parsed = parse_messages([*values, json.dumps(record).encode()])
    assert parsed.observers == {"east": [0, 5], "west": [1]}
    assert parsed.frame.drop("message").n_unique() == 1
    assert len(parsed.frame) == 7


@pytest.mark.parametrize(
    "unread",
    [s.SURICATA | {"host": "west"}, s.ZEEK | {"_system_name": "west", "id.orig_h": "nowhere"}],
)
@pytest.mark.parametrize(
    ("naming", "expected"), [({"_system_name": "east"}, {"east": [0]}), ({}, {})]
)
def test_a_record_that_is_skipped_or_rejected_names_no_sensor(unread, naming, expected):
    parsed = parse_messages([json.dumps(record).encode() for record in (s.ZEEK | naming, unread)])
    assert parsed.observers == expected
