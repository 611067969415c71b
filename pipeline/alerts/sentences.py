"""An alert's message: the sentence of its main activity, then those of other notable ones."""

from dataclasses import replace

from pipeline.alerts.chain import HostChain
from pipeline.alerts.kinds import KINDS
from pipeline.alerts.levels import notable
from pipeline.alerts.run import Run
from pipeline.signals.activity import Activity, named
from pipeline.words import counted, iso_minute, span

DAY = 86_400.0
# What the hosts of a change were flagged for, since an outbreak would spread in the same way.
HABITS = {
    "beacon": "they call it at regular times",
    "upload": "they send it a lot",
    "burst": "they connect very often",
    "long_connection": "they stay connected for hours",
    "new_peer": "some of them had kept to a few peers until now",
}


def message(run: Run) -> str:
    main, *others = notable(run)
    if not run.model.has_hosts:
        ports = named(main.ports, main.records, "service")
        return f"{counted(main.records, 'connection')} on {ports}, {KINDS[main.kind].remark}."
    if run.storm:
        return _storm(run, main)
    if run.is_crowd:
        told = _crowd(run, main, others)
    else:
        told = [_sentence(run, each, first=each is main) for each in (main, *others)]
    if run.last_clock - run.start > DAY and not run.is_change:
        told.append(f"This has gone on since {iso_minute(run.start)}.")
    return " ".join(told)


def _sentence(run: Run, activity: Activity, *, first: bool) -> str:
    if run.chain and activity.kind == "lateral":
        return _chain(run.chain)
    host = activity.host + f" ({activity.host_name})" * bool(activity.host_name)
    who = host if first else f"{host} also" if run.chain else "It also"
    return f"{who} {KINDS[activity.kind].sentence(activity)}."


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


def _crowd(run: Run, main: Activity, others: list[Activity]) -> list[str]:
    hosts, first = run.members, run.members.earliest[0]
    began = f"The first was {first.host}, at {iso_minute(first.time)}."
    if main.inbound and len(main.peers) == 1:
        if main.kind == "scan":
            did, verdict = f"probed {main.named_ports} on {hosts}", ": this looks like a scan"
        else:
            made = f"made {counted(main.records, 'connection')}"
            did, verdict = f"{made} to {hosts} on {main.named_ports}", ", which is unusual"
        return [f"{main.peak['src_ip']} {did}{main.during}{main.failures}{verdict}.", began]
    if run.is_change:
        habits = [HABITS[each.kind] for each in (main, *others) if each.kind in HABITS]
        since = main.first.get("peer_first_seen")
        new = "change" in run.activities or since is None or since > run.start - 2 * DAY
        how = "" if new else " in a new way"
        return [
            f"{hosts} began to use {main.named_peers} on {main.named_ports}{how}"
            f"{'; ' * bool(habits)}{', and '.join(habits)}: this looks like a rollout, "
            "but an outbreak would spread in the same way.",
            began,
        ]
    # What sets a peer apart was true for the first host, before the others came.
    main, *others = (replace(a, first=a.first | {"peer_clients": None}) for a in (main, *others))
    also = [f"They also {KINDS[other.kind].sentence(other)}." for other in others]
    return [f"{str(hosts).capitalize()} {KINDS[main.kind].sentence(main)}.", *also, began]


def _storm(run: Run, main: Activity) -> str:
    examples = ", ".join(member.host for member in run.members.earliest[:3])
    hosts = run.members if run.members.count > 1 else "1 host"
    return (
        f"More {main.kind} alerts came than can be read, so this one stands for the rest: "
        f"{hosts} ({examples}{', and others' * (run.members.count > 3)}) {main.connections}."
    )
