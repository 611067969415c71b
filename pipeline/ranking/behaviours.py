"""For each kind of finding: which records are evidence of it, and which terms its score has."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Flags, Floats
from pipeline.keys import Keys, mix
from pipeline.ranking.context import Context, Terms
from pipeline.ranking.weights import NATS, SCALES, TERMS

# Findings of one host that have the same one of these share an alert.
_REACH, _NAMES, _STRANGERS, _RECEIVED = (np.array([n], np.uint64) for n in range(1, 5))


class Evidence(NamedTuple):
    """Each array has a value for every record of the batch, and counts where it is `shown`."""

    kind: str
    shown: Flags
    terms: Terms  # the first is the behaviour itself
    about: Keys | None = None  # what tells it from the host's others of its kind; else its peer
    subject: Keys | None = None  # what other hosts may have in common with it; else its peer
    subject_newness: Floats | None = None
    sibling: Keys | None = None  # shared with the host's other findings of the same cause
    usual: Floats | None = None  # the amount that is usual here


def of_flows(context: Context) -> Iterator[Evidence]:
    # A resolver passes its clients' lookups on, and they are evidence against those clients.
    own = ~(context.seen.lookup & context.seen.familiar.client_resolves)
    for evidence_of, possible in _records_of_each_kind(context).items():
        if (shown := possible & own).any():
            yield evidence_of(context, shown)


def _records_of_each_kind(context: Context) -> dict[Callable[[Context, Flags], Evidence], Flags]:
    """Which records are evidence of each kind. Only kinds with some have terms worked out."""
    seen, familiar = context.seen, context.seen.familiar
    rhythm, volume, lookups, pace, spread, _ = context.behaviour
    answered = seen.calls & ~seen.unanswered
    return {
        _beacon: (seen.calls | seen.public_lookup) & (rhythm.period > 0),
        _upload: seen.outward & volume.adds_upload,
        _collection: (seen.internal | seen.inbound) & volume.adds_bytes,
        _long_connection: volume.adds_time & ~seen.multicast,
        _dns_tunnel: lookups.name_bytes > 0,
        _generated_domains: lookups.unresolved > 0,
        _scan: spread.fan_out + spread.visited > 0,
        _flood: (pace.pace > 1) & ~pace.is_login_attempt,
        _guessing: pace.is_login_attempt,
        _lateral: seen.internal & answered & (familiar.relation_newness > 0),
        _new_peer: seen.outward & answered & (familiar.pair_newness > 0),
        _new_service: seen.inbound & (seen.received > 0) & (familiar.service_newness > 0),
        _outage: seen.calls & seen.unanswered & familiar.has_answered & ~seen.inbound,
    }


def of_indicators(context: Context, listed: Flags, indicators: Keys) -> Evidence:
    seen = context.seen
    terms: Terms = {"listed": listed, **context.of_host}
    return Evidence(
        "indicator", listed & seen.opens, terms, indicators, indicators, listed.astype(float)
    )


def _amount(
    term: str, amounts: Floats, scale: Floats | float, others: Floats, own: Floats | None = None
) -> Terms:
    """A behaviour's term, and those that take back the part of it that is usual here.

    `others` is what the host does elsewhere or other hosts do here, and `own` what it did here.
    """

    def usual_part(level: Floats) -> Floats:
        part: Floats = TERMS[term].weight * np.log1p(np.minimum(level, amounts) / scale)
        return part

    terms: Terms = {term: np.log1p(amounts / scale), "like_others": usual_part(others)}
    if own is not None:
        terms["seen_before"] = np.maximum(usual_part(own) - terms["like_others"], 0)
    return terms


def _of_pair(context: Context, term: str, level: str, others: Floats | None = None) -> Terms:
    familiar = context.seen.familiar
    return _amount(
        term,
        context.behaviour.levels[level],
        SCALES[level] + familiar.network_level(level),
        familiar.of_service(level) if others is None else others,
        familiar.trained_level(level),
    )


def _usual(context: Context, level: str) -> Floats:
    """The level that is usual among the service's other clients, or this host's other peers."""
    familiar = context.seen.familiar
    usual: Floats = np.maximum(familiar.of_service(level), familiar.of_client(level))
    return usual


def _beacon(context: Context, shown: Flags) -> Evidence:
    seen, measured = context.seen, context.behaviour.rhythm
    steady, lasting = (
        _of_pair(context, "rhythm", "rhythm"),
        _of_pair(context, "persistence", "slots"),
    )
    terms = steady | lasting | context.of_peer | context.of_direction | context.of_state
    # A hunt cannot tell a fleet's own agent from an outbreak that began before its logs.
    judged = seen.internal | (not seen.familiar.hindsight)
    terms["like_others"] = (steady["like_others"] + lasting["like_others"]) * judged
    # An implant that was in the training logs keeps the same timer as an updater that was.
    terms["timer_in_training"] = steady["seen_before"] + terms.pop("seen_before")
    # A clock keeps its timer for ever, so its excuse grows with the evidence.
    evidence = sum(TERMS[name].weight * terms[name] for name in ("rhythm", "persistence"))
    terms["housekeeping"] = context.housekeeping * np.maximum(evidence / NATS, 1)
    terms["only_lookups"] = seen.lookup
    terms["workstation"], terms["own_server"] = context.to_workstation, context.own_server
    terms["inside"] = seen.internal * (1 - context.to_workstation)
    about = np.where(measured.rotates, measured.stream, seen.pair)
    # An implant's other servers are as rare as this one. A service that many hosts poll is not one.
    rare = (seen.familiar.other_clients == 0) & np.logical_not(terms["well_known"])
    sibling = np.select([~rare, seen.lookup], [seen.pair, mix(seen.key, _NAMES)], measured.stream)
    return Evidence("beacon", shown, terms, about, sibling=sibling)


def _upload(context: Context, shown: Flags) -> Evidence:
    familiar = context.seen.familiar
    # What the host sends to peers of its own explains half as much as what others send to this one.
    elsewhere = np.sqrt(familiar.of_client("uploaded") * SCALES["uploaded"])
    elsewhere *= 1 - context.first_use_of_risky_port  # Uploads to the web do not explain mail.
    others = np.maximum(familiar.of_service("uploaded"), elsewhere)
    terms = _of_pair(context, "volume", "uploaded", others) | context.of_peer | context.of_state
    terms["risky_port"] = context.first_use_of_risky_port
    terms["conversation"] = context.conversation
    del terms["many_peers"]  # What a browser sends to its many peers is in `like_others`.
    usual = np.maximum(_usual(context, "uploaded"), familiar.trained_level("uploaded"))
    return Evidence("upload", shown, terms, usual=usual)


def _collection(context: Context, shown: Flags) -> Evidence:
    seen, usual = context.seen, _usual(context, "transferred")
    terms = _of_pair(context, "transfer", "transferred", usual) | context.of_host
    terms |= {"new": context.of_peer["new"], "from_outside": seen.inbound}
    terms["conversation"] = context.conversation
    usual = np.maximum(usual, seen.familiar.trained_level("transferred"))
    return Evidence("collection", shown, terms, usual=usual)


def _long_connection(context: Context, shown: Flags) -> Evidence:
    volume = context.behaviour.volume
    terms = _of_pair(context, "long_lived", "lasted") | context.of_peer | context.of_direction
    # Keep-alives are even and tiny. A shell's answers outweigh its commands.
    surplus = np.maximum(volume.sent - volume.received, 0)
    terms["talkative"] = (surplus / (SCALES["uploaded"] + volume.sent)) ** 2 * (volume.received > 0)
    terms["housekeeping"] = context.housekeeping
    return Evidence("long_connection", shown, terms)


def _dns_tunnel(context: Context, shown: Flags) -> Evidence:
    seen, lookups, familiar = context.seen, context.behaviour.lookups, context.seen.familiar
    terms = _amount(
        "dns_tunnel",
        lookups.name_bytes + lookups.name_bytes_elsewhere,
        SCALES["name_bytes"] + familiar.network_level("name_bytes"),
        familiar.of_service("name_bytes"),
    )
    terms |= context.of_peer | context.of_direction
    return Evidence("dns_tunnel", shown, terms, sibling=mix(seen.key, _NAMES))


def _generated_domains(context: Context, shown: Flags) -> Evidence:
    seen, unresolved = context.seen, context.behaviour.lookups.unresolved
    usual = seen.familiar.of_client("unresolved")
    terms = _amount("unresolved", unresolved, SCALES["unresolved"], usual) | context.of_host
    own = mix(seen.key, _NAMES)
    return Evidence("generated_domains", shown, terms, own, own, sibling=own)


def _scan(context: Context, shown: Flags) -> Evidence:
    seen, spread, familiar = context.seen, context.behaviour.spread, context.seen.familiar
    tried = spread.fan_out + spread.visited
    scale = np.where(seen.internal, SCALES["fan_out_inside"], SCALES["fan_out"])
    usual = np.select(
        [seen.internal, seen.inbound],
        [
            familiar.of_client("fan_out_inside"),
            familiar.of_server("fan_out"),
        ],
        familiar.of_client("fan_out"),
    )
    terms = _amount("fan_out", tried, scale, usual) | context.of_host
    visited = spread.visited / np.maximum(tried, 1e-9)
    terms["fan_out"], terms["spread"] = terms["fan_out"] * (1 - visited), terms["fan_out"] * visited
    terms["peer_to_peer"] = spread.exchanged / (1 + spread.exchanged + spread.fan_out)
    terms["risky_port"] = seen.administration & seen.internal & seen.unanswered
    terms["cut_off"] = _lost_share(context) * seen.outward
    own = mix(seen.key, _REACH)
    subject = np.where(seen.inbound, own, mix(seen.port, seen.internal))
    newness = familiar.port_newness * ~seen.inbound
    return Evidence("scan", shown, terms, mix(own, seen.internal), subject, newness, own, usual)


def _flood(context: Context, shown: Flags) -> Evidence:
    seen, familiar = context.seen, context.seen.familiar
    usual = np.maximum(familiar.of_service("pace"), familiar.of_server("pace") * seen.inbound)
    terms = _of_pair(context, "pace", "pace", usual) | context.of_host
    terms["answered"] = seen.outward & ~seen.unanswered & (seen.received > 0)
    terms["own_server"] = context.own_server
    return _burst(context, shown, terms)


def _guessing(context: Context, shown: Flags) -> Evidence:
    seen, pace, familiar = context.seen, context.behaviour.pace, context.seen.familiar
    # File, mail and Kerberos clients log in again and again by design, and several times at once.
    # So there only the pace tells, and it takes twice as much of it.
    polled = seen.polled_login
    terms = _amount(
        "logins",
        np.where(polled, pace.pace, pace.logins),
        SCALES["logins"] * (1.0 + polled),
        np.where(polled, familiar.of_service("pace"), familiar.of_service("logins")),
        np.where(polled, familiar.trained_level("pace"), familiar.trained_level("logins")),
    )
    return _burst(context, shown, terms | context.of_host)


def _burst(context: Context, shown: Flags, terms: Terms) -> Evidence:
    """What many outsiders send to one port is one finding. Any other burst is about its peer."""
    seen = context.seen
    about = np.where(seen.inbound, mix(seen.key, seen.port), seen.pair)
    sibling = np.where(seen.inbound, mix(seen.key, _REACH), seen.pair)
    return Evidence("burst", shown, terms, about, sibling=sibling)


def _seldom(known: Floats, places: Floats) -> Floats:
    """The surprise of a new place for a host that has had so many in all its known connections."""
    surprise: Floats = np.log1p(np.minimum(known, SCALES["track_record"]) / (1 + places))
    return surprise


def _lateral(context: Context, shown: Flags) -> Evidence:
    seen, familiar, is_server = context.seen, context.seen.familiar, context.is_server
    new, known = familiar.relation_newness, familiar.of_client("connections") + SCALES["pace"]
    terms: Terms = {
        "hop": _seldom(known, familiar.of_client("rare_inside_peers")) * new * seen.is_real,
        "new": (new * seen.service_port + familiar.pair_newness) / 2 * context.past,
        "new_port": context.of_peer["new_port"],
        # That workstations use a share says little for a printer that begins to.
        "other_clients": context.of_peer["other_clients"] * (1 - is_server) ** 2,
        "server_as_client": is_server * new,
        # Remote execution takes several at once, such as SMB and RPC.
        "risky_port": np.log2(1 + context.behaviour.volume.tools) * seen.administration * new,
        "workstation": context.to_workstation,
        "housekeeping": context.housekeeping,
        **context.of_host,
    }
    return Evidence("lateral", shown, terms, sibling=mix(seen.key, _REACH))


def _new_peer(context: Context, shown: Flags) -> Evidence:
    seen, familiar = context.seen, context.seen.familiar
    # A server is known by its clients, however little it calls out.
    known = familiar.of_client("connections") + SCALES["pace"] * familiar.client_serves
    narrow = _seldom(known, familiar.of_client("outside_peers"))
    terms: Terms = {"role": narrow * familiar.pair_newness * seen.is_real}
    terms |= context.of_peer | context.of_state
    terms["risky_port"] = context.first_use_of_risky_port
    terms["housekeeping"] = context.housekeeping
    terms["server_as_client"] = context.is_server * familiar.pair_newness
    del terms["new"]  # which its behaviour says already
    return Evidence("new_peer", shown, terms, sibling=mix(seen.key, _STRANGERS))


def _new_service(context: Context, shown: Flags) -> Evidence:
    seen, volume, familiar = context.seen, context.behaviour.volume, context.seen.familiar
    terms: Terms = {
        "session": np.log1p((volume.sent + volume.received) / SCALES["session"]),
        "never_offered": familiar.service_newness,
        "risky_port": seen.risky_port * familiar.service_newness,
        "from_outside": seen.inbound,
        **context.of_standing,
        **context.of_host,
    }
    service = mix(seen.key, seen.port * seen.service_port, _RECEIVED)
    return Evidence("new_service", shown, terms, sibling=service)


def _outage(context: Context, shown: Flags) -> Evidence:
    """Either all that the host tries fails, or it keeps failing at one service."""
    seen, everything = context.seen, _lost_share(context)
    retries = np.minimum(context.behaviour.spread.lost, context.behaviour.pace.pace)
    one_service = retries / (1 + retries) * seen.internal
    subject = np.where(one_service > everything, mix(seen.peer, seen.port), _RECEIVED)
    terms: Terms = {"lost": np.maximum(everything, one_service)}
    return Evidence(
        "outage",
        shown,
        terms,
        subject,
        subject,
        np.ones(len(seen)),
        np.broadcast_to(_RECEIVED, len(seen)),
    )


def _lost_share(context: Context) -> Floats:
    """The failed share of the host's latest attempts at services that used to answer."""
    spread = context.behaviour.spread
    share: Floats = spread.lost / (1 + spread.lost + spread.reached)
    return share
