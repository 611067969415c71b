"""The four families of attacks in KDD'99 and NSL-KDD.

They follow Table 1 of Wutyi and Thwin, which counts `worm` as DoS and `httptunnel` as R2L. Other
authors place those two differently. `spy` and `warezclient` occur only in the training files.
"""

ATTACKS = {
    "DoS": (
        "apache2", "back", "land", "mailbomb", "neptune", "pod", "processtable", "smurf",
        "teardrop", "udpstorm", "worm",
    ),
    "Probe": ("ipsweep", "mscan", "nmap", "portsweep", "saint", "satan"),
    "U2R": ("buffer_overflow", "loadmodule", "perl", "ps", "rootkit", "sqlattack", "xterm"),
    "R2L": (
        "ftp_write", "guess_passwd", "httptunnel", "imap", "multihop", "named", "phf", "sendmail",
        "snmpgetattack", "snmpguess", "spy", "warezclient", "warezmaster", "xlock", "xsnoop",
    ),
}  # fmt: skip
FAMILIES = tuple(ATTACKS)


def family_of(label: str) -> str | None:
    """One of `FAMILIES`, or None for a label that is not a KDD attack."""
    return next((family for family, names in ATTACKS.items() if label in names), None)
