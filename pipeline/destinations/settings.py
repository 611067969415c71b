"""The settings of forwarding."""

from typing import Annotated, Any

from pydantic import SecretStr, field_validator
from pydantic_settings import NoDecode

from pipeline.alerts.published import Level
from pipeline.settings import Settings


class ForwardSettings(Settings):
    table = "forward"

    to: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    min_level: Level = "low"
    allow_plaintext_credentials: bool = False

    @field_validator("to", mode="before")
    @classmethod
    def _split(cls, urls: Any) -> Any:
        """At white space, since a URL may hold commas."""
        return urls.split() if isinstance(urls, str) else urls
