"""What each destination has been sent, and what still waits. A file keeps it between runs."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter

from pipeline.alerts.published import Revision
from pipeline.destinations.delivery import Seen
from pipeline.errors import RarepathError
from pipeline.outputs import replace_file

REMEMBERED = 100_000  # alerts: ten times what a run holds by default

# By the destination's name: what it has seen by alert, and the JSON of the revisions that wait.
_STORED = TypeAdapter(dict[str, tuple[dict[str, Seen], list[bytes]]])


class RecentHistory:
    def __init__(self) -> None:
        self.seen: OrderedDict[str, Seen] = OrderedDict()
        self.waiting: list[Revision] = []  # revisions that an outage held up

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
            for name, (seen, waiting) in _STORED.validate_json(path.read_bytes()).items():
                histories[name].update(seen)
                histories[name].waiting = list(map(Revision.parse, waiting))
        except ValueError:
            raise RarepathError(
                f"{path} is damaged. Remove it, and people hear once more of alerts that go on"
            ) from None
    return histories


def save_histories(histories: dict[str, RecentHistory], path: Path) -> None:
    stored = {
        name: (dict(each.seen), [revision.json for revision in each.waiting])
        for name, each in histories.items()
    }
    replace_file(path, _STORED.dump_json(stored))
