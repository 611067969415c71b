"""The quicker ways for plain input give what the general ways give, on seeded mutations."""

import json
import math
import random

import polars as pl
import pytest

from pipeline.errors import RarepathError
from pipeline.records import alike, distinct, lines, objects, parse_messages, times
from pipeline.records.objects import Objects
from pipeline.records.outlines import outlines_of
from tests.records import samples as s
from tests.records.test_fuzz import OBJECTS, SEEDS, TABLES, VALUES, damage, swap

_ENDS = {key: s.ZEEK[key] for key in list(s.ZEEK)[:7]}
_ANSWERS = [{"rdata": "a.example"}, {"ttl": 5}, {"rdata": "192.0.2.7"}]
RECORDS = [
    *OBJECTS,
    s.PMACCT,
    s.ZEEK_SSH,
    _ENDS | {"id.resp_p": 53, "query": "A.example", "answers": ["b.example", "192.0.2.7"]},
    _ENDS | {"host": "a.example:80", "method": "CONNECT", "uri": 'b.example:443/"\\'},
    s.EVE | {"event_type": "dns", "dest_port": 53, "dns": {"rrname": "a.b", "answers": _ANSWERS}},
]
# JSON as `json.dumps` would not write it, on some of which libraries differ.
RAW_VALUES = [
    "01", "-0", "1.", "1e999", "1E+2", "0.1000000000000000055511", "9" * 19, "9" * 30, "9" * 400,
    r'"\ud800"', r'"\u0041"', r'"\x"', r'"a\/b"', '"\t"', '"é"', '1,"ts":2', '"a" ', "1\n", "[1,]",
    "1e4294967297", "1E-4294967297",
]  # fmt: skip


def outcome(values, sensor):
    parsed = parse_messages(values, sensor=sensor)
    frames = [
        frame if frame is None else frame.rows() for frame in (parsed.frame, parsed.sightings)
    ]
    return frames, parsed.skipped_kinds, parsed.rejections, parsed.observers


def mutations(rng, record):
    texts = [json.dumps(swap(rng, record)) for _ in range(12)]
    for raw in rng.sample(RAW_VALUES, 4):
        texts.append(json.dumps(record | {rng.choice([*record]): "RAW"}).replace('"RAW"', raw))
    values = [damage(rng, text, rng.choice([0, 0, 0, 1])) for text in texts]
    return [*values, json.dumps(record, separators=(",", ":")).encode() + b"\r\n", None]


