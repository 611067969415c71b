"""Whether the detector can be relied on: an empty queue says nothing if a sensor is dead."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pipeline.web.leads import Lead
from pipeline.web.plots import DAY, Axis, Plot, Scale
from pipeline.words import counted, rounded

DAYS = 30  # in the plot


@dataclass(frozen=True)
class Health:
    facts: Mapping[str, str] = field(default_factory=dict)
    last_records: Mapping[str, float] = field(default_factory=dict)  # their times, by sensor
    budget: float | None = None  # alerts a day
    caveats: Sequence[str] | None = None  # what the model cannot judge yet, if there is a model
    young: bool = False
    warnings: Sequence[str] = ()


def daily_alerts(leads: Sequence[Lead], health: Health) -> Plot | None:
    days = Counter(int(lead.start // DAY) for lead in leads if lead.start is not None)
    if not days:
        return None
    last = max([*days, *(int(time // DAY) for time in health.last_records.values())])
    shown = range(last - DAYS + 1, last + 1)
    counts = [days[day] for day in shown]
    axis, scale = Axis(shown, DAY), Scale(max(*counts, health.budget or 0))
    heights = [scale.height(count) for count in counts]
    spanned = min(DAYS, last - min(days) + 1)
    mean, period = rounded(sum(counts) / spanned), counted(spanned, "calendar day")
    remark = f"They average {mean} a day over {period} (UTC)."
    layers = {"calm": axis.bars(shown, heights)}
    if health.budget is not None:
        over = [
            height * (days[day] > health.budget) for day, height in zip(shown, heights, strict=True)
        ]
        layers["flagged"] = axis.bars(shown, over)
        layers["threshold"] = f"M0 {100 - scale.height(health.budget):.1f}H100"
        remark += (
            f" The dashed line is the budget of {health.budget:g}, and days over it are coloured."
        )
    return Plot("Alerts a day", remark, layers, axis.ticks(), scale.ticks())
