"""What a client calls the server that it connects to.

The client chooses its SNI and its Host header, so malware can claim any name. A claim is therefore
checked against the DNS answers that the same client got:

- confirmed by one, or from a client whose DNS the logs do not show, it names the server;
- at an address that DNS gave for another domain, that domain names the server;
- of a domain that the client has resolved to other addresses only, it is ignored;
- otherwise it names the server, but is marked `unconfirmed`.
"""

from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from pipeline.identity.domains import IPV4, domain_of
from pipeline.identity.names.recent import RENEWED, Recent
from pipeline.records.addresses import ipv6
from pipeline.records.ports import ADMINISTRATION

DAY = 86_400.0
SKEW = 2.0  # seconds by which an answer may seem to follow the connection that used it
ANSWERS = 32  # that are read of one reply
DOMAINS = 6  # that are kept for one client and address; a CDN's address serves many
# A request makes its server count as a proxy. With a bound, forged ones cannot hide a scan.
PROXIES = 4  # for each client

Tables = Callable[[str, int, float], Recent]  # given a name, the most entries, and their seconds


class Server(NamedTuple):
    name: str
    domain: str
    proxied: bool = False
    unconfirmed: bool = False


class Servers:
    def __init__(self, table: Tables) -> None:
        self._connections = table("connections", 60_000, 7 * DAY)  # by client and id
        self._answered = table("answered", 100_000, 7 * DAY)  # by client and address
        self._resolved = table("resolved", 50_000, DAY)  # by client, and by client and domain
        self._claimed = table("claimed", 30_000, 7 * DAY)  # by client, address and port
        self._proxies = table("proxies", 10_000, 7 * DAY)  # by client

    def answer(self, time: float, client: str, name: str, answers: str) -> None:
        if not (domain := domain_of(name)):
            return
        answer, addresses = (time, name, domain), _addresses(answers)
        for address in addresses:
            key = f"{client} {address}"
            if not (known := self._answered.get(key, time)):
                self._answered.put(key, time, answer)
            elif known[-1][2] != domain:
                history = sorted([*known[1:], answer], key=itemgetter(0))
                self._answered.put(key, time, *history[-DOMAINS:])
            elif abs(time - known[0]) > RENEWED:
                self._answered.put(key, time, *known[1:])
        if addresses:
            self._resolved.renew(client, time)
            self._resolved.renew(f"{client} {domain}", time)

    def claim(self, time: float, client: str, server: str, port: int, id: str, name: str) -> None:
        """A connection's first claim counts, and a request to a proxy outranks it."""
        if domain := domain_of(name):
            if id and not self._connections.get(key := f"{client} {id}", time):
                self._connections.put(key, time, name, domain, False)
            if not self._answered.get(f"{client} {server}", time):
                self._claimed.put(f"{client} {server} {port}", time, name, domain, False)

    def request(self, time: float, client: str, server: str, port: int, id: str, name: str) -> None:
        """The client asked `server` for `name`, which may be an address, as one asks a proxy."""
        domain = domain_of(name) or (IPV4.fullmatch(name) and name)
        known = self._proxies.get(client, time)
        proxies = {p: last for p, last in known[1].items() if time - last < DAY} if known else {}
        if port in ADMINISTRATION or (server not in proxies and len(proxies) >= PROXIES):
            return
        self._proxies.put(client, time, proxies | {server: time})
        first = self._connections.get(key := f"{client} {id}", time)
        if domain and id and not (first and first[3]):
            self._connections.put(key, time, name, domain, True)

    def of(
        self, time: float, client: str, server: str, port: int, id: str, inside: bool, last: bool
    ) -> Server | None:
        """`inside` is said of the server, and `last` of a row that no other of its id follows."""
        claim = self._connections.get(key := f"{client} {id}", time)
        if claim and last:
            self._connections.remove(key)
        if inside:
            return Server(*claim[1:]) if claim and claim[3] else None
        answered = self._answered.get(f"{client} {server}", time)
        if claim and claim[3]:  # any server outside can play the proxy
            resolved = self._resolved.get(f"{client} {claim[2]}", time)
            return None if resolved else Server(claim[1], claim[2], True, True)
        if answered:
            history = answered[1:]
            if claim and any(domain == claim[2] for _, _, domain in history):
                return Server(*claim[1:])
            earlier = [each for each in history if each[0] <= time + SKEW]
            return Server(*(earlier[-1] if earlier else history[0])[1:])
        if not claim:
            proxies = self._proxies.get(client, time)
            if proxies and server in proxies[1]:
                return None
            claim = self._claimed.get(f"{client} {server} {port}", time)
        if not claim or self._resolved.get(f"{client} {claim[2]}", time):
            return None
        return Server(claim[1], claim[2], False, bool(self._resolved.get(client, time)))


@lru_cache(maxsize=4096)
def _addresses(answers: str) -> tuple[str, ...]:
    """The others are aliases, or text."""
    texts = answers.split(",", ANSWERS)[:ANSWERS]
    found = (ipv6(text) if ":" in text else IPV4.fullmatch(text) and text for text in texts)
    return tuple(address for address in found if address)
