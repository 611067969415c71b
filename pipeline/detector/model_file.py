"""The model file: a checkpoint, written atomically."""

import os
import tempfile
import zipfile
from pathlib import Path

from pipeline.detector.archive import pack, unpack
from pipeline.detector.checkpoint import Checkpoint
from pipeline.detector.model import Model
from pipeline.errors import RarepathError


def check_replaceable(path: Path) -> None:
    """Refuse a path before the work is done, not after; and never write over someone's logs."""
    if not path.parent.is_dir():
        raise RarepathError(f"cannot write the model to {path}: there is no such folder")
    if path.is_dir() or (path.exists() and path.stat().st_size and not zipfile.is_zipfile(path)):
        raise RarepathError(f"{path} exists and is no model; name another file, or remove it")


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Whatever happens, `path` holds either its old content or all of the new."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            with Path(folder, "model").open("wb") as file:
                file.write(pack(checkpoint))
                file.flush()
                os.fsync(file.fileno())
            Path(file.name).replace(path)
    except OSError as error:
        raise RarepathError(f"cannot write the model to {path}: {error.strerror}") from None


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        packed = path.read_bytes()
    except OSError as error:
        raise RarepathError(f"cannot read the model {path}: {error.strerror}") from None
    return unpack(Checkpoint, packed, str(path))


def load_model(path: Path) -> Model:
    return load_checkpoint(path).model
