"""A model, and what its training found, in words."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

    from pipeline.detector.model.version import Finding, Model

SHOWN_FINDINGS = 15  # of beacons, and of what was trimmed


def overview(model: "Model") -> list[str]:
    from pipeline.words import counted, visible

    young = "; young until it has seen a week" if model.young else ""
    trimmed = f"trimmed as scans, floods or outliers: {counted(model.trimmed, 'record')}"
    return [
        f"model: {len(model.contexts)} states, {len(model.counts):,} edges, "
        f"{model.age / 86_400:.1f} days of {visible(model.sensor)} records{young}",
        threshold(model),
        trimmed,
    ]


def describe(model: "Model", *, warn: bool = True) -> list[str]:
    """With the findings that it has stored, for where the training records are not at hand."""
    from pipeline.detector.caveats import caveats

    lines = [*overview(model), *(caveats(model) if warn else ())]
    for title, beacons in (
        ("trimmed from the baseline:", False),
        ("beacons in the baseline, which will not alert unless you --exclude them:", True),
    ):
        found = [finding for finding in model.findings if (finding.kind == "beacon") == beacons]
        if found:
            lines += [title, *map(_finding, found[:SHOWN_FINDINGS])]
        if len(found) > SHOWN_FINDINGS:
            lines.append("  and more: `rarepath model info --model FILE --json` lists them")
    return lines


def threshold(model: "Model") -> str:
    score, budget = model.settings.score, model.settings.budget
    aim = f"for at most {budget:g} false alerts a day"
    if not model.calibration.keeps(score, budget):
        aim = f"which ordinary paths reach too: expect more than {budget:g} false alerts a day"
    return f"threshold: {model.threshold:,.2f} on the {score} score, {aim}"


class HomeCheck:
    """Counts the flows with neither end at home, since a wrong home network spoils the entities."""

    def __init__(self) -> None:
        self._flows = self._external = 0

    def count(self, identified: "pl.DataFrame") -> None:
        if "direction" in identified:
            self._flows += len(identified)
            self._external += int((identified["direction"] == "external").sum())

    def warnings(self) -> list[str]:
        if 2 * self._external <= self._flows:
            return []
        return [
            f"warning: {self._external / self._flows:.0%} of the records match no home network, "
            "so each is charged to its source; name your networks with --home-net"
        ]


def _finding(finding: "Finding") -> str:
    from pipeline.words import counted

    if finding.host is None:
        where = f"rows {finding.first:,.0f} to {finding.last:,.0f}"
        return f"  {finding.kind}: {counted(finding.records, 'record')}, {where}"
    host, peer = finding.host, finding.peer or "several peers"
    ends = f"{peer} -> {host}" if finding.inbound else f"{host} -> {peer}"
    port = "" if finding.port is None else f" port {finding.port}"
    period = f" every {finding.period:,.0f} s" if finding.period else ""
    first, last = (datetime.fromtimestamp(t, UTC) for t in (finding.first, finding.last))
    return (
        f"  {finding.kind}: {ends}{port}{period}, {counted(finding.records, 'record')}, "
        f"{first:%Y-%m-%dT%H:%M}..{last:%Y-%m-%dT%H:%M}"
    )
