"""One connection in every format, and a way to read text as a file."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from pipeline.records import Tally, read_files

START = 1709647200.25  # 2024-03-05T14:00:00.25Z
CONNECTION = {
    "ts": START, "duration": 1.5, "src_ip": "10.0.0.5", "src_port": 50000, "dst_ip": "192.0.2.7",
    "dst_port": 443, "proto": "tcp", "service": "ssl", "conn_state": "SF", "src_bytes": 700,
    "dst_bytes": 5200, "src_packets": 9, "dst_packets": 8, "id": "Cabc1", "src_local": True,
    "dst_local": False,
}  # fmt: skip
ZEEK = {
    "ts": START, "uid": "Cabc1", "id.orig_h": "10.0.0.5", "id.orig_p": 50000,
    "id.resp_h": "192.0.2.7", "id.resp_p": 443, "proto": "tcp", "service": "ssl", "duration": 1.5,
    "orig_bytes": 700, "resp_bytes": 5200, "conn_state": "SF", "local_orig": True,
    "local_resp": False, "missed_bytes": 0, "history": "ShADadFf", "orig_pkts": 9,
    "orig_ip_bytes": 1176, "resp_pkts": 8, "resp_ip_bytes": 5624, "tunnel_parents": None,
}  # fmt: skip
ZEEK_SSH = {key: ZEEK[key] for key in list(ZEEK)[:7]} | {"auth_attempts": 1}
ECS = {
    "@timestamp": "2024-03-05T14:00:00.250Z",
    "event": {"dataset": "zeek.connection", "duration": 1500000000},
    "source": {"ip": "10.0.0.5", "port": 50000, "bytes": 700, "packets": 9},
    "destination": {"ip": "192.0.2.7", "port": 443, "bytes": 5200, "packets": 8},
    "network": {"transport": "tcp", "protocol": "ssl"},
    "zeek": {
        "session_id": "Cabc1",
        "connection": {"state": "SF", "local_orig": True, "local_resp": False},
    },
}
EVE = {
    "timestamp": "2024-03-05T16:01:02.000000+0200", "flow_id": 2152510083670608,
    "src_ip": "10.0.0.5", "src_port": 50000, "dest_ip": "192.0.2.7", "dest_port": 443,
    "proto": "TCP", "app_proto": "tls",
}  # fmt: skip
_SPAN = {"start": "2024-03-05T16:00:00.250000+0200", "end": "2024-03-05T16:00:01.750000+0200"}
SURICATA = EVE | {
    "event_type": "flow",
    "flow": {"pkts_toserver": 9, "pkts_toclient": 8, "bytes_toserver": 700, "bytes_toclient": 5200}
    | _SPAN,
    "tcp": {"tcp_flags": "1b", "tcp_flags_ts": "1b", "tcp_flags_tc": "1b"},
}
NETFLOW = EVE | {
    "event_type": "netflow",
    "netflow": {"pkts": 9, "bytes": 700} | _SPAN,
    "tcp": {"tcp_flags": "1b"},
}
NFDUMP = {
    "type": "FLOW", "first": "2024-03-05T14:00:00.250", "last": "2024-03-05T14:00:01.750",
    "in_packets": 9, "in_bytes": 700, "proto": 6, "tcp_flags": "...AP.SF", "src_port": 50000,
    "dst_port": 443, "src4_addr": "10.0.0.5", "dst4_addr": "192.0.2.7", "label": "<none>",
}  # fmt: skip
GOFLOW2 = {
    "type": "IPFIX", "time_received_ns": 1709647260000000000,
    "time_flow_start_ns": 1709647200250000000, "time_flow_end_ns": 1709647201750000000,
    "bytes": 700, "packets": 9, "src_addr": "10.0.0.5", "dst_addr": "192.0.2.7", "proto": "TCP",
    "src_port": 50000, "dst_port": 443, "tcp_flags": 27, "icmp_type": 0, "icmp_code": 0,
}  # fmt: skip
GOFLOW2_V1 = {
    "TimeReceived": 1709647260, "TimeFlowStart": 1709647200, "TimeFlowEnd": 1709647201,
    "TimeFlowStartMs": 1709647200250, "TimeFlowEndMs": 1709647201750, "Bytes": 700, "Packets": 9,
    "SrcAddr": "10.0.0.5", "DstAddr": "192.0.2.7", "Proto": 6, "SrcPort": 50000, "DstPort": 443,
    "TcpFlags": 27,
}  # fmt: skip
NFDUMP_CSV = {
    "ts": "2024-03-05 14:00:00.250", "te": "2024-03-05 14:00:01", "td": "1.500", "sa": "10.0.0.5",
    "da": "192.0.2.7", "sp": 50000, "dp": 443, "pr": "TCP", "flg": "...AP.SF", "ipkt": 9,
    "ibyt": 700, "opkt": 0, "obyt": 0,
}  # fmt: skip
NFDUMP_NEW_CSV = {
    "firstSeen": "2024-03-05 14:00:00.250", "duration": "1.500", "proto": 6, "srcAddr": "10.0.0.5",
    "srcPort": 50000, "dstAddr": "192.0.2.7", "dstPort": 443, "packets": 9, "bytes": 700,
    "flows": 1,
}  # fmt: skip
ARGUS = {
    "StartTime": "2024/03/05 14:00:00.250000", "Dur": 1.5, "Proto": "tcp", "SrcAddr": "10.0.0.5",
    "Sport": " 50000", "Dir": "   ->", "DstAddr": "192.0.2.7", "Dport": 443, "State": "FSPA_FSPA",
    "TotPkts": 17, "TotBytes": 5900, "SrcBytes": 700, "SrcPkts": 9, "Label": "",
}  # fmt: skip
AWS = {
    "version": 2, "account-id": "123456789010", "interface-id": "eni-0a1b", "srcaddr": "10.0.0.5",
    "dstaddr": "192.0.2.7", "srcport": 50000, "dstport": 443, "protocol": 6, "packets": 9,
    "bytes": 700, "start": 1709647200, "end": 1709647202, "action": "ACCEPT", "log-status": "OK",
}  # fmt: skip
CIC = {
    "Flow ID": "f", "Src IP": "10.0.0.5", "Src Port": 50000, "Dst IP": "192.0.2.7", "Dst Port": 443,
    "Protocol": 6, "Timestamp": "05/03/2024 02:00:00 PM", "Flow Duration": 1500000,
    "Total Fwd Packet": 9, "Total Bwd packets": 8, "Total Length of Fwd Packet": "700.0",
    "Total Length of Bwd Packet": "5200.0", "Flow Bytes/s": "Infinity", "Label": "No Label",
}  # fmt: skip
NATIVE = {("state" if key == "conn_state" else key): value for key, value in CONNECTION.items()}
NATIVE["ts"] = "2024-03-05T14:00:00.250000Z"
PMACCT = {
    "event_type": "purge", "ip_src": "10.0.0.5", "ip_dst": "192.0.2.7", "port_src": 50000,
    "port_dst": 443, "tcp_flags": "27", "ip_proto": "tcp", "packets": 9, "bytes": 700,
    "timestamp_start": "2024-03-05 14:00:00.250000", "timestamp_end": "2024-03-05 14:00:01.750000",
}  # fmt: skip
KDD_ROW = "3,tcp,http,SF,200,4000" + ",0" * 16 + ",7,7" + ",0.00" * 7 + ",9,9" + ",0.25" * 8


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def row(record, separator=","):
    spelled = {None: "-", True: "T", False: "F"}
    cells = (spelled[v] if v is None or isinstance(v, bool) else str(v) for v in record.values())
    return separator.join(cells) + "\n"


def table(*records, separator=","):
    return separator.join(records[0]) + "\n" + "".join(row(r, separator) for r in records)


def zeek_log(*records):
    return "#separator \\x09\n#fields\t" + table(*records, separator="\t") + "#close\t2024-03-05\n"


@dataclass
class Result:
    frame: pl.DataFrame
    tally: Tally
    rejections: list

    @property
    def records(self):
        return self.frame.drop("line").to_dicts()


def read(content, **options):
    """Read text, bytes or a path through `read_files`."""
    rejections = []
    tally = Tally(lambda _, line, reason: rejections.append((line, reason)))
    with tempfile.NamedTemporaryFile() as file:
        if not isinstance(content, Path):
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            content = file.name
        return Result(pl.concat(read_files([content], tally, **options)), tally, rejections)
