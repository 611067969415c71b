"""The settings of forwarding."""

from typing import Annotated, Any

from pydantic import SecretStr, field_validator
from pydantic_settings import NoDecode

from pipeline.alerts.severity import Level
from pipeline.settings import Settings


class ForwardSettings(Settings):
    table = "forward"

    to: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    min_level: Level = "low"
    allow_plaintext_credentials: bool = False

    @field_validator("to", mode="before")
    @classmethod
    def _split(cls, urls: Any) -> Any:
        """Split at white space and not at commas, since a URL may hold those."""
        return urls.split() if isinstance(urls, str) else urls
