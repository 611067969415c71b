"""Community ID, version 1 with seed 0: the hash by which Zeek, Suricata and others name a flow."""

import base64
import hashlib
import struct
from ipaddress import ip_address

NUMBERS = {
    "icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "ipv6": 41, "gre": 47, "esp": 50,
    "ah": 51, "ospf": 89, "pim": 103, "vrrp": 112, "sctp": 132,
}  # fmt: skip
ICMP, ICMP6 = 1, 58
WITH_PORTS = {ICMP, ICMP6, 6, 17, 132}


def _both_ways(*pairs: tuple[int, int]) -> dict[int, int]:
    return dict(pairs) | {reply: request for request, reply in pairs}


COUNTERPARTS = {
    ICMP: _both_ways((8, 0), (10, 9), (13, 14), (15, 16), (17, 18)),
    ICMP6: _both_ways((128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)),
}


def community_id(
    proto: str | None, src_ip: str, dst_ip: str, src_port: int | None, dst_port: int | None
) -> str | None:
    """For ICMP the ports are the type and the code. None if the flow is not fully known."""
    source, destination = ip_address(src_ip).packed, ip_address(dst_ip).packed
    proto = proto or ""
    number = int(proto) if proto.isascii() and proto.isdigit() else NUMBERS.get(proto)
    if number is None or number > 255 or len(source) != len(destination):
        return None
    if number == ICMP and len(source) == 16:
        number = ICMP6
    one_way, ports = False, [b"", b""]
    if number in WITH_PORTS:
        if number in COUNTERPARTS and src_port is not None:
            one_way = src_port not in COUNTERPARTS[number]
            dst_port = COUNTERPARTS[number].get(src_port, dst_port)
        if src_port is None or dst_port is None:
            return None
        ports = [struct.pack("!H", port) for port in (src_port, dst_port)]
    ends = [(source, ports[0]), (destination, ports[1])]
    (low, low_port), (high, high_port) = ends if one_way else sorted(ends)
    flow = b"".join([bytes(2), low, high, bytes([number, 0]), low_port, high_port])
    return "1:" + base64.b64encode(hashlib.sha1(flow, usedforsecurity=False).digest()).decode()
