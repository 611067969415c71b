"""Steps of APT29 that the Open Threat Research Forge recorded, replayed on other networks."""

import polars as pl

from pipeline.records import as_batch
from pipeline.records.schema import END
from pipeline.records.simulator import Drawn
from pipeline.records.simulator.adding import as_logged

# The file of each, and the right kind of alert.
RECORDED = {
    "APT29 command traffic": ("outbound/apt29-c2", "beacon"),
    "APT29 upload": ("outbound/apt29-upload", "upload"),
    "APT29 PsExec": ("internal/apt29-psexec", "lateral"),
}
STRANGER = "203.0.113.9"  # set aside for documentation, and so in none of the logs


def replayed(data, name, replay, rng):
    """The attack at another time and between other hosts, or None if the sensor cannot see it."""
    file, network = RECORDED[name][0], replay.network
    host, *others = rng.permutation(network.workstations).tolist()
    inside = file.startswith("internal")
    if not (network.sees_inside and others if inside else network.sees_outside):
        return None
    rows = as_batch(data / f"attacks/{file}.conn.log.gz")
    start, end = rows.select(pl.min("ts"), END.max().alias("end")).row(0)
    rows = rows.with_columns(
        ts=pl.col("ts") - start + replay.busy_moment(host, end - start, rng),
        src_ip=pl.lit(host),
        dst_ip=pl.lit(others[0] if inside else STRANGER),
        src_local=True,
        dst_local=inside,
    )
    return Drawn(name, len(rows), [], as_logged(network, rows, rng))
