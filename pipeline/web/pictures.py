"""Pictures of a lead's evidence: its bytes, and its connections over time."""

from datetime import datetime
from itertools import accumulate
from typing import Any

from pipeline.web import wording
from pipeline.web.plots import Axis, Plot, Scale
from pipeline.words import counted, size, span

Json = dict[str, Any]

ACTIVITIES = 2  # At most this many activities of a lead are drawn.
FEWEST_BUCKETS = 24  # across a series, so that a short one is not a few huge bars
LONG = 0.1  # A sample is drawn if it lasted this share of the longest one.


def series(activity: Json, named: bool) -> Plot | None:
    """An upload's bytes as they add up, or any other activity's connections."""
    if not (given := activity.get("series")):
        return None
    step, counts = given["step"], given["connections"]
    first = datetime.fromisoformat(given["start"]).timestamp() / step
    buckets = [first + place for place in range(len(counts))]
    spare = max(FEWEST_BUCKETS - len(counts), 0) // 2
    axis = Axis([first + place for place in range(-spare, len(counts) + spare)], step)
    prefix = f"{wording.kind_name(activity['kind'])}: " if named else ""
    if activity["kind"] == "upload":
        return _bytes(prefix, axis, buckets, given["bytes"])
    if sum(counts) < 2:
        return None
    rhythm = ""
    if period := activity.get("period"):
        rhythm = (
            f" They come every {span(period)}, give or take {span(period * activity['jitter'])}."
        )
    scale = Scale(max(counts))
    return Plot(
        f"{prefix}{counted(sum(counts), 'flagged connection')}",
        f"Each bar is {span(step)}.{rhythm}",
        {"flagged": axis.bars(buckets, map(scale.height, counts))},
        axis.ticks(),
        scale.ticks(),
    )


def open_connections(samples: list[Json]) -> Plot | None:
    """Each long sample connection, from its start to its end."""
    longest = max((each.get("duration", 0) for each in samples), default=0)
    lasting = [each for each in samples if each.get("duration", 0) > LONG * longest]
    starts = [datetime.fromisoformat(each["ts"]).timestamp() for each in lasting]
    ends = [start + each["duration"] for start, each in zip(starts, lasting, strict=True)]
    if not lasting:
        return None
    axis, row = Axis.around(min(starts), max(ends)), 100 / len(lasting)
    lines = "".join(
        f"M{axis.x(start):.2f} {row * (place + 0.5):.0f}H{axis.x(end):.2f}"
        for place, (start, end) in enumerate(zip(starts, ends, strict=True))
    )
    title = f"Open for {span(longest)}"
    return Plot(title, "Each line is one connection.", {"held": lines}, axis.ticks(), [])


def _bytes(prefix: str, axis: Axis, buckets: list[float], sent: list[int]) -> Plot:
    scale = Scale(sum(sent))
    places = [axis.x(bucket * axis.step) for bucket in buckets]
    line = "M0 100" + "".join(
        f"H{x:.2f}V{100 - scale.height(total):.1f}"
        for x, total in zip(places, accumulate(sent), strict=True)
    )
    layers = {
        "area": f"{line}H100V100",
        "line": f"{line}H100",
        "flagged": axis.bars(buckets, map(scale.height, sent)),
    }
    remark = f"The line is the total so far, and each bar is {span(axis.step)}."
    title = f"{prefix}{size(sum(sent))} sent"
    return Plot(title, remark, layers, axis.ticks(), scale.ticks(size))
