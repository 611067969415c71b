"""Where the history is, and how much it keeps."""

from pathlib import Path

from pydantic import Field

from pipeline.settings import Settings


class HistorySettings(Settings):
    table = "history"

    history: Path | None = None
    history_days: int = Field(30, ge=0, le=100_000)  # with 0, `detect --save` keeps none
    history_mb: int = Field(10_000, ge=1)


def beside(model: Path) -> Path:
    """The folder in which `detect --save` keeps the history of this model."""
    return model.with_name(f"{model.name}.history")
