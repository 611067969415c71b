"""The names that a sensor's DNS and DHCP logs would give to the simulated machines.

A name follows from the address alone, so an attacker's looks like any other.
"""

import polars as pl

from pipeline.records.simulator.addresses import IPV6, OUTSIDE, WORKSTATIONS, Server, table

# fmt: off
QUALITIES = (
    "amber", "bright", "clear", "daily", "east", "fair", "green", "high",
    "ivory", "just", "keen", "lunar", "metro", "north", "open", "prime",
)
THINGS = (
    "arch", "bay", "cloud", "desk", "field", "gate", "harbor", "lab",
    "market", "news", "park", "river", "stack", "tower", "view", "works",
)
# fmt: on


def with_names(flows: pl.DataFrame) -> pl.DataFrame:
    """Fill in `host_name`, and the `server_name` and `domain` of servers outside."""
    machines = table().head(2 * IPV6).to_frame("address").with_row_index()
    seen = machines.filter(pl.col("address").is_in({*flows["src_ip"], *flows["dst_ip"]}))
    indexes = {address: index % IPV6 for index, address in seen.iter_rows()}
    hosts = {address: _host(index) for address, index in indexes.items() if index < OUTSIDE}
    domains = {address: _domain(index) for address, index in indexes.items() if index >= OUTSIDE}

    def named(column: str, names: dict[str, str] | dict[str, str | None]) -> pl.Expr:
        return pl.col(column).replace_strict(names, default=None, return_dtype=pl.String)

    domain = named("dst_ip", domains)
    return flows.with_columns(
        domain=domain,
        server_name="www." + domain,
        host_name=pl.coalesce(named("src_ip", hosts), named("dst_ip", hosts)),
    )


def _host(index: int) -> str | None:
    if index in list(Server):
        return f"{Server(index).name.lower()}-server"
    return f"pc-{index - WORKSTATIONS}" if index > WORKSTATIONS else None


def _domain(index: int) -> str:
    """Each has its own, under the top-level domain that is reserved for examples."""
    rest, quality = divmod(index - OUTSIDE, len(QUALITIES))
    number, thing = divmod(rest, len(THINGS))
    return f"{QUALITIES[quality]}{THINGS[thing]}{number or ''}.example"
