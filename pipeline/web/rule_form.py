"""A rule of the allow-list, as the texts in the fields of a form."""

from collections.abc import Mapping
from typing import Any

from pipeline.alerts.rules import Rule
from pipeline.errors import RarepathError
from pipeline.web.filters import as_address
from pipeline.web.leads import Lead
from pipeline.words import parse_time, timestamp

# The label of each field, and an example.
FIELDS = {
    "source": ("Source", "An address or a network"),
    "destination": ("Destination", "An address or a network"),
    "network": ("Either end", "An address or a network"),
    "host": ("Device", "Its name or MAC address"),
    "domain": ("Domain, with all names under it", "Such as example.com"),
    "port": ("Port", "Such as 443 or 8801-8810"),
    "protocol": ("Protocol", "Such as tcp"),
    "direction": ("Direction", "Such as outbound"),
    "zone": ("Zone", "As the settings name it"),
    "kind": ("Only this kind of alert", "Such as scan"),
    "expires": ("Expires (UTC)", "Such as 2031-06-01"),
    "reason": ("Reason", "Why this traffic is allowed"),
}


def filled(given: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name in FIELDS if (text := given.get(name, "").strip())}


def parsed(fields: Mapping[str, str]) -> dict[str, Any]:
    """The form's fields, in the types that `Rule` takes."""
    try:
        return {
            name: parse_time(text) if name == "expires" else text for name, text in fields.items()
        }
    except ValueError:
        raise RarepathError("write the time at which it expires like 2031-06-01T18:00") from None


def of(rule: Rule) -> dict[str, str]:
    fields = {name: ", ".join(values) for name, values in rule.conditions.items()}
    expires = timestamp(rule.expires.timestamp()) if rule.expires else ""
    return filled(fields | {"reason": rule.reason, "expires": expires})


def suggested(lead: Lead) -> dict[str, str]:
    """The narrowest rule for a lead's main activity, for the analyst to widen."""
    if not (lead.host and lead.activities):
        return {}
    main, inbound = lead.activities[0], lead.is_inbound
    host_end, peer_end = ("destination", "source") if inbound else ("source", "destination")
    hosts = [host for host in lead.alert["host"]["ip"] if host not in main["peers"]]
    fields = {"kind": main["kind"], host_end: ", ".join(hosts)}
    if lead.peer:
        fields[peer_end if as_address(lead.peer) else "domain"] = lead.peer
    if main["distinct_ports"] == 1:
        fields["protocol"], _, fields["port"] = main["ports"][0].partition("/")
    return filled(fields)
