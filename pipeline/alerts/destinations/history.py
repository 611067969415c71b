"""What destinations have had in runs on files. A file carries it from one daily run to the next."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from pipeline.alerts.destinations.delivery import Seen
from pipeline.errors import RarepathError
from pipeline.outputs import replace_file

REMEMBERED = 100_000  # alerts: ten times what a run holds by default

_STORED = TypeAdapter(dict[str, dict[str, Seen]])  # by the destination's name, then the alert's id


class RecentHistory:
    def __init__(self) -> None:
        self.seen: OrderedDict[str, Seen] = OrderedDict()

    def get(self, ids: Iterable[str]) -> dict[str, Seen]:
        return {id: self.seen[id] for id in ids if id in self.seen}

    def update(self, seen: dict[str, Seen]) -> None:
        for id, each in seen.items():
            self.seen[id] = each
            self.seen.move_to_end(id)
        while len(self.seen) > REMEMBERED:
            self.seen.popitem(last=False)


def load_histories(path: Path | None) -> defaultdict[str, RecentHistory]:
    histories = defaultdict[str, RecentHistory](RecentHistory)
    if path and path.exists():
        try:
            stored = _STORED.validate_json(path.read_bytes())
        except ValidationError:
            raise RarepathError(
                f"{path} is damaged. Remove it, and people hear once more of alerts that go on"
            ) from None
        for name, seen in stored.items():
            histories[name].update(seen)
    return histories


def save_histories(histories: dict[str, RecentHistory], path: Path) -> None:
    if stored := {name: dict(each.seen) for name, each in histories.items() if each.seen}:
        replace_file(path, _STORED.dump_json(stored))
