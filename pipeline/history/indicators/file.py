"""The lists in a file beside the allow-list."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from pipeline.history.indicators.lists import packed, unpacked
from pipeline.outputs import locked_folder, replace_file


class IndicatorFile:
    """A file that is missing holds no lists."""

    def __init__(self, allow_list: Path) -> None:
        self._allow_list = allow_list = allow_list.resolve()
        self._path = allow_list.with_name(f"{allow_list.name}.indicators")

    def stamp(self) -> object:
        return self._path.exists() and ((status := self._path.stat()).st_ino, status.st_mtime_ns)

    def load(self) -> pl.DataFrame:
        return unpacked(self._path.read_bytes() if self._path.exists() else b"", str(self._path))

    def change(self, edit: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        with locked_folder(self._path.parent):
            replace_file(self._path, packed(edit(self.load())))
            if not self._allow_list.exists():  # Every run would warn that it is missing.
                self._allow_list.touch()
