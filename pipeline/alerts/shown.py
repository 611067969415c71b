"""What an alert's document shows of its traffic. It lists only some of many peers and hosts."""

from typing import NamedTuple, Self

from pipeline.alerts.ecs import Alert
from pipeline.records.addresses import is_address


class Listed(NamedTuple):
    values: tuple[str, ...]
    complete: bool  # False if the alert counted more values than it lists.


class Shown(NamedTuple):
    """One activity of an alert."""

    kind: str
    peers: Listed
    ports: Listed

    @classmethod
    def of(cls, alert: Alert) -> list[Self]:
        activities = alert["rarepath"]["activities"]
        # The alert's other related addresses are the peers for which the lists had no room.
        explained = {*host_addresses(alert), *(p for each in activities for p in each["peers"])}
        related = [ip for ip in alert.get("related", {}).get("ip", []) if ip not in explained]
        found = []
        for each in activities:
            peers, ports = tuple(each["peers"]), tuple(each["ports"])
            unlisted = each["distinct_peers"] - len(peers)
            if len(related) <= unlisted and all(map(is_address, peers)):
                peers += tuple(related)
            found.append(
                cls(
                    each["kind"],
                    Listed(peers, len(peers) >= each["distinct_peers"]),
                    Listed(ports, len(ports) >= each["distinct_ports"]),
                )
            )
        return found


def host_addresses(alert: Alert) -> list[str]:
    """The addresses of the alert's hosts. An alert on KDD rows has none."""
    return list(alert.get("host", {}).get("ip", []))


def devices(alert: Alert) -> Listed:
    """A sweep's only host is its source, so the hosts that it reached are never all listed."""
    known = tuple(alert.get("host", {}).get("id") or host_addresses(alert))
    return Listed(known, len(known) >= alert["rarepath"].get("crowd", {}).get("hosts", 0))


def directions(alert: Alert) -> tuple[str, ...]:
    samples = alert["rarepath"]["samples"]
    return tuple(sorted({sample["direction"] for sample in samples if "direction" in sample}))
