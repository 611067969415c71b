"""The detector's settings. A model keeps those that it was trained with."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, field_validator
from pydantic_settings import NoDecode

from pipeline.detector.exclusion import Exclusion
from pipeline.errors import RarepathError
from pipeline.identity.zones import Zone, Zones
from pipeline.kinds import KIND_NAMES
from pipeline.ranking.weights import TERMS
from pipeline.records.networks import Networks
from pipeline.settings import Settings
from pipeline.states.pcstream import Parameters

Score = Literal[
    "default",
    "distance",
    "dwell",
    "trajectory",
    "metric1",
    "metric2",
    "metric3",
    "metric3_gamma",
    "entropy",
    "duration",
]
if TYPE_CHECKING:
    Evidence = str
else:
    Evidence = Literal[*TERMS, *KIND_NAMES]

# These may differ from one run of a model to the next. The others shape the model itself.
ADJUSTABLE = {
    "score",
    "budget",
    "withhold",
    "refresh",
    "half_life_days",
    "search_memory_mb",
    "table_memory_mb",
    "zones",
}


class DetectorSettings(Settings):
    table = "detector"

    home_net: Annotated[tuple[str, ...], NoDecode] = ()
    zones: tuple[Zone, ...] = ()
    hops: int = Field(10, ge=1, le=200)
    ignore: Annotated[tuple[Evidence, ...], NoDecode] = ()
    exclude: Annotated[tuple[str, ...], NoDecode] = ()
    warm_up: int = Field(20_000, ge=100, le=500_000)

    phi: float = Field(Parameters.phi, gt=0, allow_inf_nan=False)
    t_min: int = Field(Parameters.t_min, ge=2, le=500)
    rho: float = Field(Parameters.rho, gt=0, le=1)
    memory: int = Field(Parameters.memory, ge=10, le=10_000)
    max_contexts: int = Field(Parameters.max_contexts, ge=1, le=4096)
    drift: Literal["similar", "adjacent"] = Parameters.drift

    score: Score = "default"
    budget: float = Field(10.0, ge=0, le=10_000)
    withhold: bool = True
    refresh: int = Field(20_000, ge=1)
    half_life_days: float = Field(28.0, gt=0)
    search_memory_mb: int = Field(128, ge=8)
    table_memory_mb: int = Field(128, ge=1, le=65_536)

    @field_validator("home_net", "ignore", "exclude", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        """Lists may be written with commas, as they must be in a variable."""
        parts = [given] if isinstance(given, str) else given
        if not isinstance(parts, list | tuple):
            return given
        return sorted({item.strip() for part in parts for item in str(part).split(",")} - {""})

    @field_validator("home_net")
    @classmethod
    def _check_networks(cls, networks: tuple[str, ...]) -> tuple[str, ...]:
        Networks(networks)
        return networks

    @field_validator("zones")
    @classmethod
    def _check_zones(cls, zones: tuple[Zone, ...]) -> tuple[Zone, ...]:
        Zones(zones)
        return zones

    @field_validator("exclude")
    @classmethod
    def _check_exclusions(cls, exclusions: tuple[str, ...]) -> tuple[str, ...]:
        for text in exclusions:
            Exclusion.parse(text)
        return exclusions

    @property
    def pcstream(self) -> Parameters:
        return Parameters(
            self.phi, self.t_min, self.rho, self.memory, self.max_contexts, self.drift
        )

    def adjusted(self, given: "DetectorSettings") -> Self:
        """A model's settings, with what the user has set for this run."""
        changes = {name: getattr(given, name) for name in sorted(given.model_fields_set)}
        for name, value in changes.items():
            if name not in ADJUSTABLE and value != getattr(self, name):
                raise RarepathError(
                    f"the model was trained with {name} = {getattr(self, name)}, not {value}; "
                    "leave the setting out, or train again"
                )
        return self.model_copy(update=changes)
