"""The pages' plain words for kinds of alert, features and times.

What is not listed here is shown by its own name.
"""

from typing import NamedTuple

from pipeline.words import moment, span


class KindWording(NamedTuple):
    name: str
    check: str = ""  # what to look at next
    harmless: str = ""  # its usual innocent causes
    meaning: str = ""


KINDS = {
    "beacon": KindWording(
        "Beacon",
        "Find the process that makes these connections, and who owns the peer. A peer that no "
        "other host uses matters most.",
        "Update checks, monitoring agents and chat clients.",
    ),
    "upload": KindWording(
        "Upload",
        "Find out who owns the peer, and what the host could read. See whether it fetched as much "
        "from a server inside just before.",
        "Backups, cloud sync and video calls.",
    ),
    "scan": KindWording(
        "Scan",
        "Find the process or the user behind it, then see which hosts answered and what followed.",
        "Vulnerability scanners, inventory tools and peer-to-peer software.",
    ),
    "burst": KindWording(
        "Burst",
        "Find the process behind it. If the port takes logins, read the server's log for failures, "
        "and for a success that ends them.",
        "Updates, busy web pages, load tests, and clients that retry with an old password.",
    ),
    "lateral": KindWording(
        "Lateral movement",
        "Read the logins on each host at the time of its hop. One account on all of them is the "
        "thing to look for. Begin with the first host.",
        "An administrator at work, or a new management tool.",
    ),
    "long_connection": KindWording(
        "Long connection",
        "Find the process that holds it open, and who owns the peer.",
        "VPNs, remote desktops and push notifications.",
    ),
    "new_peer": KindWording(
        "New peer",
        "Ask what changed on this server or device, and who owns the peer.",
        "New software, or a vendor that moved its service.",
    ),
    "dns_tunnel": KindWording(
        "DNS tunnel",
        "Read the names in the DNS log, and find the process that asks for them.",
        "Antivirus and spam filters that look up hashes by DNS.",
    ),
    "change": KindWording(
        "Change",
        "Ask whether something was rolled out. If not, begin with the host that came first: an "
        "outbreak looks the same.",
        "A new application, server or proxy.",
    ),
    "streak": KindWording(
        "Repetition",
        "Find the process that repeats this connection.",
        "A stuck client, or a new scheduled job.",
    ),
    "order": KindWording(
        "Unusual order",
        "Compare its steps with the usual ones, under “Why it stands out”.",
        "A script that uses ordinary services in its own way.",
    ),
    "novel": KindWording(
        "Unusual traffic",
        "See how it differs, under “Why it stands out”. Alone it is weak: look for other leads on "
        "the host.",
        "New software, or a rare task.",
    ),
}
FEATURES = {
    "src_bytes": "Bytes sent",
    "dst_bytes": "Bytes received",
    "src_packets": "Packets sent",
    "dst_packets": "Packets received",
    "conn_state": "Outcome",
}


def kind_name(name: str) -> str:
    return KINDS[name].name if name in KINDS else readable(name)


def feature(name: str) -> str:
    return FEATURES.get(name) or readable(name)


def sentence(note: str) -> str:
    return f"{note[:1].upper()}{note[1:].removesuffix('.')}."


def minute(seconds: float) -> str:
    time = moment(seconds)
    return f"{time:%b} {time.day}, {time:%H:%M}"


def period(start: float, end: float) -> str:
    """Such as `2026-01-12 10:51 to 15:39 UTC (4.8 h)`."""
    first, last = (f"{moment(each):%Y-%m-%d %H:%M}" for each in (start, end))
    if first == last:
        return f"{first} UTC"
    return f"{first} to {last.removeprefix(first[:11])} UTC ({span(end - start)})"


def percent(share: float) -> str:
    if share >= 0.01:
        return f"{100 * share:.0f}%"
    return f"{100 * share:.1g}%" if share >= 1e-4 else "<0.01%"


def readable(name: str) -> str:
    return name.replace("_", " ").capitalize()
