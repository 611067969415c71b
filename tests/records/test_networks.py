import ipaddress
import random

import polars as pl
import pytest

from pipeline.errors import RarepathError
from pipeline.records.networks import PRIVATE_NETWORKS, Networks


@pytest.mark.parametrize(
    "cidrs",
    [PRIVATE_NETWORKS, [], ["::/0"], ["0.0.0.0/0"], ["10.1.2.3/8", "10.1.0.0/16", "192.0.2.7"]],
)
def test_agrees_with_the_standard_library(cidrs):
    rng = random.Random(0)
    networks = [ipaddress.ip_network(cidr, strict=False) for cidr in cidrs]
    addresses = [ipaddress.ip_address(rng.randbytes(rng.choice([4, 16]))) for _ in range(2000)]
    for network in networks:
        addresses += [network[0], network[-1]]
        if int(network[0]):
            addresses += [network[0] - 1, network[-1] + 1]
    inside = Networks(cidrs).contains(pl.Series(map(str, addresses)))
    assert inside.tolist() == [any(address in net for net in networks) for address in addresses]


def test_what_is_no_address_is_outside():
    inside = Networks(["0.0.0.0/0", "::/0"]).contains(pl.Series([None, "", "host", "::"]))
    assert inside.tolist() == [False, False, False, True]


def test_a_bad_network_is_named():
    with pytest.raises(RarepathError, match=r"'10\.0\.0\.0/33'"):
        Networks(["10.0.0.0/33"])


@pytest.mark.parametrize(
    "text",
    [
        "10.0.0",
        "10.0.0.0.1",
        "10.0.0.256",
        "10.0.0.01",
        "10..0.1",
        "10.0.0.",
        "10.0.0.1x",
        "1" * 30,
    ],
)
def test_what_only_resembles_an_address_is_outside(text):
    assert Networks(["0.0.0.0/0"]).contains(pl.Series([text, "0.0.0.0"])).tolist() == [False, True]
