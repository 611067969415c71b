"""The allow-list in a JSON file, with its hit counts in another beside it."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from pipeline.alerts.allow_list import AllowList
from pipeline.errors import RarepathError
from pipeline.outputs import locked_folder, replace_file

MAX_BYTES = 32 << 20

_HITS = TypeAdapter(dict[str, int])


class AllowFile:
    """A file that is missing or blank is an empty list."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._hits = self.path.parent / f"{self.path.name}.hits"
        self._text, self._list = "", AllowList()

    def load(self) -> AllowList:
        if (text := _read(self.path)) != self._text:
            self._list, self._text = AllowList.from_json(text.strip() or "{}", str(self.path)), text
        return self._list

    def change(self, edit: Callable[[AllowList], AllowList]) -> AllowList:
        with locked_folder(self.path.parent):
            edited = edit(self.load())
            if len(content := edited.to_json().encode()) > MAX_BYTES:
                raise RarepathError(
                    f"{self.path} would grow past {MAX_BYTES >> 20} MB; remove old entries from it"
                )
            replace_file(self.path, content)
        return edited

    def hits(self) -> Mapping[str, int]:
        try:
            return _HITS.validate_json(_read(self._hits) or "{}")
        except ValidationError:
            raise RarepathError(f"{self._hits} holds no hit counts; remove it") from None

    def add_hits(self, hits: Counter[str]) -> None:
        with locked_folder(self.path.parent):
            replace_file(self._hits, _HITS.dump_json(dict(Counter(self.hits()) + hits)))

    def stamp(self) -> tuple[int, ...]:
        """A value that changes whenever the file does."""
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_mtime_ns, status.st_size


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise RarepathError(f"{path} is over {MAX_BYTES >> 20} MB, so it is no allow-list")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise RarepathError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise RarepathError(f"cannot read {path}: {error.strerror}") from None
