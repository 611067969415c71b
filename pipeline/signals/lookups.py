"""Lookups: how much text a host puts in names, and how many of its domains do not exist."""

from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.columns import filtered
from pipeline.compiled import compiled
from pipeline.durations import DAY, HOUR
from pipeline.keys import Keys, mix, text_keys
from pipeline.records.kinds import Observed
from pipeline.signals.fading import LAST_USED, distinct, fading_sums, silences
from pipeline.signals.observations import ENTITIES, Column, Observations, Rows, State
from pipeline.signals.volume import Pairs

NAMES = State("names", [LAST_USED], rows_per_shard=8192)
_OF_A_HOST = [
    *(Column(name, "f4") for name in ("name_bytes", "unresolved")),
    *(Column(name, "u8") for name in ("stem", "stem_domain", "suffix")),
]
TABLES = (NAMES, State(ENTITIES, _OF_A_HOST))

UNRESOLVED_MEMORY = 4 * HOUR
# Reverse lookups and block lists put an address in front, which is no data of the client's.
_ADDRESS = r"^(?:(?:[0-9a-f]\.){32}|(?:[0-9]{1,3}\.){4})"
_NAME = pl.col("query").str.replace(_ADDRESS, "").alias("name")
_LABELS = pl.col("name").str.splitn(".", 3).struct
_PARTS = {
    "stem": pl.concat_str(_LABELS[0], _LABELS[1], separator=".", ignore_nulls=True),
    "length": pl.col("name").str.len_bytes().cast(pl.Float64)
    - pl.col("query_domain").str.len_bytes().fill_null(0),
}


class Lookups(NamedTuple):
    """Each is 0 on a record that adds nothing to it."""

    names: Floats  # distinct ones under the record's domain, within about a day
    # Their length, as far as the host did not go on to connect, as it does to a cloud's servers.
    name_bytes: Floats
    name_bytes_elsewhere: Floats  # name bytes under other domains that no other host uses
    unresolved: Floats  # distinct domains that the host asked for and that do not exist


def describe_names(records: pl.DataFrame, lookups: Flags) -> Observed:
    """The fields of `Observations` about the name that each lookup asks for."""
    (names, stems), lengths = np.zeros((2, len(records)), np.uint64), np.zeros(len(records))
    if len(rows := np.flatnonzero(lookups)):
        asked = filtered(records["query", "query_domain"], lookups)
        parts = asked.with_columns_seq(_NAME).with_columns_seq(**_PARTS)
        names[rows], stems[rows] = text_keys(parts["name"]), text_keys(parts["stem"])
        lengths[rows] = parts["length"].to_numpy()
    return {"name": names, "name_stem": stems, "name_length": lengths}


def measure(seen: Observations, pairs: Pairs) -> Lookups:
    news, lengths, missing = np.zeros((3, len(seen)))
    if len(rows := np.flatnonzero(seen.lookup & ~seen.multicast)):
        keys = mix(seen.key[rows], seen.name[rows])
        unused = silences(seen.claim(NAMES.table, keys, seen.shard[rows]), seen.clock[rows])
        (entities, slots, _), stems = seen.entities, seen.name_stem[rows]
        failed = seen.unanswered[rows]
        counted = ~_has_search_suffix(entities, slots[rows], stems, seen.peer[rows], failed)
        news[rows] = distinct(unused, DAY) * counted
        lengths[rows] = news[rows] * seen.name_length[rows]
        missing[rows] = counted & failed & seen.public_lookup[rows] & ~seen.allowed[rows]
    names = pairs.summed("names", news)
    calls = pairs.summed("calls", seen.calls & seen.outward & ~seen.housekeeping)
    unvisited = np.maximum(1 - calls / np.maximum(names, 1), 0)
    own = pairs.summed("name_bytes", lengths) * unvisited

    # A first name under a domain is a visit that may yet follow, so it is no evidence elsewhere.
    alone = lengths * unvisited * (names > 2) * (seen.familiar.other_clients == 0) * ~seen.allowed
    everywhere = fading_sums(seen.entities, "name_bytes", alone, seen.elapsed, DAY)
    missing *= distinct(pairs.silence, UNRESOLVED_MEMORY)
    unresolved = fading_sums(seen.entities, "unresolved", missing, seen.elapsed, UNRESOLVED_MEMORY)
    elsewhere = np.maximum(everywhere - own, 0) * (alone > 0)
    return Lookups(names * (news > 0), own * (lengths > 0), elsewhere, unresolved * (missing > 0))


@compiled
def _has_search_suffix(
    entities: Rows, slots: Integers, stems: Keys, domains: Keys, failed: Flags
) -> Flags:
    """Which lookups are of an ordinary name with a search suffix after it.

    A resolver tries a name with each suffix and without, one after the other. So a domain is a
    suffix when a name under it fails, and the next lookup begins alike under another domain.
    """
    suffixed = np.zeros(len(slots), np.bool_)
    for record in range(len(slots)):
        entity, domain = entities[slots[record]], domains[record]
        again = entity["stem"] == stems[record] and entity["stem_domain"] != domain
        if again and entity["stem_domain"]:
            entity["suffix"] = entity["stem_domain"]
        if not again:
            entity["stem"] = stems[record]
            entity["stem_domain"] = domain if failed[record] else np.uint64(0)
        suffixed[record] = failed[record] and (again or domain == entity["suffix"])
    return suffixed
