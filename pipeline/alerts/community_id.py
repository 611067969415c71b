"""Community ID, version 1 with seed 0: the hash by which Zeek, Suricata and others name a flow."""

from communityid import PROTO_ICMP, PROTO_ICMP6, CommunityID, FlowTuple
from communityid.algo import PORT_PROTOS

from pipeline.records.fields import PROTOCOL_NUMBERS


def community_id(
    proto: str | None, src_ip: str, dst_ip: str, src_port: int | None, dst_port: int | None
) -> str | None:
    """For ICMP the ports are the type and the code. None if the flow is not fully known."""
    proto, is_ipv6 = proto or "", ":" in src_ip
    number = int(proto) if proto.isascii() and proto.isdigit() else PROTOCOL_NUMBERS.get(proto)
    if number is None or number > 255 or is_ipv6 != (":" in dst_ip):
        return None
    if number == PROTO_ICMP and is_ipv6:
        number = PROTO_ICMP6
    ports = (src_port, dst_port) if number in PORT_PROTOS else ()
    if number in (PROTO_ICMP, PROTO_ICMP6) and src_port is not None and dst_port is None:
        # A request or a reply is named by its type alone, so its code may be unknown.
        paired = not FlowTuple(number, src_ip, dst_ip, src_port, 0).is_one_way
        ports = (src_port, 0 if paired else None)
    if None in ports:
        return None
    return str(CommunityID().calc(FlowTuple(number, src_ip, dst_ip, *ports)))
