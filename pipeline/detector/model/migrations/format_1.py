"""From the models of release 0.1.0 to format 2."""

from typing import Any

import polars as pl

Content = dict[str, Any]


def _baselines_by_signal(content: Content) -> None:
    """Format 1 held all baselines in one `norms`, and a finding's host only in its entity."""
    model = content.get("model", content)
    norms = model.pop("norms")
    limits = norms["limits"]
    ceilings = {name: {"values": values} for name, values in norms["ceilings"].items()}
    signals = {
        **{name: {"ceilings": ceilings[name]} for name in ("unfamiliar", "dwell", "pace")},
        "order": {"level": limits["order"]},
        "repeats": {"ceiling": limits["repeats"]},
        "fan_out": {"ceilings": ceilings["fan_out"], "inbound_ceiling": limits["fan_in"]},
        "rhythm": {"port_periods": norms["port_periods"]},
        "volume": {"ceilings": ceilings["sent"]},
    }
    model["baseline"] = {"support": norms["support"], "signals": signals}
    for finding in model["findings"] if model["encoding"]["sensor"] != "kdd" else ():
        finding["host"], _, side = finding["entity"].rpartition(" ")
        finding["inbound"] = side == "in"


def _thresholds_by_signal(content: Content) -> None:
    """Format 1 had one threshold on a sum, which was mostly novelty, 2.5 times as strong."""
    calibration = content.get("model", content)["calibration"]
    calibration["signal_peaks"] = {"novelty": calibration["peaks"].pop("default") / 2.5}
    calibration["recent"] = {"novelty": calibration["recent"]}
    if (peaks := content.get("notes", {}).get("peaks")) is not None:
        content["notes"]["peaks"] = _scaled(peaks).select("key", "cause", "spell", "peak")
    if position := content.get("position"):
        samples = position["round"]["samples"]
        position["round"]["samples"] = [_scaled(s).with_columns(contact=False) for s in samples]


def _scaled(peaks: pl.DataFrame) -> pl.DataFrame:
    return peaks.with_columns(pl.col("peak") / 2.5, cause=pl.lit("novelty"))


def _relations_to_gather(content: Content) -> None:
    """Format 1 knew no relations, so they are gathered for a day before any is judged new."""
    model = content.get("model", content)
    model["relations"] = {"baseline_until": model["age"] + 86_400.0}


def _count_of_trimmed(content: Content) -> None:
    """Format 1 had only the findings."""
    model = content.get("model", content)
    model["trimmed"] = sum(f["records"] for f in model["findings"] if f["kind"] != "beacon")


def _stale_if_one_way(content: Content) -> None:
    """Format 1 took each one-way flow for a connection, so none of its states has a reply."""
    model = content.get("model", content)
    replies = model["contexts"]["means"][:, [2, 4]]  # dst_bytes and dst_packets
    model["stale_states"] = model["encoding"]["sensor"] not in ("kdd", "zeek") and not replies.any()


def step(content: Content) -> None:
    _count_of_trimmed(content)
    _baselines_by_signal(content)
    _thresholds_by_signal(content)
    _relations_to_gather(content)
    _stale_if_one_way(content)
