"""What happened, in plain words. A sentence states what was measured, then what that resembles."""

from pipeline.alerts.activity import COUNTED, Activity
from pipeline.alerts.kinds import SPECIFIC
from pipeline.alerts.run import Run
from pipeline.records.schema import KDD
from pipeline.words import counted, size, span

MOSTLY = 0.8
FLOOD_RATE = 2.0  # connections a second
FLOOD_PACE = 1200  # the same rate, kept up for ten minutes of a longer run
SEVERAL = 10  # records; fewer are no scan, and not worth a second sentence
LOGINS = {
    "tcp/21": "FTP", "tcp/22": "SSH", "tcp/23": "Telnet", "tcp/110": "POP3", "tcp/143": "IMAP",
    "tcp/445": "SMB", "tcp/1433": "SQL Server", "tcp/3306": "MySQL", "tcp/3389": "RDP",
    "tcp/5432": "PostgreSQL", "tcp/5900": "VNC",
}  # fmt: skip


def message(run: Run) -> str:
    main, *others = run.ranked
    if run.judge.sensor == KDD:
        return _about_rows(main)
    host, _, side = run.entity.rpartition(" ")
    also = [f"It also {_deed(other, side)}." for other in others if _notable(other)]
    return " ".join([f"{host} {_deed(main, side)}.", *also])


def _notable(activity: Activity) -> bool:
    return activity.kind in SPECIFIC and (
        activity.records >= SEVERAL or activity.kind in ("beacon", "upload")
    )


def _deed(activity: Activity, side: str) -> str:
    inbound, seconds = side == "in", activity.end - activity.start
    made, to = ("received", "from") if inbound else ("made", "to")
    peers = _some(activity.peers, activity.records, "outside host" if inbound else "host")
    ports = _some(activity.ports, activity.records, "port")
    during = f" in {span(seconds)}" if activity.records > 1 and seconds >= 1 else ""
    where = f"{to} {peers} on {ports}{during}"
    connections = f"{made} {counted(activity.records, 'connection')} {where}"
    match activity.kind:
        case "scan":
            probed = f"was probed on {ports} by" if inbound else f"probed {ports} on"
            attempts = counted(activity.records, "failed or empty attempt")
            verdict = ": this looks like a scan" * (activity.records >= SEVERAL)
            return f"{probed} {peers}{during}, with {attempts}{verdict}"
        case "burst":
            return f"{connections}{_burst(activity, seconds)}"
        case "beacon":
            verb = "was contacted by" if inbound else "contacted"
            every = f"about every {span(activity.last['period'])}"
            lasting = f" for {span(seconds)}" if during else ""
            return f"{verb} {peers} on {ports} {every}{lasting}: this looks like a beacon"
        case "upload":
            sent = f"{'received' if inbound else 'sent'} {size(activity.sent)} {where}"
            leaving = activity.peak["direction"] == "outbound"
            return f"{sent}, far more than usual{': this looks like exfiltration' * leaving}"
        case "streak":
            return f"{connections}, in an unusually long streak of the same traffic"
        case "order":
            return f"{connections}, in an order that is improbable on this network"
        case "novel":
            return f"{connections}, unlike this network's usual traffic{_failures(activity)}"


def _burst(activity: Activity, seconds: float) -> str:
    rapid = activity.records >= FLOOD_RATE * max(seconds, 10) or activity.pace >= FLOOD_PACE
    login = LOGINS.get(next(iter(activity.ports)))
    if (
        login
        and not rapid
        and activity.records >= SEVERAL
        and activity.failed < MOSTLY * activity.records
    ):
        return f", far faster than usual: this looks like {login} password guessing"
    if rapid:
        return f"{_failures(activity)}: this looks like a flood"
    among = f", among {activity.pace:,.0f} that came" if activity.records < SEVERAL else ","
    return f"{among} far faster than usual{_failures(activity)}"


def _failures(activity: Activity) -> str:
    if activity.failed < MOSTLY * activity.records:
        return ""
    if activity.failed < activity.records:
        return ", and most failed"
    return ", and it failed" if activity.records == 1 else ", and all failed"


def _about_rows(activity: Activity) -> str:
    ports = _some(activity.ports, activity.records, "service")
    remark = {
        "streak": "in an unusually long streak of the same traffic",
        "order": "in an improbable order",
    }.get(activity.kind, "unlike the usual traffic")
    return f"{counted(activity.records, 'connection')} on {ports}, {remark}."


def _some(tally: dict[str, int], records: int, noun: str) -> str:
    """Name them if they are few, else count them."""
    if len(tally) <= 2:
        return " and ".join(tally)
    number = f"over {COUNTED}" if len(tally) > COUNTED else len(tally)
    commonest, count = next(iter(tally.items()))
    mostly = f" (mostly {commonest})" if count >= MOSTLY * records else ""
    return f"{number} {noun}s{mostly}"
