"""Destinations on loopback that keep what they get, and revisions to send to them."""

import email
import email.policy
import json
import re
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socketserver import BaseRequestHandler, StreamRequestHandler, TCPServer, UDPServer
from types import SimpleNamespace

from pipeline.words import timestamp


def revision(id, number=1, status="open", level="low", at=None, message="10.0.0.7 scanned."):
    created = timestamp(1.8e9 + (number if at is None else at))
    return {
        "message": message,
        "event": {"created": created, "start": "2026-01-05T08:00:00.000Z"},
        "rule": {"name": "scan"},
        "host": {"ip": ["10.0.0.7"]},
        "rarepath": {"alert_id": id, "status": status, "revision": number, "severity": level},
    }


@contextmanager
def _serving(kind, handler):
    with kind(("127.0.0.1", 0), handler) as server:
        server.got, server.address = [], f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def web_server():
    """`answer` gives a request's status, JSON and any headers. `got` holds those that got 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = SimpleNamespace(
                method=self.command, path=self.path, headers=self.headers, body=body
            )
            status, content, *headers = self.server.answer(request)
            if status == 200:
                self.server.got.append(request)
            self.send_response(status)
            self.send_header("Location", "/moved")
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        do_GET = do_PUT = do_POST

        def log_message(self, *_):
            pass

    with _serving(HTTPServer, Handler) as server:
        server.answer = lambda request: (200, {})
        yield server


def with_tls(server, folder):
    """Put a web server behind TLS, and return the file of its own authority."""
    key, certificate = folder / "key", folder / "certificate"
    make = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=test"
    make += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return certificate


def guide_commands(**hosts):
    """The guide's blocks of commands, with loopback listeners in place of its example hosts."""
    text = (Path(__file__).parents[2] / "docs/forwarding.md").read_text()
    text = text.replace("opensearch://", "opensearch+http://").replace("jsons://", "json://")
    for name, server in hosts.items():
        text = re.sub(rf"{name}\.example(:\d+)?", server.address, text)
    return re.findall(r"```console\n(.*?)```", text, re.S)


def posted(server):
    """The id and number of each revision that a json:// webhook has taken."""
    alerts = [json.loads(request.body)["alert"]["rarepath"] for request in server.got]
    return [(alert["alert_id"], alert["revision"]) for alert in alerts]


def syslog_server():
    class Handler(BaseRequestHandler):
        def handle(self):
            self.server.got.append(self.request[0].decode())

    return _serving(UDPServer, Handler)


def mail_server(codes=None):
    """`codes` has the answer to some recipients, and may be changed while the server runs."""

    class Handler(StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                recipient = re.match(r"RCPT TO:<(.*)>", line.decode(), re.IGNORECASE)
                if recipient and (code := (codes or {}).get(recipient[1])):
                    self.wfile.write(b"%d no\r\n" % code)
                    continue
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    data = b"".join(iter(self.rfile.readline, b".\r\n"))
                    mail = email.message_from_bytes(data, policy=email.policy.default)
                    self.server.got.append(mail)
                self.wfile.write(b"250 ok\r\n")

    return _serving(TCPServer, Handler)
