"""What a port number says about a connection. A sensor's own `service` is often missing."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

DNS_PORT = 53
# Services that take a password, under the names that a sentence uses.
LOGINS = {
    21: "FTP", 22: "SSH", 23: "Telnet", 110: "POP3", 143: "IMAP", 445: "SMB", 1433: "SQL Server",
    3306: "MySQL", 3389: "RDP", 5432: "PostgreSQL", 5900: "VNC", 5985: "WinRM", 5986: "WinRM",
    465: "SMTP", 587: "SMTP", 993: "IMAP", 995: "POP3", 88: "Kerberos",
}  # fmt: skip
# File shares, mailboxes and Kerberos, whose clients log in again and again by design.
POLLED_LOGINS = (88, 110, 143, 445, 993, 995)
# Services that log in, or carry files or mail. A host that never used one seldom starts to.
RISKY = (*LOGINS, 20, 25, 139, 873, 2525)
# Services through which one machine runs commands on another. SMB's older port, 139, is left
# out: Windows tries 445 first, and uses 139 of its own accord to list its neighbours.
ADMINISTRATION = {
    22: "SSH", 23: "Telnet", 135: "RPC", 445: "SMB", 3389: "RDP", 5900: "VNC",
    5985: "WinRM", 5986: "WinRM",
}  # fmt: skip
# Datagrams that machines send each other on a timer by design: DNS, DHCP, NTP, NetBIOS, SNMP,
# syslog and discovery.
HOUSEKEEPING = (53, 67, 68, 123, 137, 138, 161, 162, 514, 546, 547, 1900, 3702, 5353, 5355)
# Common services, above all those whose port lies among the ones that clients pick.
_SERVICES = sorted({
    *LOGINS, *ADMINISTRATION, 20, 25, 53, 67, 80, 88, 111, 123, 137, 138, 139, 161, 389, 443, 500,
    514, 515, 548, 631, 636, 853, 873, 1080, 1194, 1521, 1723, 1812, 1883, 1900,
    2049, 3128, 3268, 3269, 3478, 4500, 5060, 5061, 5222, 5223, 5228, 5353, 5671, 5672, 6379,
    6443, 6667, 8000, 8008, 8080, 8443, 8530, 8883, 8888, 9092, 9100, 9200, 9443, 11211, 27017,
    51820,
})  # fmt: skip
SYSTEM_PORTS = 1024  # below this, a port takes privileges to open
CLIENT_RANK = 2
_RANKS = np.where(np.arange(2**16) < SYSTEM_PORTS, 1, CLIENT_RANK).astype(np.int8)
_RANKS[_SERVICES] = 0

# Over a batch: the server's port. ICMP has none, and its type and code are never taken for one.
PORT = pl.when(pl.col("proto") == "icmp").then(0).otherwise("dst_port").alias("dst_port")
# Over a batch: its destination is a port that services use, and not one that was negotiated.
TO_SERVICE = (PORT.fill_null(0) < SYSTEM_PORTS) | PORT.is_in(_SERVICES)


def server_ranks(ports: pl.Series) -> NDArray[np.int8]:
    """0 for a common service, 1 for another system port, else CLIENT_RANK."""
    ranks: NDArray[np.int8] = _RANKS.take(np.fmax(ports.to_numpy(), -1).astype(np.int64))
    return ranks
