"""The office as a flow exporter sees it: one row for each direction and minute of a connection."""

from collections.abc import Iterator, Sequence

import polars as pl
from polars import col, lit, when

from pipeline.records import conn_state
from pipeline.records.schema import without_lookups
from pipeline.records.simulator.attacks import Attack
from pipeline.records.simulator.changes import Change
from pipeline.records.simulator.frames import as_records
from pipeline.records.simulator.log import LABELS, ip_bytes, json_lines
from pipeline.records.simulator.office import Office
from pipeline.records.simulator.stream import connections, in_order

ACTIVE_TIMEOUT = 60.0  # seconds after which a flow is exported, unless FIN or RST ends it sooner
ROUND_TRIP = 0.02  # seconds by which a reply starts later, at most
EXPORTER = "10.0.0.1"
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
ECHO_REPLY = 0  # an ICMP type

_ICMP = col("proto") == "icmp"


def simulate_flows(
    office: Office, attacks: Sequence[Attack] = (), changes: Sequence[Change] = ()
) -> Iterator[pl.DataFrame]:
    """The traffic of `simulate` as one-way flows in the order of export, in batches of FLOW_SCHEMA.

    They are the records that reading `flow_log` gives, with their labels.
    """
    return (
        as_records(flows.with_columns(sensor=lit("goflow2")))
        for flows in _exported(office, attacks, changes)
    )


def flow_log(
    office: Office, attacks: Sequence[Attack] = (), changes: Sequence[Change] = ()
) -> Iterator[str]:
    """The same flows as the JSON lines of GoFlow2, an IPFIX collector."""
    return (json_lines(_goflow2(flows)) for flows in _exported(office, attacks, changes))


def one_way(connections: pl.DataFrame, until: float) -> pl.DataFrame:
    """The flows that an exporter would make of these connections, and the `end` of each."""
    connections = without_lookups(connections)
    flows = _cut(pl.concat([_requests(connections), _replies(connections)]), until)
    return flows.with_columns(conn_state=conn_state.one_way(col("flags")))


def _exported(
    office: Office, attacks: Sequence[Attack], changes: Sequence[Change]
) -> Iterator[pl.DataFrame]:
    pieces = (
        (begin, one_way(frame, office.end))
        for begin, frame in connections(office, attacks, changes)
    )
    return in_order(pieces, office.end)


def _requests(connections: pl.DataFrame) -> pl.DataFrame:
    state = col("conn_state")
    handshake_only = state.is_in(["S0", "REJ"]) | ((state == "RSTO") & (col("src_bytes") == 0))
    return connections.select(
        "ts", "src_ip", "src_port", "dst_ip", "dst_port", "proto", "label",
        seconds=col("duration").fill_null(0),
        bytes=ip_bytes("src"),
        packets="src_packets",
        opening=when(state == "OTH").then(0).otherwise(SYN),
        running=when(handshake_only).then(0).otherwise(_carrying("src")),
        closing=state.replace_strict({"SF": FIN, "RSTO": RST}, default=0),
    )  # fmt: skip


def _replies(connections: pl.DataFrame) -> pl.DataFrame:
    state, duration = col("conn_state"), col("duration")
    # A lone reply is the connection's last packet. Otherwise the client's is the first and last.
    delay = pl.min_horizontal(duration / 3, ROUND_TRIP)
    return connections.filter(col("dst_packets") > 0).select(
        ts=col("ts")
        + when(col("dst_packets") + col("src_packets") == 2).then(duration).otherwise(delay),
        src_ip="dst_ip",
        src_port=when(_ICMP).then(ECHO_REPLY).otherwise("dst_port"),
        dst_ip="src_ip",
        dst_port=when(_ICMP).then(0).otherwise("src_port"),
        proto="proto",
        label="label",
        seconds=duration - 2 * delay,
        bytes=ip_bytes("dst"),
        packets="dst_packets",
        opening=when(state.is_in(["OTH", "REJ"])).then(0).otherwise(SYN),
        running=_carrying("dst"),
        closing=state.replace_strict({"SF": FIN, "RSTR": RST, "REJ": RST}, default=0),
    )


def _carrying(side: str) -> pl.Expr:
    return when(col(f"{side}_bytes") > 0).then(ACK | PSH).otherwise(ACK)


def _cut(directions: pl.DataFrame, until: float) -> pl.DataFrame:
    """Slices of each direction, whose packets are evenly spaced. `end` is the time of export."""
    packets, gap = col("packets"), col("gap")
    seconds = when(packets > 1).then("seconds").otherwise(0.0)
    last_slice = pl.min_horizontal(seconds, (until - col("ts")).clip(0)) // ACTIVE_TIMEOUT

    def packets_before(slice: pl.Expr) -> pl.Expr:
        count = when(slice == 0).then(0).otherwise((slice * ACTIVE_TIMEOUT / gap).ceil())
        return pl.min_horizontal(count, packets).cast(pl.Int64)

    def bytes_before(packet: pl.Expr) -> pl.Expr:
        return (col("bytes") * (packet / packets)).round().cast(pl.Int64)

    first, stop = col("first"), col("stop")
    closing = when(stop == packets, col("proto") == "tcp").then("closing").otherwise(0)
    flags = when(first == 0).then("opening").otherwise(0) + col("running") + closing
    start, finish = ((col("ts") + packet * gap).round(6) for packet in (first, stop - 1))
    timeout = col("ts") + (col("slice") + 1) * ACTIVE_TIMEOUT
    return (
        directions.with_columns(
            gap=seconds / (packets - 1).clip(1), slice=pl.int_ranges(last_slice.cast(pl.Int64) + 1)
        )
        .explode("slice")
        .with_columns(first=packets_before(col("slice")), stop=packets_before(col("slice") + 1))
        .filter(first < stop)
        .select(
            "src_ip", "src_port", "dst_ip", "dst_port", "proto", "label",
            ts=start,
            duration=(finish - start).round(6),
            src_bytes=bytes_before(stop) - bytes_before(first),
            src_packets=stop - first,
            flags=when(col("proto") == "tcp").then(flags).otherwise(0),
            end=when(closing > 0).then(finish).otherwise(timeout),
        )
    )  # fmt: skip


def _goflow2(flows: pl.DataFrame) -> pl.DataFrame:
    def nanoseconds(seconds: pl.Expr) -> pl.Expr:
        return (seconds * 1e6).round().cast(pl.Int64) * 1000

    ipv6 = col("src_ip").str.contains(":", literal=True)
    return flows.select(
        type=lit("IPFIX"),
        time_received_ns=nanoseconds(col("end")),
        sampling_rate=0,  # as it writes for an exporter that does not sample
        sampler_address=lit(EXPORTER),
        time_flow_start_ns=nanoseconds(col("ts")),
        time_flow_end_ns=nanoseconds(col("ts")) + nanoseconds(col("duration")),
        bytes="src_bytes",
        packets="src_packets",
        src_addr="src_ip",
        dst_addr="dst_ip",
        etype=when(ipv6).then(lit("IPv6")).otherwise(lit("IPv4")),
        proto=col("proto").str.to_uppercase(),
        src_port=when(_ICMP).then(0).otherwise("src_port"),
        dst_port="dst_port",
        tcp_flags="flags",
        icmp_type=when(_ICMP).then("src_port").otherwise(0),
        icmp_code=0,
        **LABELS,
    )
