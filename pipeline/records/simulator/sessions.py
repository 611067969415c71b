"""Sessions: the connections that one action causes, in the order in which a client makes them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.records.simulator.addresses import Addresses
from pipeline.records.simulator.connections import Rows, connect, ends
from pipeline.records.simulator.office import Times


class Step(NamedTuple):
    profile: str
    mean: float = 1.0  # connections side by side; below 1, the chance that there is one


LOOKUP = Step("dns")
SESSIONS = {
    "logon": (LOOKUP, Step("kerberos", 2), Step("ldap"), Step("smb"), Step("imap")),
    "page": (Step("dns", 1.3), Step("http", 0.1), Step("tls", 3)),
    "upload": (LOOKUP, Step("tls"), Step("upload")),
    "download": (LOOKUP, Step("tls"), Step("download")),
    "meeting": (LOOKUP, Step("tls", 2), Step("call")),
    "files": (Step("kerberos"), Step("ldap"), Step("smb", 1.6)),
    "intranet": (Step("kerberos"), Step("intranet", 2.2)),
    "send": (LOOKUP, Step("submission"), Step("imap")),
    "print": (Step("snmp"), Step("ipp")),
    "admin": (Step("ping", 0.2), LOOKUP, Step("ssh", 1.3)),
    "poll": (Step("imap"),),
    "clock": (Step("ntp"),),
    "chat": (Step("chat"),),
    "update": (LOOKUP, Step("http"), Step("update")),
    "backup": (LOOKUP, Step("backup")),
    "visit": (Step("redirect", 0.25), Step("visit", 2.2)),
    "mail in": (Step("mail in"),),
    "mail out": (LOOKUP, Step("mail out")),
    "recursion": (Step("recursion", 1.4),),
    "new-app": (Step("new-app", 1.5),),
    "new server": (LOOKUP, Step("new server", 2)),
}


def play(
    steps: Sequence[Step], rng: np.random.Generator, starts: Times, clients: Addresses
) -> Iterator[Rows]:
    """Run a session from each start. A step begins once the one before it has ended."""
    clock = starts.copy()
    for profile, mean in steps:
        counts = (
            rng.geometric(1 / mean, len(clock)) if mean >= 1 else rng.binomial(1, mean, len(clock))
        )
        session = np.repeat(np.arange(len(clock)), counts)
        pause = rng.lognormal(np.log(0.06), 1.0, len(session))
        rows = connect(profile, rng, clock[session] + pause, clients[session])
        np.maximum.at(clock, session, ends(rows))
        yield rows
