"""Where settings come from: flags, then `RAREPATH_*` variables, then a TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from pipeline.errors import RarepathError

TABLES = ("detector", "alerts", "bus", "forward", "peers", "history", "console")
DEFAULT_FILE = Path("rarepath.toml")
LOOPBACK = ("localhost", "127.0.0.1", "::1")  # the names of this machine in a URL


class Settings(BaseSettings):
    """One table of settings. The constructor reads its arguments alone; `load` reads the rest."""

    model_config = SettingsConfigDict(env_prefix="RAREPATH_", extra="forbid", frozen=True)
    table: ClassVar[str]

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        return (sources["init_settings"],)

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Combine the three sources. A flag of None was not given."""
        given = {name: value for name, value in flags.items() if value is not None}
        try:
            return cls.checked(_file().get(cls.table, {}) | EnvSettingsSource(cls)() | given)
        except SettingsError as error:
            raise RarepathError(f"cannot read the environment: {error}") from None

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        """Make the settings, and raise an error that a user can read if a value is wrong."""
        try:
            return cls(**values)
        except ValidationError as error:
            # The values are left out, since some are credentials.
            faults = (
                f"{'.'.join(map(str, fault['loc'])) or cls.table}: {fault['msg']}"
                for fault in error.errors()
            )
            raise RarepathError(f"wrong setting, {'; '.join(faults)}") from None


def _file() -> dict[str, Any]:
    named = os.environ.get("RAREPATH_CONFIG")
    if not named and not DEFAULT_FILE.exists():
        return {}
    path = Path(named or DEFAULT_FILE)
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise RarepathError(f"cannot read the settings in {path}: {error}") from None
    for name, table in tables.items():
        if name not in TABLES or not isinstance(table, dict):
            known = ", ".join(f"[{table}]" for table in TABLES)
            raise RarepathError(f"{path}: {name!r} must stand under one of {known}")
    return tables
