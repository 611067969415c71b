"""Where the console listens, and whom it lets in."""

from ipaddress import ip_address
from pathlib import Path
from typing import Self

from pydantic import Field, HttpUrl, IPvAnyAddress, IPvAnyNetwork, SecretStr, model_validator

from pipeline.settings import Settings


class ConsoleSettings(Settings):
    table = "console"

    console_host: IPvAnyAddress = Field(ip_address("127.0.0.1"))
    console_port: int = Field(8765, ge=0, le=65_535)  # 0 takes any free one
    console_url: HttpUrl | None = None
    console_token: SecretStr | None = Field(None, min_length=16)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    trust_proxy: IPvAnyNetwork | None = None
    user_header: str = "X-Forwarded-User"

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if not (self.console_host.is_loopback or self.tls_cert or self.trust_proxy):
            raise ValueError(
                "beyond loopback the token and the alerts would travel in the clear. Give "
                "--tls-cert and --tls-key, or --trust-proxy for a proxy that signs users in"
            )
        if self.trust_proxy and not self.trust_proxy.prefixlen:
            raise ValueError("--trust-proxy must name the proxy, or anyone could pass for a user")
        if not self.console_url and (self.console_host.is_unspecified or self.trust_proxy):
            raise ValueError("give --url, the address at which users will open the console")
        if self.console_url and self.console_url.path != "/":
            raise ValueError("--url cannot have a path: give the console a name or port of its own")
        if self.tls_key and not self.tls_cert:
            raise ValueError("--tls-key needs --tls-cert")
        return self
