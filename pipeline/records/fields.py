"""What each field may hold, and how its cells become values.

A column of cells is text or, where its reader found nothing but numbers or booleans, of that type.
Either gives the same values, so a record does not depend on its neighbours.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats
from pipeline.records import addresses, limits
from pipeline.records.schema import FLOW_FLAGS, KDD_CATEGORIES, KDD_FEATURES

UNSET = ("", "-", "(empty)", "null", "NULL", "None", "NA", "N/A", "n/a", "?")

_TRUTH = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}
PROTOCOL_NUMBERS = {
    "icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "ipv6": 41, "gre": 47, "esp": 50, "ah": 51,
    "ospf": 89, "pim": 103, "vrrp": 112, "sctp": 132,
}  # fmt: skip
_PROTOCOLS = {str(number): name for name, number in PROTOCOL_NUMBERS.items()} | {
    # Zeek has one name for both versions of ICMP.
    "58": "icmp", "icmp6": "icmp", "icmpv6": "icmp", "ipv6-icmp": "icmp",
    # Argus names what a UDP flow carries.
    "rtp": "udp", "rtcp": "udp", "udt": "udp",
}  # fmt: skip


def trimmed(cell: pl.Expr) -> pl.Expr:
    """A text without its padding, or null if it says that the field is unset."""
    return cell.str.strip_chars().replace(UNSET, None)


def protocol(cell: pl.Expr) -> pl.Expr:
    return cell.str.to_lowercase().str.strip_suffix(".0").replace(_PROTOCOLS)


def host_name(cell: pl.Expr) -> pl.Expr:
    """Anyone can choose a name, so it is made short, lower-case ASCII, with `?` for other bytes."""
    name = cell.str.to_lowercase().str.replace_all(r"\\x[0-9a-f]{2}|[^a-z0-9_.*-]", "?")
    name = name.str.strip_chars_end(".").str.tail(limits.NAME_LENGTH)  # the end has the domain
    return name.replace(["", "-"], None)


@dataclass(frozen=True)
class Field:
    """`kind` says how a cell is read, and `wanted` ends the sentence "... is not"."""

    kind: Literal[
        "time", "number", "whole", "truth", "address", "protocol", "word", "text", "note", "name",
        "any",
    ]  # fmt: skip
    wanted: str
    most: float = 0

    @property
    def dtype(self) -> type[pl.DataType]:
        """The type in which a reader may hand over the cells instead of text."""
        if self.kind in ("time", "number", "whole"):
            return pl.Float64
        return pl.Boolean if self.kind == "truth" else pl.String

    @property
    def takes_anything(self) -> bool:
        return self.kind in ("note", "name", "any")

    def value(self, text: pl.Expr) -> pl.Expr | None:
        """The text's value, or null if it has none. Times and addresses are read elsewhere."""
        match self.kind:
            case "number":
                return text.cast(pl.Float64, strict=False)
            case "whole":
                digits = text.str.extract("^0[xX]([0-9a-fA-F]+)$")
                hexadecimal = digits.str.to_integer(base=16, strict=False)
                return text.cast(pl.Float64, strict=False).fill_null(hexadecimal)
            case "truth":
                return text.str.to_lowercase().replace_strict(_TRUTH, default=None)
            case "protocol":
                return protocol(text)
            case "note":
                return pl.when(_is_short(text)).then(text)
            case "name":
                return host_name(text)
        return None

    def fits(self, text: pl.Expr) -> pl.Expr | None:
        """Whether a field that keeps text may hold this value as it is. None means any value."""
        if self.kind == "address":
            return text.str.contains(addresses.IPV4)
        if self.kind == "word":
            return ~text.str.contains(r"[\x00\n\r]") & _is_short(text)
        return _is_short(text) if self.kind in ("text", "protocol") else None

    def holds(self, numbers: Floats) -> Flags:
        """Whether the field may hold each number. No field holds NaN."""
        if self.kind == "time":
            return (numbers >= 0) & (numbers < limits.TIME * 1e6)
        within = (numbers >= 0) & (numbers <= self.most)
        return within & (np.floor(numbers) == numbers) if self.kind == "whole" else within


def _is_short(text: pl.Expr) -> pl.Expr:
    return text.str.len_bytes() <= limits.TEXT_LENGTH


TEXT = Field("text", f"text of at most {limits.TEXT_LENGTH} bytes")
TIME = Field("time", "a time from 1970 to 2099, in ISO 8601 or since the epoch")
ADDRESS = Field("address", "an IP address")
PORT = Field("whole", "a port from 0 to 65535", 65535)
COUNT = Field("whole", "a whole number from 0 to 10^15", limits.COUNT)
NUMBER = Field("number", "a number from 0 to 10^15", limits.COUNT)
RATE = Field("number", "a rate from 0 to 1", 1)
TRUTH = Field("truth", "true or false")
NAME = Field("name", "anything")
ANY = Field("any", "anything")  # text that is looked at, but not kept

# Fields that are not named here are TEXT.
FLOW_FIELDS = {
    **dict.fromkeys(("ts", "end", "received", "interval"), TIME),
    "duration": Field("number", "a number of seconds from 0 to ten years", limits.DURATION),
    "ticks": Field("number", "a duration of 0 or more", float(2**63)),
    "proto": Field("protocol", TEXT.wanted),
    **dict.fromkeys(("src_ip", "dst_ip"), ADDRESS),
    **dict.fromkeys(("src_port", "dst_port", "icmp_type", "icmp_code"), PORT),
    **dict.fromkeys(("src_bytes", "dst_bytes", "src_packets", "dst_packets"), COUNT),
    **dict.fromkeys(("all_bytes", "all_packets", "flag_bits"), COUNT),
    **dict.fromkeys(("src_ip_bytes", "dst_ip_bytes", "missed_bytes", "syn_packets"), COUNT),
    "sampling_rate": NUMBER,  # one packet in so many was counted
    **dict.fromkeys(("src_local", "dst_local", *FLOW_FLAGS), TRUTH),
    **dict.fromkeys(("proxied", "unconfirmed", "nxdomain"), TRUTH),
    **dict.fromkeys(("server_name", "domain", "host_name", "query", "query_domain"), NAME),
    **dict.fromkeys(("history", "log", "answers"), ANY),
    **dict.fromkeys(("inner_src_ip", "inner_dst_ip"), ADDRESS),
    "ip_proto": Field("protocol", TEXT.wanted),
    **dict.fromkeys(("src_mac", "dst_mac"), Field("note", "anything")),
    "observer": Field("note", "anything"),  # the sensor's own name, not worth losing a record for
}
KDD_FIELDS = {name: RATE if name.endswith("_rate") else NUMBER for name in KDD_FEATURES}
KDD_FIELDS |= dict.fromkeys(KDD_CATEGORIES, Field("word", f"one line of {TEXT.wanted}"))
