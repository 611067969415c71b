"""Listening for browsers."""

import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import uvicorn

from pipeline.errors import RarepathError
from pipeline.web.access import Access
from pipeline.web.console import application
from pipeline.web.settings import ConsoleSettings
from pipeline.web.sources import Sources

SHUTDOWN_SECONDS = 3  # for the requests in hand


def listen(settings: ConsoleSettings) -> socket.socket:
    host, port = settings.console_host, settings.console_port
    family = socket.AF_INET6 if host.version == 6 else socket.AF_INET
    try:
        return socket.create_server((str(host), port), family=family)
    except OSError as error:
        raise RarepathError(f"cannot listen: {error.strerror}. Try another --port") from None


def serve(
    sources: Sources,
    settings: ConsoleSettings,
    listener: socket.socket,
    announce: Callable[[str], object],
) -> None:
    """Announce the address to open, and answer until Ctrl-C."""
    host, port = listener.getsockname()[:2]
    own = f"{'https' if settings.tls_cert else 'http'}://{f'[{host}]' if ':' in host else host}"
    url = str(settings.console_url or f"{own}:{port}/")
    access = Access(url, proxy=settings.trust_proxy, user_header=settings.user_header)
    if settings.console_token:  # its owner knows it, and a log should not
        access = replace(access, token=settings.console_token.get_secret_value())
    elif not access.proxy:
        url += f"?token={access.token}"
    config = uvicorn.Config(
        application(sources, access),
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        log_level="warning",  # a log of requests would hold the token
        proxy_headers=False,  # A header must not replace the address by which a proxy is trusted.
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    try:
        config.load()
    except OSError as error:
        raise RarepathError(f"cannot use the certificate {settings.tls_cert}: {error}") from None
    with sources.store() as store:
        store.load()  # so that an allow-list which cannot be read is refused at once
    sources.state()  # the first one takes longest
    with suppress(KeyboardInterrupt):
        announce(url)
        uvicorn.Server(config).run([listener])
    sources.closed.set()
