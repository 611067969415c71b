import numpy as np
import polars as pl
import pytest

from pipeline.detector.tracking.entities import identify
from pipeline.states.encoding import INDICATORS, Category, Encoding
from tests.flows import flows


@pytest.fixture
def encoding():
    return Encoding.fit(identify(flows(400, src_bytes=[0, 6] * 200), ()))


def test_a_vector_by_hand(encoding):
    record = flows(1, duration=None, src_bytes=48, dst_bytes=0, src_packets=0, dst_packets=0)
    vectors, unfamiliar = encoding.encode(identify(record, ()))
    # The deviation of ln(1 + bytes) is ln(7) / 2, and 49 is 7 squared.
    np.testing.assert_allclose(vectors[0], [0, 4, 0, 0, 0, *[2, 0] * 4], rtol=1e-6)
    assert unfamiliar[0] == 0


def test_an_unseen_value_is_other_and_unfamiliar(encoding):
    vectors, unfamiliar = encoding.encode(identify(flows(1, service="gopher", dst_port=70), ()))
    assert vectors[0, 5:].tolist() == [2, 0, 0, 2, 0, 2, 2, 0]
    assert unfamiliar[0] == 2


def test_addresses_source_ports_and_labels_are_no_features(encoding):
    changed = flows(1, src_ip="10.9.9.9", dst_ip="2001:db8::1", src_port=1, label="scan", id="x")
    usual, other = (encoding.encode(identify(batch, ())).vectors for batch in (flows(1), changed))
    np.testing.assert_array_equal(usual, other)


def test_a_new_value_says_nothing_where_new_values_are_common():
    assert Category.fit(pl.Series([str(port) for port in range(1000)])).surprise == 0


def test_the_most_frequent_values_get_the_indicators():
    category = Category.fit(pl.Series([str(n) for n in range(40) for _ in range(n)]))
    assert category.named == [str(n) for n in range(39, 39 - INDICATORS, -1)]
