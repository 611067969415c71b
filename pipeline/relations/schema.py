"""The columns of the memory of relations."""

import polars as pl

# The server is a registered domain where the logs give one, and else an address.
IDENTITY = ("client", "server", "proto", "port")
# The highest that a relation has shown of the measures that it can vouch for.
LEVELS = ("pace", "rhythm", "uploaded", "lasted", "fan_out")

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
        "period": pl.Float32(),  # seconds, at its strongest rhythm
        "suspect": pl.Boolean(),  # it has never been seen behaving ordinarily
        "hostile": pl.Boolean(),  # it showed something that no habit excuses
        "oddity": pl.Float32(),  # its highest score for what a habit can excuse, if suspect
    }
)

# What the memory adds, with the value that a new relation starts from.
KEPT = {
    "trained": pl.lit(False),  # it is part of the baseline, so its levels vouch for it
    "named": pl.lit(False),  # its server is an address, and its name has a relation too
    "before_names": pl.lit(False),  # it was there when the logs began to give names
    "odd_days": pl.lit(0, pl.UInt8),
    "odd_day_began": pl.lit(0.0, pl.Float64),
    "odd_today": pl.lit(0.0, pl.Float32),
    "odd_mildest": pl.lit(0.0, pl.Float32),
    "excused": pl.lit(0.0, pl.Float32),  # the score up to which its habit excuses it
}


def no_relations() -> pl.DataFrame:
    return CONTACT.to_frame().with_columns(**KEPT).drop("hostile", "oddity", "address", "proxied")
