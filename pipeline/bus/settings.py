"""Where Kafka and Redis are, and how to reach them safely."""

import re
from typing import ClassVar, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import Field, FilePath, SecretStr, field_validator, model_validator
from pydantic_settings import SettingsConfigDict

from pipeline.settings import Settings

LOOPBACK = ("localhost", "127.0.0.1", "::1")
SCHEMES = ("redis", "rediss")


class BusSettings(Settings):
    table: ClassVar[str] = "bus"
    model_config = SettingsConfigDict(hide_input_in_errors=True)

    namespace: str = Field("rarepath", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=200)
    input_topic: str | None = Field(None, pattern=r"^[A-Za-z0-9._-]+$", max_length=249)
    # `init` fixes these two, since an entity's state lives with its partition.
    input_partitions: int = Field(12, ge=1, le=1000)
    partitions: int = Field(12, ge=1, le=48)  # entities come in 48 shards

    kafka: str = "localhost:9092"  # host:port, or several with commas between
    kafka_tls: bool | None = None  # by default, on with any certificate or credential
    kafka_ca: FilePath | None = None  # by default, the system's authorities
    kafka_certificate: FilePath | None = None  # the client's certificate and key, as one PEM file
    kafka_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None

    redis: SecretStr = SecretStr("redis://localhost:6379/0")  # rediss:// for TLS
    redis_ca: FilePath | None = None
    redis_certificate: FilePath | None = None
    redis_password: SecretStr | None = None

    allow_plaintext_credentials: bool = False

    frozen: bool = False
    publish_scores: bool = False
    metrics_port: int | None = Field(None, ge=1, le=65535)  # also serves /healthz and /readyz
    metrics_host: str = "127.0.0.1"
    log_json: bool = False

    @property
    def kafka_servers(self) -> list[str]:
        return [server.strip() for server in self.kafka.split(",")]

    @property
    def kafka_is_encrypted(self) -> bool:
        if self.kafka_tls is None:
            return bool(self.kafka_ca or self.kafka_certificate or self.kafka_username)
        return self.kafka_tls

    @property
    def redis_address(self) -> str:
        """The part of the URL that may be shown."""
        url = urlsplit(self.redis.get_secret_value())
        return url.path if url.scheme == "unix" else f"{url.hostname}:{url.port or 6379}"

    @field_validator("kafka")
    @classmethod
    def _check_servers(cls, servers: str) -> str:
        for server in servers.split(","):
            found = re.fullmatch(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", server.strip())
            if not found or not 0 < int(found[1]) < 65536:
                raise ValueError("write host:port, with commas between several")
        return servers

    @field_validator("redis")
    @classmethod
    def _check_url(cls, secret: SecretStr) -> SecretStr:
        try:
            url = urlsplit(secret.get_secret_value())
            # A raw "/", "?" or "#" in a password would pass its start off as the address.
            stray = "@" in url.path + url.query + url.fragment
            over_tcp = url.hostname and url.port != 0 and re.fullmatch(r"/?[0-9]*", url.path)
            if not stray and (url.scheme == "unix" or (url.scheme in SCHEMES and over_tcp)):
                return secret
        except ValueError:
            pass  # its text may quote the password
        raise ValueError("write redis://host:port/0, or rediss:// for TLS; escape a password in it")

    @model_validator(mode="after")
    def _protect_credentials(self) -> Self:
        if bool(self.kafka_username) != bool(self.kafka_password):
            raise ValueError("give both kafka_username and kafka_password, or neither")
        url = urlsplit(self.redis.get_secret_value())
        if url.scheme != "rediss" and (self.redis_ca or self.redis_certificate):
            raise ValueError("a certificate for Redis needs a rediss:// URL")
        if self.allow_plaintext_credentials:
            return self
        otherwise = "or set allow_plaintext_credentials"
        if self.kafka_username and not self.kafka_is_encrypted:
            raise ValueError(f"Kafka's password would cross in plain text: use TLS, {otherwise}")
        has_password = self.redis_password or url.password or "password" in parse_qs(url.query)
        if has_password and url.scheme == "redis" and url.hostname not in LOOPBACK:
            raise ValueError(
                f"Redis's password would cross in plain text: use rediss://, {otherwise}"
            )
        return self
