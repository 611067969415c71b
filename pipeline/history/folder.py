"""The history on disk: `TABLE/DAY.NUMBER.parquet` and `history.json`, which change together.

A change is written to `.staged`, and counts from the moment that this is renamed to `.committed`.
Its files are then moved into place, and an empty file removes its namesake. If the writer is
killed meanwhile, whoever opens the folder next moves the rest.
"""

import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from pydantic import BaseModel, ValidationError

from pipeline.errors import RarepathError
from pipeline.history.tables import Table
from pipeline.outputs import locked_folder, writing

FORMAT = 1
STATE_FILE, STAGED, COMMITTED = "history.json", ".staged", ".committed"
ROW_GROUP = 32_768  # rows; a search passes over the groups that cannot hold its term


class Day(BaseModel):
    records: int = 0
    summarised: int = 0  # rows that were merged into others, or left out, to stay within limits
    first: int | None = None
    last: int | None = None

    def add(self, records: int, first: int, last: int) -> None:
        self.records += records
        self.first, self.last = min(first, self.first or first), max(last, self.last or last)


class State(BaseModel):
    format: int = FORMAT
    changes: int = 0  # Each new file is numbered with the count of changes so far.
    days: dict[str, Day] = {}
    dropped: dict[str, str] = {}  # for each limit, the latest day that it has removed
    position: dict[str, list[int]] = {}  # how far Kafka's topics have been read


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self) -> None:
        """Make the folder for its owner alone, unless it is a history already."""
        with writing(self.path):
            self.path.mkdir(0o700, exist_ok=True)
            with locked_folder(self.path):
                self._finish()
                if (self.path / STATE_FILE).exists():
                    return
                if {entry.name for entry in self.path.iterdir()} - {STAGED, "lost+found"}:
                    raise RarepathError(
                        f"{self.path} holds other files and is no history; name another folder"
                    )
                if self.path.stat().st_uid == os.getuid():  # a mounted volume may be root's
                    self.path.chmod(0o700)
                Change(self, State()).commit()

    @contextmanager
    def reading(self) -> Iterator[State]:
        """Give the state, and keep writers out until the block ends."""
        if not (self.path / STATE_FILE).is_file():
            raise RarepathError(f"there is no history in {self.path}")
        with locked_folder(self.path, fcntl.LOCK_SH) as descriptor:
            if (self.path / COMMITTED).exists():
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                self._finish()
            try:
                yield self._state()
            except pl.exceptions.ComputeError as error:
                raise self._damaged(error) from None

    @contextmanager
    def changing(self) -> Iterator["Change"]:
        """All of the change takes effect, or none of it."""
        with writing(self.path), locked_folder(self.path):
            self._finish()
            try:
                yield (change := Change(self, self._state()))
            except pl.exceptions.ComputeError as error:
                raise self._damaged(error) from None
            change.commit()

    def is_from_kafka(self) -> bool:
        return (self.path / STATE_FILE).is_file() and bool(self._state().position)

    def files(self, table: str = "*", day: str = "*") -> list[Path]:
        """The files of a table and a day, the oldest first."""
        return sorted(self.path.glob(f"{table}/{day}.*.parquet"))

    def scan(self, table: Table, files: list[Path] | None = None) -> pl.LazyFrame:
        files = self.files(table.name) if files is None else files
        if not files:
            return pl.LazyFrame(schema=table.schema)
        return table.restored(pl.scan_parquet(files, glob=False, hive_partitioning=False))

    def _state(self) -> State:
        try:
            state = State.model_validate_json((self.path / STATE_FILE).read_bytes())
        except ValidationError:
            raise self._damaged(f"{STATE_FILE} is not as rarepath wrote it") from None
        if state.format > FORMAT:
            raise RarepathError(f"a later version of rarepath wrote {self.path}; upgrade this one")
        return state

    def _damaged(self, cause: object) -> RarepathError:
        return RarepathError(f"cannot use the history in {self.path}: {cause}")

    def _finish(self) -> None:
        committed = self.path / COMMITTED
        if not committed.exists():
            return
        for file in [*committed.glob("*/*"), *committed.glob(STATE_FILE)]:
            target = self.path / file.relative_to(committed)
            if file.stat().st_size:
                target.parent.mkdir(0o700, exist_ok=True)
                file.replace(target)
            else:
                target.unlink(missing_ok=True)
        shutil.rmtree(committed)


class Change:
    def __init__(self, folder: Folder, state: State) -> None:
        self.state, self._folder, self._staged = state, folder, folder.path / STAGED
        state.changes += 1
        shutil.rmtree(self._staged, ignore_errors=True)
        self._staged.mkdir(0o700)

    def write(self, table: Table, day: str, rows: pl.DataFrame) -> None:
        with self._created(Path(table.name, f"{day}.{self.state.changes:08}.parquet")) as file:
            table.stored(rows).write_parquet(file, compression_level=1, row_group_size=ROW_GROUP)

    def remove(self, files: Iterable[Path]) -> None:
        for file in files:
            with self._created(file.relative_to(self._folder.path)):
                pass

    def commit(self) -> None:
        with self._created(Path(STATE_FILE)) as file:
            file.write_text(self.state.model_dump_json(indent=1))
        self._staged.rename(self._folder.path / COMMITTED)
        self._folder._finish()

    @contextmanager
    def _created(self, name: Path) -> Iterator[Path]:
        path = self._staged / name
        path.parent.mkdir(0o700, exist_ok=True)
        path.touch(0o600)
        yield path
        with path.open("rb") as file:
            os.fsync(file.fileno())


def day_of(file: Path) -> str:
    return file.name.partition(".")[0]
