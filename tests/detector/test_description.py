"""What a record says by itself does not depend on the records beside it."""

import numpy as np
import polars as pl

from pipeline.detector.tracking.description import Description
from pipeline.detector.tracking.entities import identify
from pipeline.identity.peers import STANDING_CODES, Standing
from tests.flows import flows, lookups


def described(records):
    return Description.of(identify(records, ()))


def test_a_name_that_only_the_client_vouches_for_leaves_each_address_its_own_standing():
    addresses = ["8.8.8.8", "203.0.113.7", "3.80.0.1"]
    claimed = flows(3, dst_ip=addresses, domain="wikipedia.org", unconfirmed=True)
    expected = [Standing.PROVIDER, Standing.UNKNOWN, Standing.CLOUD]
    assert described(claimed).observed["standing"].tolist() == [*map(STANDING_CODES.get, expected)]


def test_a_slice_of_a_description_describes_that_slice():
    records = pl.concat(
        [
            flows(3, domain=["wikipedia.org", None, "quiet-moor.net"], unconfirmed=False),
            lookups(["a.b.example.com", "4.3.2.1.example.net"], nxdomain=[True, False]),
            flows(2, src_ip="162.142.125.7", dst_ip="10.0.0.5", conn_state="S0"),
        ]
    )
    whole = described(records)
    for row in range(len(records)):
        np.testing.assert_equal(vars(whole[row : row + 1]), vars(described(records[row])))
