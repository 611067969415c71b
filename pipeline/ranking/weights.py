"""Every term of a score, with its weight. All are in nats, and are the same for every network.

A term is its weight times a measure, which `behaviours` and `context` define. A behaviour's measure
is ln(1 + amount / scale), so it has no floor and no cap.
"""

from typing import NamedTuple


class Term(NamedTuple):
    weight: float
    text: str  # a clause, true of a finding that has this term


NATS = 10.0  # This much evidence makes a score of 1, the least that is ever worth an alert.
WEAK = 0.5  # the score from which a finding is kept, though it gives no alert by itself
# Circumstances raise a score in full only where there is about this much behaviour to raise.
FOUNDED_NATS = 1.6
FLAGRANT = 1.75  # the score that no budget holds back
MEDIUM, HIGH = 1.25, 2.0  # the scores at which these levels begin

BEHAVIOURS = {
    "rhythm": Term(2.2, "the calls come as if on a timer"),
    "persistence": Term(1.85, "the calls go on for much of the day"),
    "volume": Term(1.6, "much data went out"),
    "transfer": Term(2.9, "much data was moved"),
    "long_lived": Term(2.35, "a connection stayed open for long"),
    "dns_tunnel": Term(2.6, "the names that it looked up hold much text"),
    "unresolved": Term(3.6, "it asked for many domains that do not exist"),
    "fan_out": Term(4.6, "many services did not answer"),
    "spread": Term(5.4, "it visited many services that few hosts use"),
    "pace": Term(3.4, "connections came very fast"),
    "logins": Term(3.6, "there were many short connections to a login"),
    "hop": Term(0.62, "the host seldom goes anywhere new inside"),
    "role": Term(1.15, "the host keeps to few outside peers"),
    "session": Term(1.2, "an outsider held a real session"),
    "lost": Term(8.0, "services that used to answer no longer do"),
    "listed": Term(15.0, "it is on a list of indicators"),
}
# What the two papers measure.
STATES = {
    "novelty": Term(3.0, "the connection is unlike any state of this network"),
    "dwell": Term(2.6, "the host stayed in one state for unusually long"),
    "order": Term(5.3, "its states came in an improbable order"),
    "failed": Term(3.0, "the connection did not end normally"),
    "young_model": Term(-1.8, "the model has seen little traffic so far"),
    "odd_state": Term(0.8, "its connections are unlike this network's usual ones"),
}
CONTEXT = {
    # These three are shares of the behaviour's own term, as far as that amount is usual.
    "like_others": Term(-0.9, "the host or others do as much as a matter of course"),
    "seen_before": Term(-0.7, "it did as much with this peer in the training logs"),
    "timer_in_training": Term(-0.05, "it kept this timer in the training logs"),
    "other_clients": Term(-1.2, "other hosts use this peer"),
    "new": Term(2.0, "the peer is new to this host"),
    "new_server": Term(1.6, "no host had talked to the peer before"),
    "new_port": Term(1.2, "the host had not used this port"),
    "rare_port": Term(0.5, "few hosts use this port"),
    "risky_port": Term(3.0, "the port is one for logins, files or mail"),
    "housekeeping": Term(-6.0, "small packets on this port are routine"),
    "own_server": Term(-3.0, "the peer is the host's own gateway or directory"),
    "answered": Term(-2.5, "the peer kept answering, as it does a busy browser"),
    "also": Term(0.2, "the same connections are suspect in another way too"),
    "conversation": Term(-7.0, "datagrams flowed both ways alike, as in a call"),
    "only_lookups": Term(-2.0, "it only looked the name up"),
    "no_name": Term(0.7, "the peer has no name, unlike most of this host's"),
    "well_known": Term(-5.0, "the peer is well known"),
    "provider": Term(-2.2, "the peer is in a large provider's own range"),
    "cloud": Term(-1.0, "the peer is in a large cloud"),
    "many_peers": Term(-0.25, "the host has many peers, as a browser has"),
    "inside": Term(-2.0, "it stays inside the network"),
    "from_outside": Term(-3.0, "any public address gets such traffic"),
    "workstation": Term(2.0, "the peer is a workstation, which nobody else connects to"),
    "server_as_client": Term(3.8, "the host is a server or a device, and seldom a client"),
    "never_offered": Term(5.0, "the host had never offered this service"),
    "talkative": Term(6.2, "the client sent most, as a remote shell does"),
    "peer_to_peer": Term(-6.0, "many peers on such ports swapped data with it"),
    "cut_off": Term(-8.0, "the host's usual peers do not answer either"),
    "important_zone": Term(2.0, "one end is in an important zone"),
    "guest_zone": Term(-4.0, "a guest did it with the outside"),
    "new_zone_pair": Term(3.0, "these two zones had never talked"),
    "confirmed": Term(10.0, "an analyst has marked this traffic as malicious"),
}
# What only several findings show together.
TOGETHER = {
    "crowd": Term(1.6, "several hosts began the same thing"),
    "path_search": Term(1.0, "the hops follow each other along an improbable path"),
    "stages": Term(1.0, "other stages of an intrusion go with it"),
}
TERMS = BEHAVIOURS | STATES | CONTEXT | TOGETHER

# The amount at which a behaviour begins to count. What is usual on the network is added to it.
SCALES = {
    "rhythm": 3.0,  # nats
    "slots": 6.0,  # of ten minutes
    "uploaded": 50e3,  # bytes
    "transferred": 20e6,  # bytes
    "lasted": 1800.0,  # seconds
    "dwell": 25.0,  # records in a row
    "name_bytes": 60.0,  # characters
    "unresolved": 4.0,  # domains
    "fan_out": 12.0,  # services outside
    "fan_out_inside": 1.6,  # services
    "pace": 45.0,  # connections
    "logins": 3.0,  # connections
    "track_record": 600.0,  # connections, beyond which a host is no better known
    "session": 10e3,  # bytes
}
