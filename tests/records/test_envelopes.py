import csv
import io
import json

import pytest

from pipeline.records import limits, parse_messages
from tests.records import samples as s
from tests.records.samples import jsonl, read, row

SHIPPED = {"@timestamp": "2030-01-01T00:00:00Z", "ts": 1893456000, "host": {"name": "edge"}}
TEXTS = {
    "zeek": json.dumps(s.ZEEK),
    "eve": json.dumps(s.SURICATA),
    "zeek tsv": row(s.ZEEK, "\t").strip(),
    "aws": row(s.AWS, " ").strip(),
    "kdd": s.KDD_ROW,
}
AROUND_TEXT = {
    "message": lambda text: json.dumps(SHIPPED | {"event": {"dataset": "x"}, "message": text}),
    "log": lambda text: json.dumps({"log": text + "\n", "stream": "stdout"}),
    "original beside message": lambda text: json.dumps(
        {"message": text, "event": {"original": text}}
    ),
    "original beside words": lambda text: json.dumps({"message": "a flow", "event.original": text}),
    "logEvents": lambda text: json.dumps(
        {"owner": "1", "logEvents": [{"id": "1", "message": text}]}
    ),
    "syslog": lambda text: f"<13>Mar  5 15:00:00 fw sensor[42]: {text}",
    "rsyslog": lambda text: "Mar  5 15:00:00 fw zeek: " + text.replace("\t", "#011"),
    "time": lambda text: f"2030-01-01T00:00:00.000Z {text}",
    "bracketed time": lambda text: f"[2030-01-01 00:00:00] {text}",
    "syslog in a message": lambda text: json.dumps({"message": f"Mar  5 15:00:00 fw x: {text}"}),
}
AROUND_OBJECT = {
    "beside other keys": lambda record: SHIPPED | {"conn": record, "sensor": "edge"},
    "under event": lambda record: {"time": 1, "event_type": "log", "event": record},
    "hits": lambda record: {"took": 1, "hits": {"hits": [{"_id": "1", "_source": record}]}},
    "beside its own text": lambda record: {"message": json.dumps(record), "json": record},
    "after a time": lambda record: [1893456000, record],
}


def both_ways(text):
    """The records in `text`, which must be the same in a file and in a message."""
    result, parsed = read(text), parse_messages([text.encode()])
    assert (result.rejections, result.tally.skipped, parsed.rejections) == ([], 0, [])
    assert parsed.frame.drop("line", "message").to_dicts() == result.records
    return result.records


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("wrapping", AROUND_TEXT)
def test_a_record_as_text_is_read_once_with_its_own_time(wrapping, text):
    assert both_ways(AROUND_TEXT[wrapping](TEXTS[text])) == read(TEXTS[text]).records


@pytest.mark.parametrize("record", [s.ZEEK, s.SURICATA, s.ECS], ids=["zeek", "eve", "ecs"])
@pytest.mark.parametrize("wrapping", AROUND_OBJECT)
def test_a_record_as_an_object_is_read_once_with_its_own_time(wrapping, record):
    assert both_ways(jsonl(AROUND_OBJECT[wrapping](record))) == read(jsonl(record)).records


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("header", [["@timestamp", "message", "source.ip"], ["_time", "_raw"]])
def test_a_record_in_a_column_of_an_export(header, text):
    export = io.StringIO()
    csv.writer(export).writerows([header, ["Jan 1, 2030", TEXTS[text], "10.9.9.9"][: len(header)]])
    assert read(export.getvalue()).records == read(TEXTS[text]).records


def test_each_item_of_a_list_is_accounted_for_at_the_line_of_the_list():
    items = [s.ZEEK | {"uid": "C1"}, {"ts": 1, "uid": "C", "name": "weird"}, {"a": 1}, s.ZEEK]
    texts = [*map(json.dumps, items), TEXTS["zeek"][:-9]]
    result = read("\n" + jsonl({"logEvents": [{"message": text} for text in texts]}))
    assert result.frame.select("line", "id").rows() == [(2, "C1"), (2, "Cabc1")]
    assert result.tally.skipped == 1
    assert [(line, why[:14]) for line, why in result.rejections] == [
        (2, "not valid JSON"),
        (2, "unknown format"),
    ]


def test_cloudwatch_messages_with_nothing_between_them():
    message = json.dumps({"messageType": "DATA_MESSAGE", "logEvents": [{"message": TEXTS["aws"]}]})
    assert read(message * 3).tally.read == 3


def test_wrapping_has_a_limit():
    record = s.ZEEK
    for _ in range(limits.WRAPPING):
        record = {"inner": record, "beside": 1}
    result = read(jsonl(record, {"inner": record, "beside": 1}))
    assert result.frame["line"].to_list() == [1]
    assert result.rejections == [(2, "no record within the limit of 8 levels of wrapping")]


def test_lines_of_other_zeek_logs_are_skipped_without_a_header():
    others = [
        "1709647200.250000\tCabc1\t10.0.0.5\t50000\t10.0.0.1\t53\tudp\t7\t0.1\texample.org\t1",
        "1709647200.250000\tCabc1\t10.0.0.5\t50000\t192.0.2.7\t80\t1\tGET\texample.org\t/",
        "1709647200.250000\t900.000000\tzeek\t0\t12\t0.0",
    ]
    cut = TEXTS["zeek tsv"].rsplit("\t", 9)[0]
    parsed = parse_messages([text.encode() for text in (*others, cut, TEXTS["zeek tsv"])])
    assert (len(parsed.frame), parsed.skipped) == (1, 3)
    assert [rejection.message for rejection in parsed.rejections] == [3]
