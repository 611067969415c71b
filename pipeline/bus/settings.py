"""Where Kafka and Redis are, and how to reach them safely."""

import re
from typing import ClassVar, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import Field, FilePath, HttpUrl, SecretStr, field_validator, model_validator
from pydantic_settings import SettingsConfigDict

from pipeline.settings import LOOPBACK, Settings

MAX_PARTITIONS = 1000  # The input topic may have this many.
SCHEMES = ("redis", "rediss")


def addresses(servers: str) -> list[tuple[str, int]]:
    pairs = (server.strip().rpartition(":") for server in servers.split(","))
    return [(host.strip("[]"), int(port)) for host, _, port in pairs]


class BusSettings(Settings):
    table: ClassVar[str] = "bus"
    model_config = SettingsConfigDict(hide_input_in_errors=True)

    namespace: str = Field("rarepath", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=200)
    input_topic: str | None = Field(None, pattern=r"^[A-Za-z0-9._-]+$", max_length=249)
    # `init` fixes these two, since an entity's state lives with its partition.
    input_partitions: int = Field(12, ge=1, le=MAX_PARTITIONS)
    partitions: int = Field(12, ge=1, le=48)  # entities come in 48 shards

    kafka: str = "localhost:9092"  # host:port, or several with commas between
    kafka_tls: bool | None = None  # by default, on with any certificate or credential
    kafka_ca: FilePath | None = None  # by default, the system's authorities
    kafka_certificate: FilePath | None = None  # the client's certificate and key, as one PEM file
    kafka_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "PLAIN"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    # For OAUTHBEARER: a file that holds a token, or an issuer that takes the name and password.
    kafka_token_file: FilePath | None = None
    kafka_token_url: HttpUrl | None = None
    kafka_scope: str | None = None
    kafka_extensions: dict[str, str] = Field(default_factory=dict)

    redis: SecretStr = SecretStr("redis://localhost:6379/0")  # rediss:// for TLS
    redis_ca: FilePath | None = None
    redis_certificate: FilePath | None = None
    redis_password: SecretStr | None = None
    redis_sentinels: str | None = None  # host:port, ...; the URL's host then names their service
    redis_sentinel_password: SecretStr | None = None
    # Output is sent only once this many replicas have its commit.
    redis_replicas: int = Field(0, ge=0)

    allow_plaintext_credentials: bool = False

    frozen: bool = False
    publish_scores: bool = False
    publish_history: bool = True
    metrics_port: int | None = Field(None, ge=1, le=65535)  # also serves /healthz and /readyz
    metrics_host: str = "127.0.0.1"
    log_json: bool = False

    @property
    def kafka_servers(self) -> list[str]:
        return [server.strip() for server in self.kafka.split(",")]

    @property
    def kafka_logs_in(self) -> bool:
        return bool(self.kafka_username or self.kafka_token_file)

    @property
    def kafka_is_encrypted(self) -> bool:
        if self.kafka_tls is None:
            return bool(self.kafka_ca or self.kafka_certificate or self.kafka_logs_in)
        return self.kafka_tls

    @property
    def redis_service(self) -> str:
        """The URL's host as it was written, since Sentinel tells upper from lower case."""
        return urlsplit(self.redis.get_secret_value()).netloc.rpartition("@")[2].partition(":")[0]

    @property
    def redis_address(self) -> str:
        """The part of the URL that may be shown."""
        if self.redis_sentinels:
            return f"{self.redis_service} of the sentinels {self.redis_sentinels}"
        url = urlsplit(self.redis.get_secret_value())
        return url.path if url.scheme == "unix" else f"{url.hostname}:{url.port or 6379}"

    @field_validator("kafka", "redis_sentinels")
    @classmethod
    def _check_servers(cls, servers: str | None) -> str | None:
        for server in () if servers is None else servers.split(","):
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
    def _check_tokens(self) -> Self:
        sources = bool(self.kafka_token_file) + bool(self.kafka_token_url)
        if sources != (self.kafka_mechanism == "OAUTHBEARER"):
            raise ValueError(
                "kafka_mechanism OAUTHBEARER goes with one of kafka_token_file and kafka_token_url"
            )
        if self.kafka_token_url and not self.kafka_username:
            raise ValueError("give the client's id and secret as kafka_username and kafka_password")
        return self

    @model_validator(mode="after")
    def _protect_credentials(self) -> Self:
        if bool(self.kafka_username) != bool(self.kafka_password):
            raise ValueError("give both kafka_username and kafka_password, or neither")
        url = urlsplit(self.redis.get_secret_value())
        if url.scheme != "rediss" and (self.redis_ca or self.redis_certificate):
            raise ValueError("a certificate for Redis needs a rediss:// URL")
        if url.scheme == "unix" and self.redis_sentinels:
            raise ValueError("with redis_sentinels, write redis://SERVICE/0")
        if self.allow_plaintext_credentials:
            return self
        otherwise = "or set allow_plaintext_credentials"
        if self.kafka_logs_in and not self.kafka_is_encrypted:
            raise ValueError(f"Kafka's password would cross in plain text: use TLS, {otherwise}")
        issuer = self.kafka_token_url
        if issuer and issuer.scheme == "http" and str(issuer.host).strip("[]") not in LOOPBACK:
            raise ValueError(
                f"the client's secret would cross in plain text: use https, {otherwise}"
            )
        in_url = url.password or "password" in parse_qs(url.query)
        has_password = self.redis_password or self.redis_sentinel_password or in_url
        remote = self.redis_sentinels or url.hostname not in LOOPBACK  # sentinels name any host
        if has_password and url.scheme == "redis" and remote:
            raise ValueError(
                f"Redis's password would cross in plain text: use rediss://, {otherwise}"
            )
        return self
