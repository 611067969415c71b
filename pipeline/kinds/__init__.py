"""One file for each kind of alert: its sentence, its ATT&CK technique, and what to check."""

from pkgutil import resolve_name

from pipeline.kinds.kind import Kind

KIND_NAMES = (
    "intrusion", "indicator", "beacon", "long_connection", "dns_tunnel", "generated_domains",
    "upload", "collection", "lateral", "scan", "burst", "new_service", "new_peer", "change",
    "outage", "streak", "order", "novel",
)  # fmt: skip
KINDS: dict[str, Kind] = {name: resolve_name(f"pipeline.kinds.{name}:KIND") for name in KIND_NAMES}