@pytest.mark.parametrize("seed", SEEDS)
def test_records_that_are_alike_are_read_as_they_are_one_by_one(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(alike, "MIN_ALIKE", 1)
    monkeypatch.setattr(alike, "_RECORDS_PER_OUTLINE", 1)
    for record in RECORDS:
        values = mutations(rng, record) * 2
        rng.shuffle(values)
        monkeypatch.setattr(alike, "MIN_TEXTS", math.inf)
        one_by_one = outcome(values, None)
        monkeypatch.setattr(alike, "MIN_TEXTS", 1)
        assert outcome(values, None) == one_by_one


@pytest.mark.parametrize("raw", RAW_VALUES)
@pytest.mark.parametrize("key", ["duration", "uid", "extra"])
def test_an_odd_value_is_read_alike_in_many_records_and_in_one(key, raw):
    value = json.dumps(s.ZEEK | {key: "RAW"}).replace('"RAW"', raw).encode()
    one, many = parse_messages([value]), parse_messages([value] * alike.MIN_TEXTS)
    assert many.rejections[: len(one.rejections)] == one.rejections
    assert many.frame is None if one.frame is None else many.frame[0].equals(one.frame)


@pytest.mark.parametrize("record", RECORDS)
def test_many_plain_records_are_not_decoded_one_by_one(record, monkeypatch):
    monkeypatch.delattr(Objects, "add")
    parsed = parse_messages([json.dumps(record).encode()] * alike.MIN_TEXTS)
    read = sum(len(frame) for frame in (parsed.frame, parsed.sightings) if frame is not None)
    assert read + parsed.skipped == alike.MIN_TEXTS


def test_an_outline_keeps_keys_and_types():
    texts = [b'{"a1":-17.25,"b":["x\\"y",true]}\r\n', b"", b"[1]", b'{"a":\n1}', b'{"a":"\\u0041"}']
    assert outlines_of(pl.Series(texts).cast(pl.String)).to_list() == [
        '{"a1":-0.0,"b":["",true]}',
        "",
        "",
        "",
        "",
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_text_is_read_alike_once_for_all_and_in_each_row(seed, monkeypatch):
    rng = random.Random(seed)
    values = [*VALUES, " TCP", "ssl,HTTP", "Normal", "(empty)", "::FFFF:1.2.3.4", "x" * 300]
    for record in TABLES:
        rows = [record | {rng.choice([*record]): rng.choice(values)} for _ in range(60)]
        text = s.table(record, *rows * 2, separator=rng.choice(",;\t"))
        monkeypatch.setattr(distinct, "MIN_TEXTS", math.inf)
        each = s.read(text)
        monkeypatch.setattr(distinct, "MIN_TEXTS", 1)
        once = s.read(text)
        assert (once.records, once.rejections) == (each.records, each.rejections)
        assert once.tally.skipped_kinds == each.tally.skipped_kinds


@pytest.mark.parametrize("seed", SEEDS)
def test_plain_rows_and_times_are_read_as_any_others(seed, monkeypatch):
    rng = random.Random(seed)
    tables = [s.table(*[record] * 30, separator=rng.choice(",;\t|")) for record in TABLES]
    texts = [damage(rng, text, 12) for text in [*tables, s.zeek_log(*[s.ZEEK] * 9) * 3]]
    dates = [s.SURICATA["flow"]["start"], s.NATIVE["ts"]] * 40
    dates = [pl.Series([damage(rng, date, 1).decode(errors="replace")]) for date in dates]

    def outcomes():
        for text in texts:
            try:
                result = s.read(text)
                yield result.frame.rows(), result.rejections, result.tally.skipped_kinds
            except RarepathError as error:
                yield str(error).rpartition(", line ")[2]
        yield [times.from_text(date, day_first=False).item() for date in dates]

    quick = list(outcomes())
    monkeypatch.setattr(lines, "_PLAIN_ROW", "^$^.")
    monkeypatch.setattr(times, "_PLAIN_ISO", "^$^.")
    assert list(outcomes()) == quick


@pytest.mark.parametrize("seed", SEEDS)
def test_made_up_keys_are_read_alike_however_many_there_are(seed, monkeypatch):
    rng = random.Random(seed)
    records = [swap(rng, rng.choice(RECORDS)) for _ in range(200)]
    extras = ["..", "label", "ts", "conn", *(f"key {number}" for number in range(9))]
    values = [json.dumps(record | {rng.choice(extras): 1}).encode() for record in records]
    monkeypatch.setattr(objects, "_MAX_SHAPES", math.inf)
    each = outcome(values, "zeek")
    monkeypatch.setattr(objects, "_MAX_SHAPES", 0)
    assert outcome(values, "zeek") == each


@pytest.mark.parametrize("seed", SEEDS)
def test_cells_are_counted_in_rows_of_any_length(seed):
    rng = random.Random(seed)
    widths = [rng.choice([5, 14, 64, 300]) + rng.randrange(3) for _ in range(200)]
    rows = [",".join(["1.5", *rng.choices(["x", "é", "xyz"], k=width - 1)]) for width in widths]
    rejections = s.read(s.table(s.AWS) + "\n".join(rows)).rejections
    counted = [int(why.split()[1]) for _, why in rejections if why.startswith("has ")]
    assert counted == [width for width in widths if width != len(s.AWS)]
