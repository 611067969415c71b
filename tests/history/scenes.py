"""Making a history, and the plain group-by over raw logs that its searches must agree with."""

import json
import random
from collections import defaultdict
from ipaddress import ip_address, ip_network

from pipeline.detector.tracking.entities import identify
from pipeline.history.reader import opened
from pipeline.history.recorder import Recorder
from pipeline.history.search import search
from pipeline.history.settings import HistorySettings
from pipeline.history.terms import ALL_TIME, Terms
from pipeline.words import parse_time, timestamp
from tests.cli.commands import call

START = 1_767_571_200  # a midnight


def record(path, *batches, **settings):
    """One run, which writes after each batch."""
    recorder = Recorder(path, HistorySettings(**settings))
    for batch in batches:
        recorder.add(identify(batch, ()))
        recorder.flush()
    return recorder


def found(path, *terms, period=ALL_TIME):
    with opened(path) as history:
        return search(history, Terms.parse(terms), period)


def searched(*arguments):
    return [json.loads(line) for line in call("search", *arguments).stdout.splitlines()]


def random_terms(records, count, seed=0):
    """Addresses, networks, ports, names and their parents, a fifth of each."""
    rng = random.Random(seed)
    conns = [each for each in records if "conn_state" in each]
    addresses = sorted({each[end] for each in conns for end in ("id.orig_h", "id.resp_h")})
    networks = sorted({str(ip_network(f"{a}/{48 if ':' in a else 20}", False)) for a in addresses})
    ports = sorted({f"{c['proto']}/{c['id.resp_p']}" for c in conns if c["proto"] != "icmp"})
    names = sorted(name for name in looked_up(records) if name.count(".") > 1)
    parents = sorted({".".join(name.split(".")[-2:]) for name in names})
    pools = [pool for pool in (addresses, networks, ports, names, parents) if pool]
    return [rng.choice(pools[number % len(pools)]) for number in range(count)]


def looked_up(records):
    return {each["query"].lower() for each in _lookups(records)}


def expected(records, term):
    """For each pair of ends: the count, the bytes each way, and the first and last time."""
    if term.startswith(("tcp/", "udp/")):
        chosen = (c for c in records if "conn_state" in c and _port(c) == term)
    elif _is_name(term):
        asked = (c for c in _lookups(records) if f".{c['query'].lower()}".endswith(f".{term}"))
        return _totals(((c["id.orig_h"], c["query"].lower()), 1, 0, 0, c["ts"]) for c in asked)
    else:
        network, ends = ip_network(term), ("id.orig_h", "id.resp_h")
        addresses = {c[end] for c in records if "conn_state" in c for end in ends}
        inside = {address for address in addresses if ip_address(address) in network}
        chosen = (c for c in records if "conn_state" in c and inside & {c[end] for end in ends})
    return _totals(
        _between(
            c["id.orig_h"], c["id.resp_h"], 1, c.get("orig_bytes"), c.get("resp_bytes"), c["ts"]
        )
        for c in chosen
    )


def reported(lines, term):
    """The same totals, from the lines of `rarepath search`."""
    rows = []
    for line in lines:
        for end in ("first", "last") if line["type"] != "alert" else ():
            time, once = parse_time(line[end]).timestamp(), end == "first"
            if _is_name(term) and line["type"] == "lookup" and line["matched"] == "query":
                rows.append(
                    ((line["client_ip"], line["query"]), line["lookups"] * once, 0, 0, time)
                )
            elif not _is_name(term) and line["type"] == "connection":
                counts = (line[name] * once for name in ("connections", "sent", "received"))
                rows.append(_between(line["client_ip"], line["server_ip"], *counts, time))
    return _totals(rows)


def _between(source, destination, count, sent, received, time):
    """The ends are sorted, since a row that the sensor saw from the wrong side is turned round."""
    if source > destination:
        return (destination, source), count, received or 0, sent or 0, time
    return (source, destination), count, sent or 0, received or 0, time


def _totals(rows):
    groups = defaultdict(list)
    for key, *values in rows:
        groups[key].append(values)
    totals = {}
    for key, values in groups.items():
        *counts, times = zip(*values, strict=True)
        totals[key] = (*map(sum, counts), timestamp(min(times))[:19], timestamp(max(times))[:19])
    return totals


def _lookups(records):
    return [each for each in records if "query" in each and each["id.resp_p"] == 53]


def _port(conn):
    return f"{conn['proto']}/{conn['id.resp_p']}"


def _is_name(term):
    return ":" not in term and term[-1].isalpha()
