"""The model file: a checkpoint, written atomically."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.detector.model.archive import pack, unpack
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.model.version import Model
from pipeline.durations import HOUR
from pipeline.errors import RarepathError
from pipeline.outputs import check_output, replace_file, writing
from pipeline.words import span

LOCK_WAIT = HOUR  # seconds: long enough for a slow daily run, but runs must not pile up for ever


def check_replaceable(path: Path) -> None:
    def is_model(path: Path) -> bool:
        return zipfile.is_zipfile(path) and zipfile.Path(path, "index.npy").exists()

    check_output(path, "model", is_model)


@contextmanager
def locked(path: Path, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Let no other run save to `path`. Hold this from loading the model to saving it."""
    # Anyone may take the lock, or a run as root would shut out the model's owner.
    lock = FileLock(_lock_file(path), mode=0o666, is_singleton=True)
    with writing(path):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            try:
                lock.acquire(timeout=LOCK_WAIT)
            except Timeout:
                raise RarepathError(
                    f"another run has been using {path} for {span(LOCK_WAIT)} and will save to it; "
                    "let it end, or save to another file"
                ) from None
    try:
        yield
    finally:
        lock.release()


def _lock_file(path: Path) -> Path:
    path = path.resolve()
    return path.with_name(f".{path.name}.lock")


def save_checkpoint(checkpoint: Checkpoint, path: str | Path) -> None:
    path = Path(path)
    # Without a lock file no run is using the model, and there is no reason to leave one behind.
    with locked(path) if _lock_file(path).exists() else nullcontext():
        replace_file(path, pack(checkpoint))


def load_checkpoint(path: str | Path) -> Checkpoint:
    try:
        packed = Path(path).read_bytes()
    except OSError as error:
        raise RarepathError(f"cannot read the model {path}: {error.strerror}") from None
    return unpack(Checkpoint, packed, str(path))


def load_model(path: str | Path) -> Model:
    return load_checkpoint(path).model
