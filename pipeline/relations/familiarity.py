"""What the memory of relations knows about each record of a batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.durations import DAY, HOUR
from pipeline.keys import Keys, mix
from pipeline.lookup import Lookup
from pipeline.records.ports import DNS_PORT
from pipeline.relations.index import SEVERAL_HOSTS, Index
from pipeline.relations.keyed import port_key

NEWNESS_FADES = 10 * DAY  # seconds in which newness falls to 1/e
WATCHED_ENOUGH = 4 * HOUR  # seconds of logs before a connection, for it to count as wholly new


@dataclass(frozen=True)
class Familiarity:
    """Facts are looked up when they are first used.

    Newness is 1 at first sight and then fades. What was in the training logs has none.
    """

    index: Index
    ready: bool  # false while the first relations are gathered, when nothing counts as new
    hindsight: bool  # the memory holds these very records, so a pair is no witness for itself
    client: Keys
    server: Keys
    port: Keys
    inside: Flags
    start: Floats  # of each record's connection
    clock: Floats

    @cached_property
    def relation_newness(self) -> Floats:
        """How new it is that this client uses this server on this port."""
        return self._newness(self.index.relations, self._relation)

    @cached_property
    def pair_newness(self) -> Floats:
        """How new it is that this client uses this server on any port."""
        return self._newness(self.index.pairs, self._pair)

    @cached_property
    def server_newness(self) -> Floats:
        """How new it is that any host uses this server."""
        return self._newness(self.index.servers, self._server)

    @cached_property
    def service_newness(self) -> Floats:
        """How new it is that this server answers anybody on this port."""
        return self._newness(self.index.services, self._service)

    @cached_property
    def port_newness(self) -> Floats:
        """How new it is that any host uses this port, on the record's side of the perimeter."""
        return self._newness(self.index.ports, self._port)

    @cached_property
    def own_port_newness(self) -> Floats:
        """How new it is that this client uses this port, on the record's side of the perimeter."""
        return self._newness(self.index.own_ports, self._own_port)

    @cached_property
    def own_port_peers(self) -> Integers:
        """The established peers of this client on this port."""
        peers: Integers = self.index.own_ports["peers"][self._own_port]
        return peers

    @cached_property
    def has_answered(self) -> Flags:
        """The relation is established, and the server has answered on it."""
        answered: Flags = self.index.relations["works"][self._relation]
        return answered

    @cached_property
    def other_clients(self) -> Integers:
        """How many other established clients the server has, on any port."""
        own = self.index.pairs["used"][self._pair]
        others: Integers = self.of_server("clients") - own
        return others

    @cached_property
    def other_service_clients(self) -> Integers:
        """How many other established clients the server has on this port."""
        own = self.index.relations["used"][self._relation]
        others: Integers = self.of_service("clients") - own
        return others

    @cached_property
    def port_users(self) -> Integers:
        users: Integers = self.index.ports["hosts"][self._port]
        return users

    @cached_property
    def server_first_seen(self) -> Floats:
        """When the server was first seen, or NaN if the memory lacks it."""
        return np.where(self._server < 0, np.nan, self.of_server("first"))

    @cached_property
    def client_serves(self) -> Integers:
        """How many inside hosts use the client as their server."""
        servers = self.index.servers
        clients: Integers = servers["inside_clients"][servers.find(self.client)]
        return clients

    @cached_property
    def client_resolves(self) -> Flags:
        """Several hosts use the client as their DNS resolver."""
        services = self.index.services
        clients = services["clients"][services.find(mix(self.client, port_key("udp", DNS_PORT)))]
        resolves: Flags = clients >= SEVERAL_HOSTS
        return resolves

    @cached_property
    def server_calls(self) -> Integers:
        """How many peers the server itself calls, as a workstation does."""
        hosts = self.index.hosts
        places = hosts.find(self.server)
        peers: Integers = hosts["outside_peers"][places] + hosts["inside_peers"][places]
        return peers

    def trained_level(self, level: str) -> Floats:
        """The highest that this client showed with this server in the training logs."""
        found: Floats = self.index.pairs[level][self._pair] * (self.ready and not self.hindsight)
        return found

    def network_level(self, level: str) -> Floats:
        """What is usual among all relations on the record's side of the perimeter."""
        outside, inside = self.index.usual[level]
        return np.where(self.inside, inside, outside)

    def of_client(self, fact: str) -> NDArray[Any]:
        return self.index.hosts[fact][self._client]

    def of_server(self, fact: str) -> NDArray[Any]:
        return self.index.servers[fact][self._server]

    def of_service(self, fact: str) -> NDArray[Any]:
        return self.index.services[fact][self._service]

    @cached_property
    def _relation(self) -> Integers:
        return self.index.relations.find(mix(self.client, self.server, self.port))

    @cached_property
    def _pair(self) -> Integers:
        return self.index.pairs.find(mix(self.client, self.server))

    @cached_property
    def _server(self) -> Integers:
        return self.index.servers.find(self.server)

    @cached_property
    def _service(self) -> Integers:
        return self.index.services.find(mix(self.server, self.port))

    @cached_property
    def _client(self) -> Integers:
        return self.index.hosts.find(self.client)

    @cached_property
    def _sided_port(self) -> Keys:
        return mix(self.port, self.inside)

    @cached_property
    def _own_port(self) -> Integers:
        return self.index.own_ports.find(mix(self.client, self._sided_port))

    @cached_property
    def _port(self) -> Integers:
        return self.index.ports.find(self._sided_port)

    @cached_property
    def _watched(self) -> Floats:
        """How far each record can count as new, from 0 at the start of the logs to 1.

        A sensor logs a connection when it ends, so one that was open when the logs began is missing
        from them, and yet is not new.
        """
        before = np.nan_to_num(np.abs(self.start - self.index.began))
        share: Floats = np.minimum(before / WATCHED_ENOUGH, 1) * self.ready
        return share

    def _newness(self, lookup: Lookup, places: Integers) -> Floats:
        ages = np.maximum(self.clock - lookup["known_since"][places], 0) * (places >= 0)
        newness: Floats = np.exp(-ages / NEWNESS_FADES) * self._watched
        return newness
