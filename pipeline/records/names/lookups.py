"""The new names that each client asks for under one domain, counted until a flow carries them."""

import re
from typing import NamedTuple

from pipeline.records.names.domains import registered
from pipeline.records.names.servers import DAY, Tables

# Names of this summed length that no flow has carried get a row of their own. A tunnel may keep one
# socket open for days, and some sensors leave DNS out of their connection log.
UNCARRIED = 500  # characters
# Under a domain that the client connects to, shorter labels name servers, as a CDN's do.
SERVER_LABELS = 32  # characters

# Reverse lookups and block lists put an address in front, which is no data of the client's.
_ADDRESS = re.compile(r"(?:[0-9a-f]\.){32}|(?:[0-9]{1,3}\.){4}")


class Asked(NamedTuple):
    query: str  # the longest
    query_domain: str
    queries: int
    query_bytes: int


class Lookups:
    def __init__(self, table: Tables) -> None:
        self._asked = table("asked", 50_000, DAY)  # by client and name
        self._visited = table("visited", 30_000, DAY)  # by client and domain
        self._counts = table("counts", 10_000, DAY)  # by client and domain
        self._carriers = table("carriers", 10_000, DAY)  # by client and the id of a flow

    def visit(self, time: float, client: str, domain: str) -> None:
        self._visited.renew(f"{client} {domain}", time)

    def ask(self, time: float, client: str, id: str, name: str) -> Asked | None:
        """Count a lookup. Returns the counts of its domain if they need a row of their own."""
        if address := _ADDRESS.match(name):
            name = name[address.end() :]
        domain = registered(name)
        if not domain or domain == name:
            return None
        key, size = f"{client} {domain}", len(name) - len(domain) - 1
        if size < SERVER_LABELS and self._visited.get(key, time):
            return None
        if self._asked.get(asked := f"{client} {name}", time):
            return None
        self._asked.put(asked, time)
        _, longest, count, total = self._counts.get(key, time) or (time, "", 0, 0)
        counted = Asked(max(longest, name, key=len), domain, count + 1, total + size)
        if counted.query_bytes >= UNCARRIED:
            self._counts.remove(key)
            return counted
        self._counts.put(key, time, counted.query, counted.queries, counted.query_bytes)
        rival = self._carriers.get(carrier := f"{client} {id}", time)
        if id and (not rival or rival[2] <= counted.query_bytes):
            self._carriers.put(carrier, time, domain, counted.query_bytes)
        return None

    def carried(self, time: float, client: str, id: str) -> Asked | None:
        """Hand over the counts of the domain that this flow asked most of."""
        if not (carrier := self._carriers.get(key := f"{client} {id}", time)):
            return None
        self._carriers.remove(key)
        if not (counts := self._counts.get(key := f"{client} {carrier[1]}", time)):
            return None
        self._counts.remove(key)
        return Asked(counts[1], carrier[1], counts[2], counts[3])
