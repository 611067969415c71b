"""The settings of alerts."""

from pathlib import Path

from pydantic import Field

from pipeline.settings import Settings


class AlertSettings(Settings):
    table = "alerts"

    openings_only: bool = False
    update_every: float = Field(60.0, ge=0)  # seconds before the first update; then it doubles
    # Seconds on the wall clock. By default, as long as it takes the alert to end in event time.
    close_after: float | None = Field(None, gt=0)
    max_open_alerts: int = Field(5000, ge=1)
    storm_rate: int = Field(20, ge=1)  # new alerts of one kind in an hour of event time
    allow_list: Path | None = None
