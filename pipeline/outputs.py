"""Writing files without harming what is there."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.errors import RarepathError


def check_output(path: Path, kind: str, is_ours: Callable[[Path], bool]) -> None:
    """Refuse a path before the work is done, not after; and never write over someone's logs."""
    if not path.parent.is_dir():
        raise RarepathError(f"cannot write the {kind} to {path}: there is no such folder")
    if path.is_dir() or (path.is_file() and path.stat().st_size and not is_ours(path)):
        raise RarepathError(f"{path} exists and is no {kind}; name another file, or remove it")


def begins_with(start: bytes) -> Callable[[Path], bool]:
    def test(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(start)) == start

    return test


@contextmanager
def writing(what: str | Path) -> Iterator[None]:
    """Name what was being written, which the system's error for a full disk does not."""
    try:
        yield
    except BrokenPipeError:
        raise  # A reader such as `head` has closed the pipe, which is no fault.
    except OSError as error:
        raise RarepathError(f"cannot write {what}: {error.strerror or error}") from None


def replace_file(path: Path, content: bytes) -> None:
    """Whatever happens, `path` holds its old content or all of the new, with the same rights."""
    with writing(path):
        if path.exists() and not path.is_file():  # a device or a pipe
            path.write_bytes(content)
            return
        target = path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
            new = Path(folder, "new")
            with new.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                _copy_rights(target, new)
            new.replace(target)


@contextmanager
def locked_folder(folder: Path, mode: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Lock the folder itself, since its files get replaced and a reader may not write to it."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, mode)
        yield descriptor
    finally:
        os.close(descriptor)


def _copy_rights(old: Path, new: Path) -> None:
    status = old.stat()
    # Only root can set the owner, but any member of the old group can set the group.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.chown(new, owner, group)
    shutil.copystat(old, new)  # the mode and any access control list, but also the times
    os.utime(new)


class LineFile:
    """A file that holds whole lines only, also when the disk fills up."""

    def __init__(self, path: Path, *, append: bool = False) -> None:
        self._path = path
        with writing(path):
            unfinished = append and path.is_file() and _last_byte(path) not in b"\n"
            self._file = path.open("ab" if append else "wb", buffering=0)
        if unfinished:
            self.write("\n")

    def write(self, lines: str) -> None:
        content, written = lines.encode(), 0
        with writing(self._path):
            try:
                while written < len(content):
                    written += self._file.write(memoryview(content)[written:])
            finally:
                half_line = written - content.rfind(b"\n", 0, written) - 1
                if half_line and self._file.seekable():
                    self._file.truncate(self._file.seek(-half_line, os.SEEK_CUR))

    def close(self) -> None:
        with writing(self._path):
            self._file.close()


def _last_byte(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        return file.read(1)
