"""The circumstances of each record, as the measures of terms.

Context raises or lowers a score, and never decides alone. Each measure is computed once for a
batch, however many kinds of finding use it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats
from pipeline.identity.peers import STANDING_CODES, Standing
from pipeline.identity.zones import Zones
from pipeline.relations import Relations
from pipeline.relations.schema import CLIENTS_OF_A_SERVICE
from pipeline.signals.behaviour import Behaviour
from pipeline.signals.observations import Observations
from pipeline.signals.states import Trajectories

Terms = dict[str, Floats | Flags]  # for each term, its measure in every record

ROUTINE_PACKET_BYTES = 100.0  # NTP's packets and DNS's questions are smaller
_STANDINGS = {
    "well_known": (Standing.POPULAR, Standing.SCANNER),
    "provider": (Standing.PROVIDER,),
    "cloud": (Standing.CLOUD,),
}


@dataclass(frozen=True)
class Context:
    seen: Observations
    behaviour: Behaviour
    trajectories: Trajectories | None  # a hunt has no model of states
    relations: Relations
    zones: Zones
    malicious: Flags  # as the user has confirmed

    @property
    def past(self) -> float:
        """A hunt has seen little before any record, so being new says half as much there."""
        return 0.5 if self.seen.familiar.hindsight else 1.0

    @cached_property
    def own_server(self) -> Floats:
        """The inside peer gives the host names, addresses or the time, as a domain controller or a
        gateway does. That shows in the host's own traffic, even if the model knows neither."""
        routine = self.behaviour.volume.routine
        share: Floats = routine / (1 + routine) * self.seen.internal
        return share

    @cached_property
    def of_peer(self) -> Terms:
        """What counts for anything that a host does with one peer."""
        seen, familiar, outward = self.seen, self.seen.familiar, self.seen.outward
        others = np.where(seen.internal, familiar.other_service_clients, familiar.other_clients)
        # Each FTP transfer and each RPC call has a port of its own, which says nothing.
        has_port = ~seen.lookup & ~seen.inbound
        has_port &= seen.service_port | (familiar.pair_newness > 0)
        # The memory keeps only so many clients of an outside service, so the others seem new.
        unkept = np.minimum(familiar.other_service_clients / CLIENTS_OF_A_SERVICE, 1) * outward
        known = self.past * (1 - unkept)
        hosts = min(familiar.index.outward_hosts, CLIENTS_OF_A_SERVICE)
        rarity = np.log((1 + hosts) / (1 + np.minimum(familiar.port_users, hosts)))
        rarity /= 1 + self._other_peers_on_port
        return {
            # The visitors of a public service do not vouch for each other.
            "other_clients": np.log1p(others) * ~seen.inbound,
            "new": familiar.pair_newness * known,
            "new_server": familiar.server_newness * outward * known,
            "new_port": familiar.own_port_newness * has_port * known,
            "rare_port": rarity * (has_port & outward),
            "no_name": -np.log(self.behaviour.unnamed_share) * (outward & ~seen.is_named),
            "many_peers": np.log1p(familiar.of_client("outside_peers")) * outward,
            **self.of_standing,
            **self.of_host,
        }

    @cached_property
    def first_use_of_risky_port(self) -> Floats:
        seen = self.seen
        return seen.risky_port * seen.familiar.own_port_newness / (1 + self._other_peers_on_port)

    @cached_property
    def _other_peers_on_port(self) -> Floats:
        """A mail server that has many peers on port 25 is not made suspect by that port."""
        familiar = self.seen.familiar
        peers: Floats = np.maximum(familiar.own_port_peers - (familiar.pair_newness == 0), 0.0)
        return peers

    @cached_property
    def of_host(self) -> Terms:
        """What counts for anything at all."""
        terms: Terms = {"confirmed": self.malicious}
        return terms | self._of_zones() if self.zones else terms

    @cached_property
    def of_standing(self) -> Terms:
        standings = self.seen.standing
        return {
            term: np.logical_or.reduce([standings == STANDING_CODES[each] for each in wanted])
            for term, wanted in _STANDINGS.items()
        }

    @cached_property
    def of_direction(self) -> Terms:
        """For behaviours that tell most when they go outward, and are common otherwise."""
        return {"inside": self.seen.internal, "from_outside": self.seen.inbound}

    @cached_property
    def of_state(self) -> Terms:
        """How far the connection lies from its state, beyond what an ordinary one does."""
        if self.trajectories is None:
            return {}
        return {"odd_state": np.maximum(novelty(self.trajectories) - 1, 0) * self.seen.outward}

    @cached_property
    def housekeeping(self) -> Floats:
        """A routine port excuses less, the more its packets carry."""
        seen = self.seen
        packets = np.fmax(seen.records["src_packets"].to_numpy(), 1)
        small = ROUTINE_PACKET_BYTES / np.maximum(seen.sent_in_all / packets, ROUTINE_PACKET_BYTES)
        routine: Floats = np.where(seen.outward, small, 1) * (seen.housekeeping & ~seen.lookup)
        return routine

    @cached_property
    def conversation(self) -> Floats:
        """1 where datagrams carried as much one way as the other, as those of a call do."""
        sent, received = self.seen.sent_in_all, self.seen.received_in_all
        even: Floats = 2 * np.minimum(sent, received) / (1 + sent + received) * self.seen.udp
        return even

    @cached_property
    def to_workstation(self) -> Floats:
        """The inside peer calls others much more than it is called."""
        familiar = self.seen.familiar
        calls, clients = familiar.server_calls, familiar.other_clients
        share: Floats = (1 + calls) / (2 + calls) / (1 + clients) * self.seen.internal
        share *= 1 - self.own_server
        return share

    @cached_property
    def is_server(self) -> Floats:
        """The host is called much more than it calls others, as servers and devices are."""
        familiar = self.seen.familiar
        peers = familiar.of_client("inside_peers") + familiar.of_client("outside_peers")
        share: Floats = familiar.client_serves / np.maximum(familiar.client_serves + peers, 1)
        return share

    def _of_zones(self) -> Terms:
        seen, zones = self.seen, self.zones
        source, destination = seen.records["src_zone"], seen.records["dst_zone"]

        def among(ends: pl.Series, names: frozenset[str]) -> Flags:
            return ends.is_in(list(names)).fill_null(False).to_numpy()

        talked = (source + "\n" + destination).is_in(self.relations.zone_pairs(zones))
        strangers = (~talked & (source != destination)).fill_null(False).to_numpy()
        # Every host of a zone may use a resolver elsewhere, whatever it then asks for.
        served = among(destination, zones.important) & ~seen.outward
        return {
            "important_zone": among(source, zones.important) | served,
            "guest_zone": among(source, zones.guest) & seen.outward,
            "new_zone_pair": strangers & seen.internal & seen.familiar.ready,
        }


def novelty(trajectories: Trajectories) -> Floats:
    """About 1 for an ordinary record. A rare state is near itself but isolated, so both count."""
    oddness = trajectories.oddness
    both: Floats = (np.log1p(oddness.distance) + 2 * np.log1p(oddness.isolation)) / 3
    return both
