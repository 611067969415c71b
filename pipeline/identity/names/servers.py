"""What a client calls the server that it connects to.

The client chooses its SNI and its Host header, so malware can claim any name. A claim is therefore
checked against the DNS answers that the same client got:

- confirmed by one, or from a client whose DNS the logs do not show, it names the server;
- at an address that DNS gave for another domain within a day, that domain names the server;
- of a domain that the client has resolved to other addresses only, it is ignored;
- otherwise it names the server, but is marked `unconfirmed`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags
from pipeline.compiled import compiled, compiled_part
from pipeline.durations import DAY, HOUR, WEEK
from pipeline.identity.names.table import Arrays, find, key_of, put, remove
from pipeline.keys import Keys

SKEW = 2.0  # seconds by which an answer may seem to follow the connection that used it
RENEWAL_SECONDS = 600.0  # a row that says the same is written again only after this long
# A CDN's address serves many domains, so this many are kept for each client and address.
MAX_DOMAINS = 6
# A request makes its server count as a proxy. With a bound, forged ones cannot hide a scan.
MAX_PROXIES = 4  # for each client
MAX_DNS_LAG = 120.0  # seconds by which the log of lookups may follow that of claims

# One flow or sighting. Texts are given as their keys, and as 0 where there is none.
FLOW, LOOKUP, CLAIM, REQUEST = 1, 2, 3, 4  # the values of `kind`; an event with 0 is passed over
EVENT = np.dtype(
    [
        *((name, "u8") for name in ("client", "server", "id", "name", "domain")),
        *((name, "f8") for name in ("time", "end")),
        *((name, "i4") for name in ("port", "first_answer", "answers")),
        ("kind", "u1"),
        ("inside", "?"),  # the server is in the home networks
        ("last", "?"),  # no other row of this connection will follow
    ],
    align=True,
)

# The kinds of row in the table, each keyed by the client and by what its comment says.
# As plain integers, each would have the kernels that it is passed to compiled once more.
_ANSWER = np.uint64(1)  # an address, and a number below MAX_DOMAINS
_RESOLVED = np.uint64(2)  # a domain that it got addresses for; or nothing, for any domain
_ALIAS = np.uint64(3)  # the target of a CNAME. The row has the name that led there.
_CLAIM, _REQUEST = np.uint64(4), np.uint64(5)  # the id of a connection
_USUAL_CLAIM = np.uint64(6)  # an address and a port
_PROXY = np.uint64(7)  # a number below MAX_PROXIES. The row's `domain` is the proxy's address.
_DOUBTED = np.uint64(8)  # an address and a domain. The row has the time of the first such claim.
# Two rows belong to no client: the time of the latest claim, and in `since` how far DNS is behind.
_LATEST_CLAIM, _DNS_LAG = np.uint64(9), np.uint64(10)
_NONE = np.uint64(0)


@compiled
def name_servers(
    table: Arrays, events: NDArray[Any], answers: Keys, are_addresses: Flags
) -> tuple[Keys, Flags, Flags]:
    """For each event that is a flow: its server's name or 0, `proxied` and `unconfirmed`."""
    names = np.zeros(len(events), np.uint64)
    proxied, unconfirmed = np.zeros(len(events), np.bool_), np.zeros(len(events), np.bool_)
    for place in range(len(events)):
        event = events[place]
        if event["kind"] == FLOW:
            slot, proxied[place], unconfirmed[place] = _server_of(table, event)
            names[place] = table[1][slot]["name"] if slot >= 0 else _NONE
        elif event["kind"] == REQUEST:
            _take_request(table, event)
        elif event["kind"] == CLAIM and event["domain"]:
            _take_claim(table, event)
        elif event["kind"] == LOOKUP and event["domain"] and event["answers"]:
            _take_lookup(table, event, answers, are_addresses)
    return names, proxied, unconfirmed


