"""Where a log goes when it is rotated."""

import re
from pathlib import Path

_COMPRESSED = r"(\.(gz|zst|xz|bz2))?"
ZEEK_CURRENT = "current"  # zeekctl's folder of open logs, beside one for each day


def rotated_since(log: Path, since_ns: int) -> list[Path]:
    """The log's rotated copies that were last written at that time or later, the oldest first."""
    by_logrotate = rf"{re.escape(log.name)}[.-]\d[\d-]*"  # conn.log.1, conn.log-20260105
    # conn.2026-01-05-10-00-00.log, conn.10:00:00-11:00:00.log
    by_zeek = rf"{re.escape(log.stem)}[.-]\d[\d:_.-]{{7,}}{re.escape(log.suffix)}"
    name = re.compile(f"({by_logrotate}|{by_zeek}){_COMPRESSED}")
    folder = log.absolute().parent
    days = folder.parent.glob("[0-9]*-[0-9]*/*") if folder.name == ZEEK_CURRENT else ()
    copies = (path for path in (*folder.glob("*"), *days) if name.fullmatch(path.name))
    written = sorted((path.stat().st_mtime_ns, path) for path in copies if path.is_file())
    return [path for time, path in written if time >= since_ns]
