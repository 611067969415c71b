import numpy as np
import polars as pl
import pytest

from pipeline.detector.tracking.entities import identify
from pipeline.keys import mix, text_keys
from tests.flows import flows, kdd_rows

CASES = {
    "outbound": ("10.0.0.5", "192.0.2.7", None, (), "10.0.0.5 out", "outbound"),
    "inbound": ("192.0.2.7", "10.0.0.5", None, (), "10.0.0.5 in", "inbound"),
    "both at home": ("10.0.0.5", "10.0.0.6", None, (), "10.0.0.5 out", "internal"),
    "neither": ("192.0.2.7", "192.0.2.8", None, (), "192.0.2.7 out", "external"),
    "marked by the sensor": ("192.0.2.7", "192.0.2.8", True, (), "192.0.2.8 in", "inbound"),
    "IPv6": ("2001:db8::1", "fd00::2", None, (), "fd00::2 in", "inbound"),
    "named": ("10.0.0.5", "2001:db8::1", None, ["2001:db8::/32"], "2001:db8::1 in", "inbound"),
    "named, not marked": (
        "192.0.2.7",
        "10.0.0.5",
        True,
        ["10.9.0.0/16"],
        "192.0.2.7 out",
        "external",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_whose_flow_it_is(case):
    source, destination, marked, home, *expected = CASES[case]
    identified = identify(flows(1, src_ip=source, dst_ip=destination, dst_local=marked), home)
    assert list(identified.select("entity", "direction").row(0)) == expected


def test_kdd_rows_keep_the_entity_that_they_were_given():
    rows = kdd_rows(3).with_columns(entity=pl.Series(["a", "b", "a"]))
    first, second, third = identify(rows, ())["key"]
    assert first == third != second


def test_keys_are_fnv_1a_mixed():
    published = np.uint64([0xCBF29CE484222325, 0xAF63DC4C8601EC8C, 0x85944171F73967E8])
    np.testing.assert_array_equal(text_keys(pl.Series(["", "a", "foobar"])), mix(published))
    # SplitMix64's first output from the seed 0.
    assert mix(np.uint64([0x9E3779B97F4A7C15]))[0] == 0xE220A8397B1DCDAF