@compiled_part
def _take_lookup(table: Arrays, event: Any, answers: Keys, are_addresses: Flags) -> None:
    """A resolver on the client may ask for a CNAME's target. That counts for the first name too."""
    client, time, name, domain = event["client"], event["time"], event["name"], event["domain"]
    alias = find(table, key_of(_ALIAS, client, name, _NONE), time, DAY)
    if alias >= 0:
        name, domain = table[1][alias]["name"], table[1][alias]["domain"]
    for place in range(event["first_answer"], event["first_answer"] + event["answers"]):
        if not are_addresses[place]:
            _renew(table, key_of(_ALIAS, client, answers[place], _NONE), time, name, domain)
            continue
        if domain != event["domain"]:
            _take_answer(table, client, answers[place], time - 1e-3, event["name"], event["domain"])
        _take_answer(table, client, answers[place], time, name, domain)
    latest = find(table, key_of(_LATEST_CLAIM, _NONE, _NONE, _NONE), time, MAX_DNS_LAG)
    lag = table[1][latest]["time"] - time
    if latest >= 0 and lag > SKEW and lag >= _dns_lag(table, time):
        put(table, key_of(_DNS_LAG, _NONE, _NONE, _NONE), time, lag, _NONE, _NONE)


@compiled_part
def _take_answer(
    table: Arrays, client: Any, address: Any, time: float, name: Any, domain: Any
) -> None:
    keys, rows = table
    newest = oldest = -1
    key = _NONE
    for number in range(MAX_DOMAINS):
        key = key_of(_ANSWER, client, address, np.uint64(number))
        slot = find(table, key, time, WEEK)
        if slot < 0:
            oldest = -1
            break
        if newest < 0 or rows[slot]["since"] >= rows[newest]["since"]:
            newest = slot
        if oldest < 0 or rows[slot]["since"] < rows[oldest]["since"]:
            oldest = slot
    if newest < 0 or rows[newest]["domain"] != domain:
        put(table, keys[oldest] if oldest >= 0 else key, time, time, name, domain)
    elif abs(time - rows[newest]["time"]) > RENEWAL_SECONDS:
        put(table, keys[newest], time, rows[newest]["since"], rows[newest]["name"], domain)
    _renew(table, key_of(_RESOLVED, client, _NONE, _NONE), time, _NONE, _NONE)
    _renew(table, key_of(_RESOLVED, client, domain, _NONE), time, _NONE, _NONE)


@compiled_part
def _take_claim(table: Arrays, event: Any) -> None:
    """A connection's first claim counts."""
    client, server, time = event["client"], event["server"], event["time"]
    _keep_first(table, _CLAIM, event)
    if find(table, key_of(_ANSWER, client, server, _NONE), time, WEEK) < 0:
        usual = key_of(_USUAL_CLAIM, client, server, np.uint64(event["port"]))
        _renew(table, usual, time, event["name"], event["domain"])
    doubted = key_of(_DOUBTED, client, server, event["domain"])
    if _dns_lag(table, time) and find(table, doubted, time, WEEK) < 0:
        put(table, doubted, time, time, _NONE, _NONE)
    put(table, key_of(_LATEST_CLAIM, _NONE, _NONE, _NONE), time, time, _NONE, _NONE)


@compiled_part
def _take_request(table: Arrays, event: Any) -> None:
    """The client asked the server for a name, or for an address, as one asks a proxy."""
    key = _proxy_key(table, event, True)
    if key != 0:
        _renew(table, key, event["time"], _NONE, event["server"])
        if event["domain"]:
            _keep_first(table, _REQUEST, event)


