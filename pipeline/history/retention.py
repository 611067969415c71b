"""Keeping a history within its limits on age and size, and saying what that has cost."""

import time
from datetime import date, timedelta

from pipeline.history.folder import Folder, State, day_of
from pipeline.history.settings import HistorySettings
from pipeline.history.tables import DAY, FINGERPRINTS
from pipeline.words import counted, timestamp

BYTES_A_ROW = 20  # a generous estimate, from which each hour gets its share of the size
MIN_ROWS_AN_HOUR = 100_000
# A day with fewer records than both of these may come from a wrong clock. It ages no other day.
MIN_RECORDS_A_DAY, MIN_SHARE_OF_BUSIEST_DAY = 1000, 0.01

_LOSSES = {
    "age": "days up to {} were dropped for their age; RAREPATH_HISTORY_DAYS sets the limit",
    "size": "days up to {} were dropped for lack of room; RAREPATH_HISTORY_MB sets the limit",
    "gap": "some traffic up to {} is missing, since Kafka removed it before it was read",
    "fingerprints": "for lack of room, logs of days up to {} would count twice if given again",
}


def max_rows_an_hour(settings: HistorySettings) -> int:
    share = settings.history_mb * 10**6 // (settings.history_days * 24 * BYTES_A_ROW)
    return max(share, MIN_ROWS_AN_HOUR)


def enforce(folder: Folder, settings: HistorySettings) -> bool:
    """Remove what exceeds the limits, and return whether anything did."""
    with folder.changing() as change:
        state, files = change.state, {file: file.stat().st_size for file in folder.files()}
        excess, oldest_kept = (
            sum(files.values()) - settings.history_mb * 10**6,
            _oldest(state, settings),
        )

        def drop(limit: str, day: str, table: str = "*") -> int:
            removed = [file for file in folder.files(table, day) if file in files]
            change.remove(removed)
            state.dropped[limit] = max(day, state.dropped.get(limit, ""))
            if table == "*":
                del state.days[day]
            return sum(files.pop(file) for file in removed)

        before = len(files)
        for day in [day for day in state.days if day < oldest_kept]:
            excess -= drop("age", day)
        # Fingerprints go before any traffic does, since a flood adds one for each of its records.
        for day in sorted(
            {day_of(file) for file in files if file.parent.name == FINGERPRINTS.name}
        ):
            if excess > 0:
                excess -= drop("fingerprints", day, FINGERPRINTS.name)
        for day in sorted(state.days):
            if excess > 0:
                excess -= drop("size", day)
    return len(files) < before


def losses(state: State) -> list[str]:
    """What the history has dropped or summarised, in sentences."""
    said = [_LOSSES[limit].format(day) for limit, day in state.dropped.items()]
    if days := [name for name, day in sorted(state.days.items()) if day.summarised]:
        rows = sum(day.summarised for day in state.days.values())
        said.append(
            f"{counted(rows, 'row')} of scans, floods or tunnels were summarised, on "
            f"{', '.join(days)}; they count in the totals, but cannot be searched one by one"
        )
    return said


def _oldest(state: State, settings: HistorySettings) -> str:
    """Age is counted back from the latest day of traffic, so that old captures can be kept too."""
    busiest = max((day.records for day in state.days.values()), default=0)
    enough = max(min(MIN_RECORDS_A_DAY, MIN_SHARE_OF_BUSIEST_DAY * busiest), 1)
    tomorrow = timestamp(time.time() + DAY)[:10]
    trusted = [
        name for name, day in state.days.items() if day.records >= enough and name <= tomorrow
    ]
    if not trusted:
        return ""
    return (
        date.fromisoformat(max(trusted)) - timedelta(days=settings.history_days - 1)
    ).isoformat()
