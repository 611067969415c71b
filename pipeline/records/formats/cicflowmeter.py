"""CICFlowMeter's tables."""

import polars as pl
from polars import col, lit

from pipeline.records import conn_state
from pipeline.records.formats.format import DATED, Format

CICFLOWMETER = Format(
    "cicflowmeter",
    "cicflowmeter",
    marks="Flow Duration",
    names={
        "ts": "Timestamp",
        "ticks": "Flow Duration",
        "src_ip": "Src IP|Source IP",
        "src_port": "Src Port|Source Port",
        "dst_ip": "Dst IP|Destination IP",
        "dst_port": "Dst Port|Destination Port",
        "proto": "Protocol",
        "src_bytes": "Total Length of Fwd Packet|Total Length of Fwd Packets|TotLen Fwd Pkts",
        "dst_bytes": "Total Length of Bwd Packet|Total Length of Bwd Packets|TotLen Bwd Pkts",
        "src_packets": "Total Fwd Packet|Total Fwd Packets|Tot Fwd Pkts",
        "dst_packets": "Total Bwd packets|Total Backward Packets|Tot Bwd Pkts",
        "syn_packets": "SYN Flag Count|SYN Flag Cnt",
        "label": "Label|Stage",
        "attack": "Activity",
    },
    rewritten=DATED,
    derived={
        "duration": col("ticks") / 1e6,
        "midstream": conn_state.TCP & (col("syn_packets") == 0),
        # Its flag counts do not say which side sent them.
        "conn_state": conn_state.by_protocol(lit(None, pl.String), conn_state.ANSWERED),
    },
    day_first=True,
)
