"""A model, and what its training found, in words."""

from collections import Counter
from collections.abc import Iterator
from ipaddress import IPv6Network
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

    from pipeline.detector.model.version import Model

MIN_IPV6_FLOWS = 10  # of a prefix, before it is suggested as a home network
MAX_IPV6_PAIRS = 5000  # of addresses, after which no more batches are counted
SITE_BITS = (64, 56, 48)  # the lengths of the prefixes that sites are given
_GLOBAL_IPV6 = "^[23][0-9a-f]{3}:"


def overview(model: "Model") -> list[str]:
    from pipeline.words import counted, span, visible

    learned = f"{visible(model.sensor)} records"
    if model.record_kind.has_hosts:
        learned = f"{span(model.age)} of {learned}"
    young = ". Its alerts are marked as young until it has seen a week." if model.young else ""
    trimmed = f"not learned, as scans, floods or outliers: {counted(model.trimmed, 'record')}"
    return [
        f"model: learned from {learned}{young}",
        threshold(model),
        *([trimmed] if model.trimmed else []),
    ]


def describe(model: "Model", *, warn: bool = True) -> list[str]:
    """Describe a model with its stored leads, for when its training logs are not at hand."""
    from pipeline.detector.caveats import caveats
    from pipeline.words import visible

    # The leads of a model from an earlier release have no score.
    scores = ("" if lead.score is None else f"{lead.score:.2f} " for lead in model.leads)
    leads = [
        visible(f"  {score}{lead.kind}: {lead.message}")
        for score, lead in zip(scores, model.leads, strict=True)
    ]
    title = ["leads in the training logs, where an alert would take a score of 1:"] if leads else []
    return [*overview(model), *(caveats(model) if warn else ()), *title, *leads]


def threshold(model: "Model") -> str:
    score, budget = model.settings.score, model.settings.budget
    if score == "default" and model.record_kind.has_hosts:
        return f"budget: {budget:g} false alerts a day"
    if score == "default":
        return f"budget: {budget:g} in 1,000 ordinary records may be flagged"
    aim = f"for at most {budget:g} false alerts a day"
    if not model.calibration.keeps(score, budget):
        aim = f"which ordinary paths reach too: expect more than {budget:g} false alerts a day"
    return f"threshold: {model.threshold:,.2f} on the {score} score, {aim}"


class HomeCheck:
    """Counts the flows with neither end at home, since a wrong home network spoils the entities."""

    COLUMNS = ("direction", "src_ip", "dst_ip")  # that it reads

    def __init__(self) -> None:
        self._flows = self._external = 0
        self._ipv6: Counter[tuple[str, str]] = Counter()  # external flows, by their two addresses

    def count(self, identified: "pl.DataFrame") -> None:
        if "direction" not in identified:
            return
        external = identified["direction"] == "external"
        self._flows += len(identified)
        self._external += int(external.sum())
        if external.any() and len(self._ipv6) < MAX_IPV6_PAIRS:
            ends = identified[["src_ip", "dst_ip"]].filter(external)
            ends = ends.filter(ends["src_ip"].str.contains(_GLOBAL_IPV6))
            self._ipv6.update(ends.head(MAX_IPV6_PAIRS).iter_rows())

    def warnings(self) -> list[str]:
        said = []
        if 2 * self._external > self._flows:
            said.append(
                f"warning: {self._external / self._flows:.0%} of the records match no home "
                "network, so each is charged to its source; name your networks with --home-net"
            )
        if prefixes := list(_own_prefixes(self._ipv6)):
            said.append(
                "warning: hosts that look like your own have IPv6 addresses that are not marked "
                "local, so lateral movement between them is missed. Give "
                + " ".join(f"--home-net {prefix}" for prefix in prefixes)
                + ", and also each of your other networks, private ones too."
            )
        return said


def _own_prefixes(pairs: Counter[tuple[str, str]]) -> Iterator[IPv6Network]:
    """A sensor's own site is at one end of most flows, and is more often their source."""
    flows = [
        ([{bits: _prefix(end, bits) for bits in SITE_BITS} for end in pair if ":" in end], count)
        for pair, count in pairs.items()
    ]
    while flows:
        touched, sent = Counter[IPv6Network](), Counter[IPv6Network]()
        for ends, count in flows:
            touched.update({prefix: count for end in ends for prefix in end.values()})
            sent[ends[0][SITE_BITS[-1]]] += count
        site = max(sent, key=lambda each: (touched[each], sent[each]))
        if touched[site] < max(MIN_IPV6_FLOWS, sent.total() / 3, pairs.total() / 20):
            return
        # Its neighbours may have the rest of that prefix, so the narrowest that will do is named.
        inner = (prefix for prefix in touched if touched[prefix] >= 0.99 * touched[site])
        yield max((p for p in inner if p.subnet_of(site)), key=lambda prefix: prefix.prefixlen)
        flows = [flow for flow in flows if all(site not in end.values() for end in flow[0])]


def _prefix(address: str, bits: int) -> IPv6Network:
    return IPv6Network((address, bits), strict=False)
