"""The columns of a batch of records. A batch is a Polars frame from one kind of sensor."""

import polars as pl

KDD = "kdd"
BENIGN = "benign"

COMMON_SCHEMA = {
    "sensor": pl.String(),  # the kind of source: "zeek", "suricata", "kdd", ...
    "label": pl.String(),  # BENIGN, the name of an attack, or null for no verdict
    "line": pl.Int64(),  # in its file or message, from 1
}

# From the sensor's logs of names, and null without them.
NAME_COLUMNS = {
    "server_name": pl.String(),
    "domain": pl.String(),  # registered; only of a server outside, or behind a web proxy
    "proxied": pl.Boolean(),  # `dst_ip` is a web proxy, which was asked for `server_name`
    "unconfirmed": pl.Boolean(),  # only the client says so, and its own DNS answers do not
    "host_name": pl.String(),  # the DHCP name of the end that is inside
    "host_mac": pl.String(),  # the MAC address of that end
    # The id of the device at each end that is inside, where the logs tell.
    "src_device": pl.String(),
    "dst_device": pl.String(),
}
# A DNS lookup is a row of its own, with the resolver as its `dst_ip`, and with no counts.
LOOKUP_COLUMNS = {
    "query": pl.String(),
    "query_domain": pl.String(),  # null under no public suffix, and in a reverse lookup
    "nxdomain": pl.Boolean(),  # the resolver said that there is no such name
    "answers": pl.String(),  # addresses, aliases and texts, parted by commas
}
# As the sensor saw them, so perhaps of a router. They are null once they have told the devices.
MACS = ("src_mac", "dst_mac")

FLOW_SCHEMA = pl.Schema(
    {
        "ts": pl.Float64(),  # start, in seconds since the epoch
        "duration": pl.Float64(),  # seconds
        "src_ip": pl.String(),  # canonical form
        "src_port": pl.Int32(),  # for ICMP, the type
        "dst_ip": pl.String(),
        "dst_port": pl.Int32(),  # for ICMP, the code
        "proto": pl.String(),  # lower case: "tcp", "udp", "icmp", ...
        "service": pl.String(),
        "conn_state": pl.String(),  # the native record's `state`; here that word is pcStream's
        "src_bytes": pl.Int64(),
        "dst_bytes": pl.Int64(),
        "src_packets": pl.Int64(),
        "dst_packets": pl.Int64(),
        "id": pl.String(),
        "src_local": pl.Boolean(),  # as the sensor marked it
        "dst_local": pl.Boolean(),
        "open": pl.Boolean(),  # the totals so far of a connection that goes on, under its `id`
        "midstream": pl.Boolean(),  # the sensor missed the handshake, and guessed the client
        "half_seen": pl.Boolean(),  # both ends spoke, but the sensor saw only one direction
        "stray": pl.Boolean(),  # the source sent no request: at most resets or SYN-ACKs
        **dict.fromkeys(MACS, pl.String()),
        **NAME_COLUMNS,
        "lookup": pl.Boolean(),  # the row is a DNS lookup, and no connection
        **LOOKUP_COLUMNS,
        **COMMON_SCHEMA,
    }
)
FLOW_FLAGS = ("open", "midstream", "half_seen", "stray", "lookup")
# The columns that a flow may do without, and what they then hold.
FLOW_DEFAULTS = {
    **dict.fromkeys(FLOW_FLAGS, False),
    **dict.fromkeys((*MACS, *NAME_COLUMNS, *LOOKUP_COLUMNS)),
}
ONE_WAY = pl.col("dst_bytes").is_null() & pl.col("dst_packets").is_null()
END = pl.col("ts") + pl.col("duration").fill_null(0)  # when a sensor writes a record
# These two need the `direction` that `identify` adds. An inbound flow belongs to its destination.
INBOUND = pl.col("direction") == "inbound"
HOST_ADDRESS = pl.when(INBOUND).then("dst_ip").otherwise("src_ip")

# A sighting is a record of a log of names. It is one of these:
LOOKUP = "lookup"  # a DNS query for `server_name`, perhaps with its answers
QUESTION = "question"  # a DNS query whose response, if there is one, is a LOOKUP of its own
ANSWER = "answer"  # a copy of a LOOKUP, which names servers and makes no row
CLAIM = "claim"  # the SNI or the Host header of a connection
REQUEST = "request"  # the host that a web proxy was asked for
# By DHCP, the machine with the MAC address `id` has this name, and has got `src_ip` if that is set.
LEASE = "lease"
_SIGHTED = ("ts", "src_ip", "src_port", "dst_ip", "dst_port", "proto", "id", "server_name", "line")
SIGHTING_SCHEMA = pl.Schema(
    {"sighting": pl.String()}
    | {name: FLOW_SCHEMA[name] for name in (*_SIGHTED, "answers", "nxdomain", "sensor")}
)
# Making an empty frame takes a millisecond, which is too long for each batch.
NO_FLOWS, NO_SIGHTINGS = FLOW_SCHEMA.to_frame(), SIGHTING_SCHEMA.to_frame()

KDD_CATEGORIES = ("protocol_type", "service", "flag")
KDD_FEATURES = (
    "duration", "protocol_type", "service", "flag", "src_bytes", "dst_bytes", "land",
    "wrong_fragment", "urgent", "hot", "num_failed_logins", "logged_in", "num_compromised",
    "root_shell", "su_attempted", "num_root", "num_file_creations", "num_shells",
    "num_access_files", "num_outbound_cmds", "is_host_login", "is_guest_login", "count",
    "srv_count", "serror_rate", "srv_serror_rate", "rerror_rate", "srv_rerror_rate",
    "same_srv_rate", "diff_srv_rate", "srv_diff_host_rate", "dst_host_count",
    "dst_host_srv_count", "dst_host_same_srv_rate", "dst_host_diff_srv_rate",
    "dst_host_same_src_port_rate", "dst_host_srv_diff_host_rate", "dst_host_serror_rate",
    "dst_host_srv_serror_rate", "dst_host_rerror_rate", "dst_host_srv_rerror_rate",
)  # fmt: skip
KDD_SCHEMA = pl.Schema(
    {name: pl.String() if name in KDD_CATEGORIES else pl.Float64() for name in KDD_FEATURES}
    | COMMON_SCHEMA
)


def count_lookups(records: pl.DataFrame) -> int:
    return int(records["lookup"].sum()) if "lookup" in records else 0


def without_lookups(records: pl.DataFrame) -> pl.DataFrame:
    return records.filter(~records["lookup"]) if count_lookups(records) else records


def completed(flows: pl.DataFrame) -> pl.DataFrame:
    """Give its default to each column of FLOW_SCHEMA that the flows lack, and to empty flags."""
    present = set(flows.columns)
    lacking = [
        pl.lit(FLOW_DEFAULTS.get(name), dtype).alias(name)
        for name, dtype in FLOW_SCHEMA.items()
        if name not in present
    ]
    gaps = [
        pl.col(name).fill_null(default)
        for name, default in FLOW_DEFAULTS.items()
        if default is not None and name in present and flows[name].has_nulls()
    ]
    return flows.with_columns(*lacking, *gaps) if lacking or gaps else flows
