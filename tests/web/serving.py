"""A console on loopback, in a thread of the test or as the real command."""

import http.client
import re
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import uvicorn

from pipeline.alerts.allow_file import AllowFile
from pipeline.alerts.published import Revision
from pipeline.web.access import Access
from pipeline.web.console import application
from pipeline.web.server import listen
from pipeline.web.settings import ConsoleSettings
from pipeline.web.sources import Sources


@contextmanager
def in_thread(folder, alerts, history=None, url=None, **access):
    store = AllowFile(folder / "allow.json")
    sources = Sources("a test", AllowFile(store.path), history)
    sources.add(map(Revision.of, alerts))
    with listen(ConsoleSettings(console_port=0)) as listener:
        base = f"http://127.0.0.1:{listener.getsockname()[1]}"
        guard = Access(url or base, **access)
        config = uvicorn.Config(application(sources, guard), log_config=None, proxy_headers=False)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            signed_in = f"{base}/?token={guard.token}"
            yield SimpleNamespace(
                base=base, url=signed_in, token=guard.token, sources=sources, store=store
            )
        finally:
            server.should_exit = True
            sources.closed.set()
            thread.join()


@contextmanager
def as_command(*arguments, **options):
    """Gives the address that it printed. It must end well when it is told to."""
    command = [Path(sys.executable).with_name("rarepath"), *map(str, arguments), "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            announced = re.search(r"http\S+", process.stdout.readline())
            assert announced, process.stderr.read()
            yield announced[0]
        finally:
            process.terminate()
        said = process.stderr.read()
    assert (process.returncode, "Traceback" in said) == (0, False), said


def ask(base, path, form=None, **headers):
    """One request with exactly these headers, beside the default Host."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    with closing(http.client.HTTPConnection(urlsplit(base).netloc, timeout=60)) as connection:
        body = None if form is None else urlencode(form, doseq=True)
        connection.request("GET" if form is None else "POST", path, body, headers)
        answer = connection.getresponse()
        return SimpleNamespace(
            status=answer.status, headers=answer.headers, text=answer.read().decode()
        )
