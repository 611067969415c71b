"""An alert's message: what was done, and then which terms decided its score."""

import re
from collections.abc import Sequence

from pipeline.alerts import levels
from pipeline.alerts.chain import HostChain
from pipeline.alerts.state import AlertState
from pipeline.durations import DAY
from pipeline.kinds import KINDS
from pipeline.kinds.activity import Activity, Record
from pipeline.kinds.kind import with_a_stranger
from pipeline.ranking.weights import CONTEXT, TERMS
from pipeline.words import counted, iso_minute, span

DECIDING_NATS = 1.0  # A weaker term is not given as a reason.
MAX_REASONS = 3


def message(state: AlertState) -> str:
    main, *others = levels.notable(state)
    if not state.model.has_hosts:
        return f"The stream {KINDS[main.kind].sentence(main)}."
    if state.storm:
        return _storm(state, main)
    if state.stages:
        return _story(state)
    if state.is_crowd:
        sentences = _crowd(state, main, others)
    else:
        sentences = [_about_one_host(state, each, first=each is main) for each in (main, *others)]
    if state.last_clock - state.start > DAY:
        sentences.append(f"This has gone on since {iso_minute(state.start)}.")
    return " ".join([*sentences, *_reasons(levels.terms(state))])


def sentence(activity: Activity) -> str:
    """What one host did."""
    name = f" ({activity.host_name})" if activity.host_name else ""
    return f"{activity.address}{name} {KINDS[activity.kind].sentence(activity)}."


def why_faded(state: AlertState, finding: Record) -> str:
    """Say why a behaviour that goes on is no longer flagged."""
    if finding["allowed"]:
        return "It goes on, but a rule or a verdict now allows it."
    activity = state.activities.get(finding["kind"], state.ranked[0])
    then, now = activity.peak.get("terms", {}), finding["terms"]
    fallen = min(then | now, key=lambda name: now.get(name, 0) - then.get(name, 0), default=None)
    why = ""
    if fallen in TERMS:  # an alert may be older than today's terms
        how = "it now counts that" if TERMS[fallen].weight < 0 else "it counts less that"
        why = f", mostly because {how} {TERMS[fallen].text}"
    return f"It goes on, but its score has fallen to {finding['score']:.2f}{why}."


def _reasons(terms: dict[str, float]) -> list[str]:
    """Sentences on the circumstances that raised or lowered the score most."""
    deciding = [n for n in terms if n in CONTEXT and abs(terms[n]) >= DECIDING_NATS]
    deciding.sort(key=lambda name: -abs(terms[name]))
    raising, lowering = (
        [TERMS[name].text for name in deciding if (terms[name] > 0) == up] for up in (True, False)
    )
    return [
        *([f"It stands out because {_listed(raising[:MAX_REASONS])}."] if raising else []),
        *([f"It counts for less because {lowering[0]}."] if lowering else []),
    ]


def _listed(clauses: Sequence[str]) -> str:
    return (
        f"{'; '.join(clauses[:-1])}; and {clauses[-1]}"
        if len(clauses) > 2
        else ", and ".join(clauses)
    )


def _about_one_host(state: AlertState, activity: Activity, *, first: bool) -> str:
    if state.chain and activity.kind == "lateral":
        return _chain(state.chain)
    if first:
        return sentence(activity)
    who = activity.address if state.chain else "It"
    return f"{who} also {KINDS[activity.kind].sentence(activity)}."


def _chain(chain: HostChain) -> str:
    first, last = chain.steps[0], chain.steps[-1]
    hops = ", which reached ".join(
        f"{s.destination} on {s.transport}/{s.port}" for s in chain.steps
    )
    *between, _ = chain.usual[1:] or [""]
    way = f"through {' and '.join(between)}" if between else "directly"
    usual = f"usually reaches {{}} {way}" if chain.usual else "has no usual path to {}"
    return (
        f"{first.source} reached {hops}, within {span(last.time - first.time)}. Every hop is new, "
        f"and {first.source} {usual.format(last.destination)}: this looks like lateral movement."
    )


def _story(state: AlertState) -> str:
    first, hosts = state.stages[0], state.members.count
    where = (
        f"on {counted(hosts, 'host')}, beginning with {first.address},"
        if hosts > 1
        else f"on {first.address}"
    )
    steps = (f"At {iso_minute(stage.start)}, {stage.message}" for stage in state.stages)
    return f"{len(state.stages)} steps {where} add up to an intrusion. {' '.join(steps)}"


def _crowd(state: AlertState, main: Activity, others: list[Activity]) -> list[str]:
    hosts, first = state.members, state.members.earliest[0]
    began = f"The first was {first.ip or first.host}, at {iso_minute(first.time)}."
    if main.inbound and len(main.peers) == 1 and main.kind == "scan":
        # Its first probes were only counted, so their hosts are not known.
        attempts = f"with {counted(main.records, 'attempt')}{main.failures}"
        did = f"probed {main.named_ports} on {hosts} or more{main.during}, {attempts}"
        return [f"{main.peak['src_ip']}{main.peer_note} {did}: this looks like a scan."]
    if state.is_change:
        return [
            f"{str(hosts).capitalize()} began to use {main.named_peers}{main.peer_note} on "
            f"{main.named_ports}: this looks like a rollout.",
            began,
        ]
    also = [f"They also {_of_several(other)}." for other in others]
    spreading = state.is_large_crowd and len(main.peers) == 1 and with_a_stranger(main)
    outbreak = ["So many hosts with one unknown peer look like an outbreak."] if spreading else []
    return [
        f"{str(hosts).capitalize()} {_of_several(main)}.",
        *also,
        *outbreak,
        began,
    ]


def _of_several(activity: Activity) -> str:
    """A kind's sentence is written for one host, so put its verb in the plural."""
    return re.sub(r"^was\b", "were", KINDS[activity.kind].sentence(activity))


def _storm(state: AlertState, main: Activity) -> str:
    examples = ", ".join(member.ip or member.host for member in state.members.earliest[:3])
    hosts = state.members if state.members.count > 1 else "1 host"
    return (
        f"More {main.kind} alerts came than can be read, so this one stands for the rest: "
        f"{hosts} ({examples}{', and others' * (state.members.count > 3)}) {main.connections}."
    )