@compiled_part
def _server_of(table: Arrays, event: Any) -> tuple[int, bool, bool]:
    """The slot that has a flow's name, or -1; whether it was proxied, and if it is unconfirmed."""
    rows, client, time = table[1], event["client"], event["time"]
    claim, request = _said(table, _CLAIM, event), _said(table, _REQUEST, event)
    if event["inside"]:
        return request, True, False
    if request >= 0:  # any server outside can play the proxy
        return -1 if _has_resolved(table, event, rows[request]["domain"]) else request, True, True
    before = after = -1  # the answers that are nearest to the flow's start
    for number in range(MAX_DOMAINS):
        key = key_of(_ANSWER, client, event["server"], np.uint64(number))
        slot = find(table, key, time, np.inf)
        if slot < 0:
            break
        if abs(time - rows[slot]["time"]) > WEEK:
            continue
        if claim >= 0 and rows[slot]["domain"] == rows[claim]["domain"]:
            return claim, False, False
        if rows[slot]["since"] > time + SKEW:
            after = slot if after < 0 or rows[slot]["since"] < rows[after]["since"] else after
        elif before < 0 or rows[slot]["since"] >= rows[before]["since"]:
            before = slot
    answer = before if before >= 0 else after
    if claim >= 0 and _may_yet_be_confirmed(table, event, claim):
        return claim, False, False
    if claim < 0 and answer < 0 and _proxy_key(table, event, False) == 0:
        usual = key_of(_USUAL_CLAIM, client, event["server"], np.uint64(event["port"]))
        claim = find(table, usual, time, WEEK)
    is_fresh = answer >= 0 and time - rows[answer]["time"] <= DAY
    if claim < 0 or is_fresh or _has_resolved(table, event, rows[claim]["domain"]):
        return answer, False, False
    return claim, False, _has_resolved(table, event, _NONE)


@compiled_part
def _may_yet_be_confirmed(table: Arrays, event: Any, claim: int) -> bool:
    """Where DNS answers arrive after the claims, a new claim is believed until its own is due."""
    lag = _dns_lag(table, event["time"])
    if lag == 0:
        return False
    key = key_of(_DOUBTED, event["client"], event["server"], table[1][claim]["domain"])
    doubted = find(table, key, event["time"], WEEK)
    waited: float = event["end"] - table[1][doubted]["time"]
    return doubted >= 0 and waited <= 2 * lag


@compiled_part
def _dns_lag(table: Arrays, time: float) -> float:
    slot = find(table, key_of(_DNS_LAG, _NONE, _NONE, _NONE), time, HOUR)
    return table[1][slot]["since"] if slot >= 0 else 0.0


@compiled_part
def _has_resolved(table: Arrays, event: Any, domain: Any) -> bool:
    return find(table, key_of(_RESOLVED, event["client"], domain, _NONE), event["time"], DAY) >= 0


@compiled_part
def _proxy_key(table: Arrays, event: Any, or_free: bool) -> np.uint64:
    """The key under which the client has this server as a proxy, or else a free one, or 0."""
    free = _NONE
    for number in range(MAX_PROXIES):
        key = key_of(_PROXY, event["client"], _NONE, np.uint64(number))
        slot = find(table, key, event["time"], DAY if or_free else WEEK)
        if slot >= 0 and table[1][slot]["domain"] == event["server"]:
            return key
        if slot < 0 and or_free and free == 0:
            free = key
    return free


@compiled_part
def _keep_first(table: Arrays, kind: np.uint64, event: Any) -> None:
    key = key_of(kind, event["client"], event["id"], _NONE)
    if event["id"] and find(table, key, event["time"], WEEK) < 0:
        put(table, key, event["time"], event["time"], event["name"], event["domain"])


@compiled_part
def _said(table: Arrays, kind: np.uint64, event: Any) -> int:
    """The slot of this connection's claim or request, which its last row uses up."""
    slot = find(table, key_of(kind, event["client"], event["id"], _NONE), event["time"], WEEK)
    if slot >= 0 and event["last"]:
        remove(table, slot)
    return slot


@compiled_part
def _renew(table: Arrays, key: np.uint64, time: float, name: Any, domain: Any) -> None:
    slot = find(table, key, time, RENEWAL_SECONDS)
    if slot < 0 or table[1][slot]["domain"] != domain:
        put(table, key, time, time, name, domain)
