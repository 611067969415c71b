"""Choosing and ordering the console's alerts. `report.js` does the same in the one-file report."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, replace
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from pipeline.errors import RarepathError
from pipeline.web.leads import Lead

UNJUDGED, ANY = "none", "any"
MAX_TERMS = 20
ORDERS: dict[str, Callable[[Lead], Any]] = {
    "earliest": lambda lead: lead.start or 0,
    "latest": lambda lead: -(lead.start or 0),
    "host": lambda lead: [part.zfill(4) for part in re.split("[.:]", lead.host or "")],
    "records": lambda lead: -lead.count,
}


class Chosen(NamedTuple):
    """Each count is of the leads that pass all the other filters."""

    leads: list[Lead]
    levels: Counter[str]
    kinds: Counter[str]
    verdicts: Counter[str]


@dataclass(frozen=True)
class Filters:
    """The fields are named as in the page's address."""

    q: str = ""
    level: tuple[str, ...] = ()
    kind: str = ""
    verdict: str = ""  # by default, those that nobody has judged
    order: str = ""  # by default, the most urgent first

    @classmethod
    def of(cls, query: QueryParams) -> Self:
        single = {name: query.get(name, "").strip() for name in ("q", "kind", "verdict", "order")}
        return cls(level=tuple(query.getlist("level")), **single)

    def query(self, **more: Any) -> str:
        """What follows the path in an address that keeps these filters."""
        given = {name: value for name, value in (vars(self) | more).items() if value}
        return f"?{urlencode(given, doseq=True)}" if given else ""

    @property
    def narrows(self) -> bool:
        return replace(self, order="", verdict="") != Filters()

    def choose(self, leads: list[Lead], verdicts: Mapping[str, str]) -> Chosen:
        """`leads` come the most urgent first, and `verdicts` are by their ids."""
        chosen = Chosen([], Counter(), Counter(), Counter())
        for lead in search(self.q, leads):
            verdict = verdicts.get(lead.id, UNJUDGED)
            has_level = not self.level or lead.level in self.level
            has_kind = self.kind in ("", lead.kind)
            has_verdict = (self.verdict or UNJUDGED) in (verdict, ANY)
            chosen.levels[lead.level] += has_kind and has_verdict
            chosen.kinds[lead.kind] += has_level and has_verdict
            chosen.verdicts[verdict] += has_level and has_kind
            if has_level and has_kind and has_verdict:
                chosen.leads.append(lead)
        if self.order in ORDERS:
            chosen.leads.sort(key=ORDERS[self.order])
        return chosen


def search(text: str, leads: list[Lead]) -> list[Lead]:
    """The leads that have every term of the text, and none of the terms that begin with a minus."""
    terms = [term for term in text.lower().split() if term != "-"]
    if len(terms) > MAX_TERMS:
        raise RarepathError(f"a search can have at most {MAX_TERMS} terms")
    known = set[str]().union(*(lead.words for lead in leads)) if terms else set()
    for term in terms:
        words, unwanted = meant_by(term.removeprefix("-"), known), term.startswith("-")
        leads = [lead for lead in leads if words.isdisjoint(lead.words) == unwanted]
    return leads


def meant_by(term: str, known: Set[str]) -> set[str]:
    """The words that a term stands for. Only an unfinished word stands for longer ones."""
    if re.fullmatch(r"[0-9a-f]{16}", term):
        return {f"#{term}"}
    if term in known or re.fullmatch(r"([a-z]+/)?[0-9]+", term):
        return {term}
    try:
        network = ip_network(term, strict=False)
    except ValueError:
        return {word for word in known if word.startswith(term)}
    return {word for word, address in _addresses(known) if address in network}


def _addresses(words: Iterable[str]) -> Iterable[tuple[str, IPv4Address | IPv6Address]]:
    possible = (word for word in words if ":" in word or word[-1:].isdigit())
    return ((word, address) for word in possible if (address := as_address(word)))


@lru_cache(maxsize=1 << 17)
def as_address(word: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(word)
    except ValueError:
        return None
