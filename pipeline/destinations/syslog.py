"""`rsyslog://` in the format of RFC 5424. Apprise's own lines have no time, host or tag."""

import os
import socket
from datetime import UTC, datetime
from typing import Any

from apprise import NotifyType
from apprise.plugins.rsyslog import SYSLOG_PUBLISH_MAP, NotifyRSyslog

DEFAULT_PORT = 514


class StandardSyslog(NotifyRSyslog):  # type: ignore[no-untyped-call]
    def send(
        self, body: str, title: str = "", notify_type: NotifyType = NotifyType.INFO, **_: Any
    ) -> bool:
        priority = self.facility + SYSLOG_PUBLISH_MAP[notify_type]
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        process = os.getpid() if self.log_pid else "-"
        line = f"<{priority}>1 {now} {socket.gethostname()} rarepath {process} - - {title}: {body}"
        try:
            found = socket.getaddrinfo(
                self.host.strip("[]"), self.port or DEFAULT_PORT, type=socket.SOCK_DGRAM
            )
            # IPv4 first: many receivers listen only there, and UDP would not tell.
            family, kind, _protocol, _name, address = min(found, key=lambda each: each[0])
            with socket.socket(family, kind) as sender:
                sender.sendto(line.encode(), address)
        except OSError:
            return False
        return True
