"""Hop: how improbable it is that this host opens this service on that inside host.

The surprise is -ln of that chance, in nats. A hop by remote administration can be flagged alone.
Milder ones are watched, since several that follow each other make an improbable path.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Flags, Floats
from pipeline.records.ports import ADMINISTRATION
from pipeline.signals.activity import Activity, Kind
from pipeline.signals.interface import Advice, Signal
from pipeline.signals.observations import Observations, Traits

LEAST = 8.0  # nats
WATCHED = 0.5  # evidence
# The chance that a host's next connection goes to a rare inside peer is estimated from how many
# it has, with one more in this many connections. However long its record, it stays above 1 in 150.
PRIOR_CONNECTIONS, SURPRISING_SOURCE = 10, 5.0
POPULAR = 10  # clients, from which choosing a service is no surprise
TO_A_WORKSTATION = 2.0  # nats, also for a known server on a port that nobody uses
BY_ADMINISTRATION = 2.0
NEGOTIATED_PORT = -2.0  # FTP and RPC are answered on a new port each time
RETURNS_WITHIN = 26 * 3600.0  # seconds for which its alert stays open
PATH_SEARCH = "path_search"  # under this name, the `ignore` setting leaves every hop on its own


def _sentence(activity: Activity) -> str:
    tool = ADMINISTRATION.get(activity.peak["dst_port"], activity.named_ports)
    others = activity.first.get("peer_clients")
    unused = "; no other host connects there" * (others == 0 and len(activity.peers) == 1)
    return (
        f"{activity.connections}, though it had never used {tool} there{unused}: "
        "this looks like lateral movement"
    )


LATERAL = Kind("lateral", 30, _sentence, specific=True, habitual=False)


class Measures(NamedTuple):
    hop: Floats  # 0 on all but new connections inside
    first_hop: Flags  # of its channel, or after a long silence


@dataclass(frozen=True)
class Hop(Signal[Measures]):
    name = "hop"
    kind = LATERAL
    measures = Measures
    published = ("hop",)
    needs_hosts = True

    def measure(self, seen: Observations) -> Measures:
        familiar = seen.familiar
        others = familiar.other_service_clients
        hops = seen.internal & seen.opens & ~seen.unanswered & familiar.new & familiar.ready
        hops &= (others < familiar.index.crowd) & ~seen.housekeeping
        connections = familiar.of_client("connections") + PRIOR_CONNECTIONS
        source = np.log(connections / (1 + familiar.of_client("rare_inside_peers")))
        unserved = (others == 0) & (familiar.other_clients >= familiar.index.crowd)
        surprise = (
            np.clip(source, 0, SURPRISING_SOURCE)
            + np.log(POPULAR / (1 + np.minimum(others, POPULAR - 1)))
            + TO_A_WORKSTATION * (familiar.server_is_active | unserved)
            + NEGOTIATED_PORT * ~seen.service_port
        )
        alone = seen.administration & (familiar.server_is_active | unserved)
        surprise = np.where(alone, surprise + BY_ADMINISTRATION, np.minimum(surprise, 0.9 * LEAST))
        return Measures(np.maximum(surprise, 0) * hops, hops & (seen.silence > 3600))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        return measured.hop / LEAST

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        watched = measured.first_hop & (evidence > WATCHED)
        return Advice(watched=watched, quiet=np.where(evidence > 1, RETURNS_WITHIN, 0.0))
