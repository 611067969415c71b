"""Which device had which address when, by DHCP leases and by the MAC addresses on flows.

A device's id is the first address at which it was seen, so a host that never moves keeps the
history that it had as an address. If another device has had that address, the id is the MAC.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.durations import DAY, HOUR
from pipeline.identity.entries import Entries

MAX_TENURES = 8  # An address remembers this many of its holders.
# Flows are looked at once in this many seconds for each pair of an address and a MAC.
SAMPLING_SECONDS = 300.0
# A host has several IPv6 addresses at once. A MAC with more in an hour is a router's.
MAX_ADDRESSES_AT_ONCE = 10
OUTSIDE = ""  # stands for any address outside the home networks
ADDRESS, MAC, _NAME = "address ", "mac ", "name "  # the prefixes of the keys of entries
_SHARED = ""  # stored under a name, in place of a MAC, when several devices have that name

# Names that devices have from the factory, and so share with strangers.
_STOCK_NAME = re.compile(
    r"(iphone|ipad|i?mac(book)?|(apple-?)?watch|android|galaxy|pixel|redmi|oneplus|localhost"
    r"|ubuntu|debian|fedora|kali|raspberrypi)(-?(pro|air|[as]?[0-9]\w{0,2})){0,3}"
)


class Tenure(NamedTuple):
    """Who has an address from some time on. With no `mac`, the last holder has left it."""

    since: float
    id: str | None = None
    mac: str | None = None
    name: str | None = None


class Device(NamedTuple):
    id: str
    mac: str | None  # the latest
    name: str | None
    addresses: list[str]  # the latest last


@dataclass
class _MacFacts:
    """What is known of one MAC address."""

    id: str | None = None
    name: str | None = None
    leased: str | None = None  # the address of its latest lease
    leased_at: float = 0.0
    router: bool = False
    # For each address that flows showed it with lately: since when, and when last.
    seen: dict[str, list[float]] = field(default_factory=dict)


class Devices:
    def __init__(self, entries: Entries | None = None) -> None:
        self.entries = entries or Entries()
        self.revised: set[str] = set()  # addresses whose tenures have changed; the caller clears it

    def tenures(self, address: str) -> list[Tenure]:
        """Who has held the address, in order of time."""
        return [Tenure(*tenure) for tenure in self.entries.get(ADDRESS + address) or ()]

    def is_router(self, mac: str) -> bool:
        return self._facts_of(mac).router

    def lease(self, time: float, address: str | None, mac: str, name: str | None) -> None:
        """DHCP gave this MAC an address or, with none, the MAC only said what it is called."""
        facts = self._facts_of(mac)
        facts.name = name or facts.name
        still_there = facts.leased if self._holder(facts.leased, time).mac == mac else None
        if address:
            self._follow_new_mac(time, mac, facts)
            if still_there and still_there != address:
                # A machine on two networks renews both leases, so the first is not ended at once.
                self._begin(still_there, _vacancy(time + DAY, still_there))
                facts.seen.pop(still_there, None)
            facts.leased, facts.leased_at = address, time
        if held := address or still_there:
            self._hold(time, held, mac, facts)
        self._keep(mac, facts)

    def note_flow(self, time: float, address: str, mac: str) -> None:
        """A flow showed this MAC with this address. It may be that of a router on the way."""
        facts = self._facts_of(mac)
        first, last = facts.seen.get(address, (time, -DAY))
        if (
            facts.router
            or 0 <= last // SAMPLING_SECONDS - time // SAMPLING_SECONDS < DAY / SAMPLING_SECONDS
        ):
            return
        first = first if abs(time - last) <= HOUR else time
        facts.seen.pop(address, None)
        recent = {other: span for other, span in facts.seen.items() if abs(time - span[1]) <= HOUR}
        rivals = [span for other, span in recent.items() if _is_ipv4(other) and _is_ipv4(address)]
        facts.seen = dict(
            [*facts.seen.items(), (address, [first, time])][-2 * MAX_ADDRESSES_AT_ONCE :]
        )
        # A host that moves leaves its IPv4 address. A router keeps showing the earlier one too.
        alternates = any(first < since < time for since, _ in rivals)
        if (
            address == OUTSIDE
            or alternates
            or len(rivals) > 1
            or len(recent) >= MAX_ADDRESSES_AT_ONCE
        ):
            self._mark_router(time, mac, facts)
        elif self._is_believed(time, address, facts, [last for _, last in rivals]):
            self._hold(time, address, mac, facts)
        self._keep(mac, facts)

    def find(self, text: str) -> Device | None:
        """The device that last had this address, or else that has this id, MAC or name."""
        held = sorted(
            (
                (Tenure(*tenure), address)
                for address, tenures in self.entries.starting_with(ADDRESS)
                for tenure in tenures
                if Tenure(*tenure).mac
            ),
            key=lambda pair: pair[0].since,
        )
        text = text.strip().lower()
        found = [tenure for tenure, address in held if address == text] or [
            tenure
            for tenure, _ in held
            if text in (tenure.id, tenure.name) or text.replace("-", ":") == tenure.mac
        ]
        if not found:
            return None
        own = [(tenure, address) for tenure, address in held if tenure.id == found[-1].id]
        addresses = [*dict.fromkeys(address for _, address in reversed(own))][::-1]
        name = next((tenure.name for tenure, _ in reversed(own) if tenure.name), None)
        return Device(str(found[-1].id), own[-1][0].mac, name, addresses)

    def adopt(self, time: float, address: str, mac: str, name: str | None) -> None:
        """Take in a lease that an earlier release stored. Its address becomes the device's id."""
        self._begin(address, Tenure(time, address, mac, name))
        if self._facts_of(mac).leased_at <= time:
            self._keep(mac, _MacFacts(address, name, address, time))

    def _is_believed(
        self, time: float, address: str, facts: _MacFacts, rivals: list[float]
    ) -> bool:
        """Whether a flow binds this address to its MAC.

        `rivals` are the times at which the MAC last showed its other IPv4 addresses.
        """
        if holder := self._holder(address, time).mac:
            theirs = self._facts_of(holder)
            # A fresh lease outranks flows, and it also names the MAC behind a router.
            is_leased = theirs.leased == address and abs(time - theirs.leased_at) < DAY
            return not is_leased
        if address.startswith(("fe80:", "169.254.")):  # A link-local address begins no device.
            return facts.id is not None
        return all(time - last >= 2 * SAMPLING_SECONDS for last in rivals)

    def _follow_new_mac(self, time: float, mac: str, facts: _MacFacts) -> None:
        """A phone that makes up a new MAC is known by its name, unless others have that too."""
        if not facts.name or mac[1:2] not in "26ae" or _STOCK_NAME.fullmatch(facts.name):
            return
        latest = self.entries.get(_NAME + facts.name)
        if latest in (mac, _SHARED):
            return
        other = self._facts_of(latest) if latest else None
        is_shared = other is not None and (
            facts.id is not None or abs(time - other.leased_at) < HOUR
        )
        self.entries.put(_NAME + facts.name, _SHARED if is_shared else mac)
        if other and not is_shared:
            facts.id = other.id
        elif other and other.leased and other.id == facts.id:  # the two were wrongly taken for one
            other.id = latest
            if self._holder(other.leased, time).mac == latest:
                self._hold(time, other.leased, latest, other)
            self._keep(latest, other)

    def _mark_router(self, time: float, mac: str, facts: _MacFacts) -> None:
        """Give back the addresses that only flows had bound to it."""
        for address in facts.seen.keys() - {facts.leased}:
            if self._holder(address, time).mac == mac:
                others = [tenure for tenure in self.tenures(address) if tenure.mac != mac]
                self._revise(address, [*others, _vacancy(time, address)] if others else [])
        facts.router, facts.seen = True, {}
        facts.id = facts.id if facts.leased else None

    def _hold(self, time: float, address: str, mac: str, facts: _MacFacts) -> None:
        is_unused = not self.tenures(address)
        # IPv6 addresses come and go, so a host's first IPv4 address replaces one as its id.
        if facts.id is None or (
            is_unused and facts.id in facts.seen and ":" in facts.id and _is_ipv4(address)
        ):
            facts.id = address if is_unused else mac
        self._begin(address, Tenure(time, facts.id, mac, facts.name))

    def _begin(self, address: str, tenure: Tenure) -> None:
        tenures = self.tenures(address)
        earlier = [each for each in tenures if each.since <= tenure.since]
        later = [each for each in tenures if each.since > tenure.since and each.mac]
        goes_on = earlier and earlier[-1][1:] == tenure[1:]
        if (revised := [*earlier, *([] if goes_on else [tenure]), *later]) != tenures:
            self._revise(address, revised)

    def _revise(self, address: str, tenures: list[Tenure]) -> None:
        self.entries.put(ADDRESS + address, [list(tenure) for tenure in tenures[-MAX_TENURES:]])
        self.revised.add(address)

    def _holder(self, address: str | None, time: float) -> Tenure:
        tenures = self.tenures(address) if address else []
        return next((tenure for tenure in reversed(tenures) if tenure.since <= time), Tenure(time))

    def _facts_of(self, mac: str) -> _MacFacts:
        return _MacFacts(**self.entries.get(MAC + mac) or {})

    def _keep(self, mac: str, facts: _MacFacts) -> None:
        self.entries.put(MAC + mac, vars(facts))


def _vacancy(since: float, address: str) -> Tenure:
    """Whoever uses the address next, with no lease, must not pass for the device that left."""
    return Tenure(since, f"{address}@unknown")


def _is_ipv4(address: str) -> bool:
    return "." in address and not address.startswith("169.254.")
