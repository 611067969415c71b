import gzip
import json

import pytest

from pipeline.alerts.community_id import community_id
from pipeline.records import Tally, read_files

# From baseline/baseline_deflt.json of corelight/community-id-spec.
PUBLISHED = [
    ("tcp", "128.232.110.120", "66.35.250.204", 34855, 80, "1:LQU9qZlK+B5F3KDmev6m5PMibrg="),
    ("tcp", "66.35.250.204", "128.232.110.120", 80, 34855, "1:LQU9qZlK+B5F3KDmev6m5PMibrg="),
    ("udp", "192.168.1.52", "8.8.8.8", 54585, 53, "1:d/FP5EW3wiY1vCndhwleRRKHowQ="),
    ("sctp", "192.168.170.56", "192.168.170.8", 7, 7, "1:MP2EtRCAUIZvTw6MxJHLV7N7JDs="),
    ("icmp", "192.168.0.89", "192.168.0.1", 8, 0, "1:X0snYXpgwiv9TZtqg64sgzUn6Dk="),
    ("icmp", "192.168.0.1", "192.168.0.89", 0, 0, "1:X0snYXpgwiv9TZtqg64sgzUn6Dk="),
    ("icmp", "10.0.0.1", "10.0.0.2", 11, 0, "1:YHxtAirCG//0OzkcVAukqKQN9xM="),
    ("icmp", "fe80::260:97ff:fe07:69ea", "ff02::1", 134, 133, "1:pkvHqCL88/tg1k4cPigmZXUtL00="),
    (
        *("icmp", "3ffe:501:1800:2345::2", "3ffe:507:0:1:200:86ff:fe05:80da", 3, 0),
        "1:2ObVBgIn28oZvibYZhZMBgh7WdQ=",
    ),
    (
        *("tcp", "2607:f8b0:400c:c03::1a", "2001:470:e5bf:dead:4957:2174:e82c:4887", 25, 63943),
        "1:/qFaeAR+gFe1KYjMzVDsMv+wgU4=",
    ),
    ("46", "10.1.12.2", "10.1.12.1", None, None, "1:KHlLkgoJW7ifUTyTSgyVfkFHzKw="),
]


@pytest.mark.parametrize("vector", PUBLISHED)
def test_the_published_vectors(vector):
    assert community_id(*vector[:-1]) == vector[-1]


@pytest.mark.parametrize(
    ("proto", "destination", "port"),
    [(None, "10.0.0.2", 1), ("arp", "10.0.0.2", 1), ("tcp", "10.0.0.2", None), ("tcp", "::2", 1)],
)
def test_a_flow_that_is_not_fully_known_has_none(proto, destination, port):
    assert community_id(proto, "10.0.0.1", destination, 1, port) is None


def test_it_agrees_with_suricata_on_ipv4(data):
    file = data / "formats/suricata/idps-test7.eve.json.gz"
    with gzip.open(file) as lines:
        events = list(map(json.loads, lines))
    # This Suricata sorted IPv6 addresses wrongly: https://github.com/OISF/suricata/pull/9442
    flows = [flow for batch in read_files([file], Tally()) for flow in batch.to_dicts()]
    flows = [flow for flow in flows if ":" not in flow["src_ip"] and not flow["lookup"]]
    names = ("proto", "src_ip", "dst_ip", "src_port", "dst_port")
    ours = [community_id(*(flow[name] for name in names)) for flow in flows]
    assert len(ours) == 320
    assert ours == [events[flow["line"] - 1]["community_id"] for flow in flows]
