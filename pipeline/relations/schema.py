"""The columns of the memory of relations."""

import polars as pl

from pipeline.records.schema import INBOUND

# The client and the server are devices where they are inside, and else names or addresses.
IDENTITY = ("client", "server", "proto", "port")
LOOKUPS = "dns"  # the `proto` of a host's lookups under a domain, which have no port
# Across the perimeter, this many clients show that a service is shared, and no more are kept.
CLIENTS_OF_A_SERVICE = 48
# A relation keeps the highest that it has shown of each of these measures.
LEVELS = (
    "pace", "logins", "rhythm", "slots", "uploaded", "transferred", "lasted", "name_bytes",
    "unresolved", "fan_out",
)  # fmt: skip

# A contact tells the learner how one relation stood at one record.
CONTACT = pl.Schema(
    {
        "client": pl.String(),
        "server": pl.String(),
        "proto": pl.String(),
        "port": pl.Int32(),
        "direction": pl.String(),
        "address": pl.String(),  # of a server that goes by its name
        "proxied": pl.Boolean(),  # that address is a web proxy's, inside
        "first": pl.Float64(),  # seen, in seconds since the epoch
        "last": pl.Float64(),
        "hours": pl.UInt32(),  # a bit for each hour of the day (UTC) in which it was used
        "connections": pl.Float32(),
        "answered": pl.Boolean(),
        **dict.fromkeys(LEVELS, pl.Float32()),
        "flagged": pl.Float64(),  # when it last was, or null if it never was
    }
)

# What the memory adds, with the value that a new relation starts from.
KEPT = {
    "trained": pl.lit(False),  # it was in the training logs, and its levels are those it had there
    "named": pl.lit(False),  # its server is an address, and its name has a relation too
    "before_names": pl.lit(False),  # it was there when the logs began to give names
}

# A relation belongs to its client, unless that calls in from outside.
HOST = pl.when(INBOUND).then("server").otherwise("client")
PEER = pl.when(INBOUND).then("client").otherwise("server")


def no_relations() -> pl.DataFrame:
    return CONTACT.to_frame().with_columns(**KEPT).drop("address", "proxied")
