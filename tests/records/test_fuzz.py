"""Seeded damage to every format. RAREPATH_FUZZ multiplies the number of seeds."""

import contextlib
import json
import os
import random

import polars as pl
import pytest

from pipeline.errors import RarepathError
from pipeline.records import native_lines, parse_messages
from pipeline.records.schema import FLOW_SCHEMA, KDD_SCHEMA
from tests.records import samples as s

SEEDS = range(4 * int(os.environ.get("RAREPATH_FUZZ", "1")))
OBJECTS = [s.ZEEK, {"conn": s.ZEEK}, s.ECS, s.SURICATA, s.NETFLOW, s.NFDUMP, s.GOFLOW2, s.NATIVE]
TABLES = [s.ZEEK, s.NFDUMP_CSV, s.NFDUMP_NEW_CSV, s.ARGUS, s.AWS, s.CIC, s.NATIVE]
VALUES = [
    None, True, 0, -0.0, -1, 2**63, 2**64, 1e308, 1e-320, 0.1, 80.0, 1.7e18, "", "-", "nan", "inf",
    " 7 ", "+7", "7.", "1e3", "1E3", "0x1F", "0xffffffffffffffffff", "7fffffffffffffff", "é", "\0",
    "a\nb", "::1", "icmp", "3.1", "2024-02-30T25:61:61Z", "+262142-01-01T00:00:00-23:59", [], {},
    "1E+9", ["a", "b"], [[1]], {"ip": {}}, {".": 1},
]  # fmt: skip
BYTES = [*(bytes([byte]) for byte in b'\0\xff\n\r\t ,;|"#%@{}[]\\-.:e09'), b"", b"\xef\xbb\xbf"]


def swap(rng, record):
    record, key = dict(record), rng.choice(list(record))
    if isinstance(record[key], dict) and rng.random() < 0.8:
        record[key] = swap(rng, record[key])
    elif rng.random() < 0.2:
        del record[key]
    else:
        record[key] = rng.choice(VALUES)
    return record


def damage(rng, text, times):
    data = bytearray(text.encode())
    for _ in range(times):
        at = rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 1, 9])] = rng.choice(BYTES)
    return bytes(data)


def assert_sound(frame):
    assert frame.schema in (FLOW_SCHEMA, KDD_SCHEMA)
    numbers = frame.select(pl.selectors.numeric())
    assert numbers.select(pl.all_horizontal(pl.all().is_between(0, 1e15).all())).item()
    back = parse_messages(native_lines(frame)).frame
    assert back.drop("line", "label", "message").equals(frame.drop("line", "label"))


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_files_give_sound_records_or_a_clear_error(seed):
    rng = random.Random(seed)
    texts = [
        *(s.jsonl(*(swap(rng, record) for _ in range(30))) for record in OBJECTS),
        *(
            s.table(
                *(record | {rng.choice(list(record)): rng.choice(VALUES)} for _ in range(30)),
                separator=rng.choice(",;\t|"),
            )
            for record in TABLES
        ),
        s.zeek_log(*[s.ZEEK] * 5) * 3,
        json.dumps([s.NFDUMP] * 9, indent=rng.choice([None, 0, 2])),
        f"{s.KDD_ROW},normal.\n" * 30,
    ]
    usable = 0
    for text in texts:
        with contextlib.suppress(RarepathError):
            assert_sound(s.read(damage(rng, text, 12)).frame)
            usable += 1
    assert usable > len(texts) / 2


@pytest.mark.parametrize("seed", SEEDS)
def test_a_message_does_not_depend_on_its_neighbours(seed):
    rng = random.Random(seed)
    cells = s.KDD_ROW.split(",")
    cells[rng.randrange(len(cells))] = str(rng.choice(VALUES))
    texts = [",".join(cells), s.KDD_ROW, s.row(s.ZEEK, "\t")] * 5
    texts += [s.jsonl(swap(rng, rng.choice(OBJECTS))) for _ in range(45)]
    values = [damage(rng, text, rng.choice([0, 0, 1])) for text in texts]
    rng.shuffle(values)
    alone = [parse_messages([value]) for value in values]
    assert all(one.frame is not None or one.skipped or one.rejections for one in alone)
    rejections = [(n, *why) for n, one in enumerate(alone) for _, *why in one.rejections]
    frames = [
        one.frame.with_columns(message=pl.lit(n, pl.Int64))
        for n, one in enumerate(alone)
        if one.frame is not None
    ]
    for sensor in {frame["sensor"][0] for frame in frames}:
        together = parse_messages(values, sensor=sensor)
        assert together.rejections == rejections
        assert together.frame.equals(pl.concat(f for f in frames if f["sensor"][0] == sensor))
        assert_sound(together.frame.drop("message"))
