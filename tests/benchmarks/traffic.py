"""Zeek's logs of names for a batch of flows, in the shares that the recorded fleet has."""

import polars as pl
from polars import col, lit

from pipeline.records.schema import without_lookups
from pipeline.records.simulator.log import conn_log, json_lines
from pipeline.records.simulator.names import with_names

# Records for each connection. Multicast DNS and NetBIOS are in dns.log too, and name nothing.
SHARES = {"dns": 0.2, "multicast": 0.44, "http": 0.106, "ssl": 0.019, "dhcp": 0.009}
RESOLVER = "10.0.0.10"


def name_logs(batch):
    """For each log of names: its fields, and the `row` of the flow that each is about.

    Recorded flows keep their own names and lookups. Simulated ones are given some.
    """
    recorded = batch["lookup"].any()
    rows = (batch if recorded else with_names(batch)).with_row_index("row")
    flows = without_lookups(rows)
    named = flows.filter(col("server_name").is_not_null())

    def some(among, log):
        count = min(int(SHARES[log] * len(flows)), len(among))
        return among.sample(count, seed=0).sort("row")

    if recorded:
        lookups, leases = rows.filter("lookup"), flows.clear()
    else:
        lookups = some(named, "dns").with_columns(
            _addressed(RESOLVER, 53), ts=col("ts") - 0.05, query="server_name", answers="dst_ip"
        )
        leases = some(flows.filter(col("host_name").str.starts_with("pc-"), "src_local"), "dhcp")
    multicast = some(flows, "multicast").with_columns(
        _addressed("224.0.0.251", 5353), query=lit("_googlecast._tcp.local")
    )
    ends = {"id.orig_h": "src_ip", "id.orig_p": "src_port"}
    ends |= {"id.resp_h": "dst_ip", "id.resp_p": "dst_port"}
    digits = col("host_name").str.extract(r"(\d+)").str.zfill(6)
    return {
        "dns": pl.concat([lookups, multicast]).select(
            "row", "ts", uid="D" + col("id"), **ends, proto=lit("udp"), query="query",
            rcode_name=pl.when("nxdomain").then(lit("NXDOMAIN")).otherwise(lit("NOERROR")),
            answers="answers",
        ),
        "http": some(named, "http").select(
            "row", "ts", uid="id", **ends,
            trans_depth=1, method=lit("GET"), host="server_name", uri=lit("/"),
        ),
        "ssl": some(named, "ssl").select(
            "row", "ts", uid="id", **ends, version=lit("TLSv13"), server_name="server_name"
        ),
        "dhcp": leases.select(
            "row", "ts", mac=digits.str.replace(r"(..)(..)(..)", "00:00:5e:$1:$2:$3"),
            host_name="host_name", assigned_addr="src_ip",
        ),
    }  # fmt: skip


def _addressed(address, port):
    return [lit(address).alias("dst_ip"), lit(port, pl.Int32).alias("dst_port")]


def name_messages(batch):
    """The records of names as lines of JSON, each with the `row` of its flow."""
    return pl.concat(
        log.select("row", value=pl.Series(json_lines(log.drop("row")).encode().splitlines()))
        for log in name_logs(batch).values()
        if len(log)
    )


def write_logs(folder, batch):
    """Write a folder of Zeek's logs, and return the number of connections and lookups in it."""
    folder.mkdir()
    (folder / "conn.log").write_text("".join(conn_log([batch])))
    logs = name_logs(batch)
    for name, log in logs.items():
        fields = log.drop("row").sort("ts")
        header = f"#separator \\x09\n#unset_field\t-\n#path\t{name}\n#fields\t"
        text = fields.write_csv(separator="\t", null_value="-", float_precision=6)
        (folder / f"{name}.log").write_text(header + text)
    return len(without_lookups(batch)) + (logs["dns"]["id.resp_p"] == 53).sum()
