"""The model file: a checkpoint, written atomically."""

import zipfile
from pathlib import Path

from pipeline.detector.model.archive import pack, unpack
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.model.version import Model
from pipeline.errors import RarepathError
from pipeline.outputs import check_output, replace_file


def check_replaceable(path: Path) -> None:
    def is_model(path: Path) -> bool:
        return zipfile.is_zipfile(path) and zipfile.Path(path, "index.npy").exists()

    check_output(path, "model", is_model)


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    try:
        replace_file(path, pack(checkpoint))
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
