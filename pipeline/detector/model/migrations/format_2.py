"""From the models of release 0.2.0 to format 3, which ranks by terms that add up."""

import numpy as np

from pipeline.detector.model.migrations.format_1 import Content
from pipeline.detector.model.migrations.relations import contacts, relations, samples
from pipeline.ranking.weights import TERMS
from pipeline.words import counted, iso_minute, span

_KINDS = {"flood": "burst", "outlier": "novel"}


def step(content: Content) -> None:
    if "table" in content:  # Redis holds the relations apart from the versions
        relations(content)
        return
    model = content.get("model", content)
    relations(model["relations"])
    _ceilings(model["baseline"])
    _calibration(model["calibration"])
    model["leads"] = list(map(_lead, model.pop("findings")))
    # Most signals gave their names to terms. `reach` and `entropy` never flagged anything, and
    # `spraying` is now a part of `fan_out`, but ignoring that in its place would hide every scan.
    settings = model["settings"]
    settings["ignore"] = [name for name in settings["ignore"] if name in TERMS]
    if (waiting := content.get("notes", {}).get("contacts")) is not None:
        content["notes"]["contacts"] = contacts(waiting)
    if position := content.get("position"):
        position["round"]["samples"] = list(map(samples, position["round"]["samples"]))


def _ceilings(baseline: Content) -> None:
    """The ceilings of the other signals only stood in for relations."""
    signals = baseline.pop("signals")
    baseline["ceilings"] = {
        "dwell": signals["dwell"]["ceilings"]["values"],
        "order": max(signals["order"]["level"], 7.0) + 4.0,  # as format 2 worked out its limit
    }


def _calibration(calibration: Content) -> None:
    """Rows with no time need the peaks of the sum of the papers' terms, which novelty leads.

    Format 2 divided novelty by 2.5, and kept only the peaks above 0.75.
    """
    novelty = np.append(calibration["signal_peaks"].get("novelty", []), 0.75)
    descending = -np.sort(-novelty)
    calibration["peaks"]["oddness"] = TERMS["novelty"].weight * 2.5 * descending


def _lead(finding: Content) -> Content:
    records, first, last = counted(finding["records"], "record"), finding["first"], finding["last"]
    host, peer = finding.get("host"), finding.get("peer")
    message = f"{records}, in rows {first:,.0f} to {last:,.0f}."
    if host:
        way = "from" if finding["inbound"] else "to"
        port = "" if finding["port"] is None else f" on port {finding['port']}"
        every = f", about every {span(finding['period'])}" if finding["period"] else ""
        message = (
            f"{host} had {records} {way} {peer or 'several peers'}{port}{every}, "
            f"from {iso_minute(first)} to {iso_minute(last)}."
        )
    kind = _KINDS.get(finding["kind"], finding["kind"])
    return {"kind": kind, "host": host, "peer": peer, "message": message}
