"""Writing files without harming what is there."""

import os
import shutil
import tempfile
from collections.abc import Callable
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


def replace_file(path: Path, content: bytes) -> None:
    """Whatever happens, `path` holds either its old content or all of the new, and its mode."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        new = Path(folder, "new")
        with new.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, new)
        new.replace(path)
