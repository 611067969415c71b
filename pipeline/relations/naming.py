"""Servers that have both a name and an address, so that neither looks new when the other is known.

- What a client does with a name is also filed under the address. A connection that lacks its name
  is then judged as it would be with no logs of names.
- When names first arrive, the relations so far are marked. For HANDOVER, a named server at one of
  their addresses is judged by that address, while its name joins the baseline in its place.
"""

import polars as pl

from pipeline.durations import WEEK
from pipeline.relations.schema import IDENTITY

HANDOVER = WEEK  # seconds, so that a weekly job takes part

_NAMED = pl.col("address").is_not_null()


def under_addresses(contacts: pl.DataFrame) -> pl.DataFrame:
    """A copy of each named contact under its address, which is inside if it is a web proxy's."""
    return contacts.filter(_NAMED).with_columns(
        server="address",
        direction=pl.when("proxied").then(pl.lit("internal")).otherwise("direction"),
    )


def handed_over(table: pl.DataFrame, contacts: pl.DataFrame, named_since: float) -> pl.Series:
    """Which named contacts go on with a relation that the baseline knows by its address."""
    earlier = (
        table[IDENTITY].filter(table["before_names"] & table["trained"]).with_columns(known=True)
    )
    if earlier.is_empty():  # as when the logs have always had names
        return pl.repeat(False, len(contacts), eager=True)
    found = contacts.with_columns(server="address").join(
        earlier, IDENTITY, how="left", nulls_equal=True, maintain_order="left"
    )
    return found["known"].is_not_null() & (found["last"] < named_since + HANDOVER)
