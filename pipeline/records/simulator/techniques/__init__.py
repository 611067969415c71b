"""The techniques of attack that can be added to any network, by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pipeline.durations import HOUR, MINUTE
from pipeline.records.simulator.network import NoPlaceError
from pipeline.records.simulator.scene import Scene
from pipeline.records.simulator.techniques import access, command, dns, intrusions, theft
from pipeline.records.simulator.techniques.technique import Run, Technique, Unit

KB, MB, GB = 1e3, 1e6, 1e9
CONNECTIONS, LOOKUPS, BYTES, SECONDS, HOSTS = Unit


def _mail_server(scene: Scene) -> str:
    return scene.network.server(993)


def _one_of(role: str) -> Callable[[Scene], str]:
    def host(scene: Scene) -> str:
        if not (hosts := getattr(scene.network, role)):
            raise NoPlaceError(f"the logs show no {role.replace('_', ' ')}")
        return str(scene.pick(hosts))

    return host


def _beacon(attack_id: str, run: Run, sizes: tuple[int, int] = (400, 8)) -> Technique:
    return Technique(attack_id, ("beacon",), CONNECTIONS, sizes, 6 * HOUR, run)


def _upload(attack_id: str, run: Run, sizes: tuple[float, float] = (2 * GB, MB)) -> Technique:
    return Technique(attack_id, ("upload",), BYTES, sizes, 12 * HOUR, run)


_tunnel = partial(Technique, "T1071.004", ("dns_tunnel",), LOOKUPS, (2000, 8), HOUR)
_shell = partial(
    Technique,
    "T1219",
    ("long_connection", "beacon"),
    SECONDS,
    (10 * HOUR, 10 * MINUTE),
    10 * HOUR,
)
_guessing = partial(Technique, "T1110.001", ("burst", "scan"), CONNECTIONS, (400, 8))
_spraying = partial(Technique, "T1110.003", ("scan", "burst", "lateral"), CONNECTIONS, (400, 8))
_scan = partial(Technique, "T1046", ("scan",), CONNECTIONS)
_FROM_OUTSIDE: dict[str, Any] = {"host": _mail_server, "inbound": True}

# fmt: off
TECHNIQUES = {
    # Initial access
    "new-service": Technique("T1133", ("new_service",), BYTES, (50 * MB, 20 * KB), HOUR,
        access.new_service, inbound=True),
    "server-calls-out": Technique("T1105", ("new_peer", "beacon"), CONNECTIONS, (16, 1), HOUR,
        command.calls_out, _one_of("quiet_servers")),
    # Command and control
    "beacon": _beacon("T1071.001", command.repeated("beacon", 2 * MINUTE, jitter=0.2)),
    "steady-beacon": _beacon("T1071.001", command.beacon((10, 3 * MINUTE), (0, 0.02))),
    "jittered-beacon": _beacon("T1071.001", command.beacon((20, 3 * MINUTE), (0.4, 0.9))),
    "random-beacon": _beacon("T1071.001", command.beacon((20, 3 * MINUTE), None)),
    "padded-beacon": _beacon("T1001.001", command.padded_beacon),
    "slow-beacon": _beacon("T1029", command.beacon((30 * MINUTE, HOUR), (0, 0.3)), (48, 4)),
    "rotating-beacon": _beacon("T1008", command.beacon((20, 3 * MINUTE), (0, 0.4), addresses=5)),
    "hidden-beacon": _beacon("T1102.002", command.hidden_beacon),
    "inside-beacon": _beacon("T1090.001", command.inside_beacon),
    "ping-beacon": _beacon("T1095", command.datagram_beacon("ping")),
    "ntp-beacon": _beacon("T1001.003", command.datagram_beacon("ntp")),
    "long-connection": _shell(command.idle_tunnel),
    "held-shell": _shell(command.shell(renewed=False)),
    "renewed-shell": _shell(command.shell(renewed=True)),
    "dns-beacon": Technique("T1071.004", ("beacon", "dns_tunnel"), LOOKUPS, (400, 8), 6 * HOUR,
        dns.timer),
    "dns-tunnel": _tunnel(dns.tunnel(domains=1)),
    "spread-dns-tunnel": _tunnel(dns.tunnel(domains=6)),
    "direct-dns-tunnel": _tunnel(dns.tunnel(domains=0)),
    "generated-domains": Technique("T1568.002", ("generated_domains",), LOOKUPS, (1000, 8), HOUR,
        dns.generated_domains),
    # Discovery
    "scan": _scan((1500, 8), 10 * MINUTE, access.scan(access.COMMON_PORTS, gap=0.4)),
    "slow-scan": _scan((320, 8), 8 * HOUR, access.scan(access.ADMIN_PORTS, gap=90)),
    "sweep": Technique("T1135", ("scan", "lateral"), HOSTS, (40, 3), 3 * HOUR, access.sweep),
    # Credential access
    "guessing": _guessing(20 * MINUTE, access.guessing(4, access.FAILED_LOGINS[:1])),
    "slow-guessing": _guessing(8 * HOUR, access.guessing(2 * MINUTE)),
    "outside-guessing": _guessing(20 * MINUTE, access.outside_logins(3, 1), **_FROM_OUTSIDE),
    "slow-outside-guessing": _guessing(8 * HOUR, access.outside_logins(120, 1), **_FROM_OUTSIDE),
    "inside-spraying": _spraying(20 * MINUTE, access.inside_spraying(3)),
    "slow-inside-spraying": _spraying(8 * HOUR, access.inside_spraying(2 * MINUTE)),
    "spraying": _spraying(2 * HOUR, access.outside_logins(8, 400), **_FROM_OUTSIDE),
    "slow-spraying": _spraying(8 * HOUR, access.outside_logins(120, 400), **_FROM_OUTSIDE),
    # Lateral movement
    "hop": Technique("T1021", ("lateral",), CONNECTIONS, (8, 1), HOUR, access.hop),
    "chain": Technique("T1021", ("lateral",), HOSTS, (4, 2), 4 * HOUR,
        access.chain((5 * MINUTE, HOUR))),
    "relayed-login": Technique("T1021", ("lateral",), HOSTS, (3, 2), 5 * MINUTE,
        access.chain((5, 40))),
    "exploit-chain": Technique("T1210", ("lateral",), HOSTS, (4, 2), 4 * HOUR,
        access.chain((5 * MINUTE, HOUR), applications=True)),
    "device-turns-client": Technique("T1021", ("lateral", "new_peer"), CONNECTIONS, (16, 1), HOUR,
        access.turns_client, _one_of("appliances")),
    # Collection and exfiltration
    "collection": Technique("T1039", ("collection",), BYTES, (20 * GB, 20 * MB), 2 * HOUR,
        theft.share(written=theft.PROTOCOL_SHARE)),
    "exfiltration": Technique("T1041", ("upload",), BYTES, None, 30 * MINUTE,
        command.repeated("theft", 6 * MINUTE, jitter=0.5)),
    "upload": _upload("T1041", theft.upload((1, 1), 10 * MINUTE)),
    "upload-in-pieces": _upload("T1030", theft.upload((20, 100), 10 * HOUR)),
    "two-way-upload": _upload("T1567.002", theft.upload((1, 8), HOUR, returned=0.5)),
    "ping-upload": _upload("T1048.003", theft.ping_upload, (200 * MB, 100 * KB)),
    "mail-upload": Technique("T1048.003", ("upload", "new_peer"), BYTES, (10 * MB, 5 * KB), HOUR,
        theft.mail_upload),
    # Impact
    "encryption": Technique("T1486", ("collection",), BYTES, (20 * GB, 20 * MB), 2 * HOUR,
        theft.share(written=1)),
    "flood": Technique("T1498.001", ("burst",), CONNECTIONS, (6000, 30), 5 * MINUTE,
        command.repeated("syn", 0.05, jitter=0.9)),
    # Several stages
    "campaign": Technique("T1021", ("intrusion",), BYTES, None, intrusions.CAMPAIGN_SECONDS,
        intrusions.campaign),
    "intrusion": Technique("T1041", ("intrusion",), BYTES, (intrusions.LOUD_THEFT, 2 * MB),
        intrusions.CAMPAIGN_SECONDS, intrusions.intrusion),
}
# fmt: on
