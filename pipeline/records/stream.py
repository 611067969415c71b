"""The text of a file or a pipe, in pieces of bounded size."""

import bz2
import codecs
import gzip
import io
import lzma
import select
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pipeline.errors import RarepathError
from pipeline.records import limits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PIECE_BYTES = 4 << 20
PATIENCE = 0.1  # seconds for which data from a pipe waits for more
PARQUET = b"PAR1"

# These hand over what they have, so a file that is cut short, or a quiet pipe, loses no line.
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_NOT_TEXT = {
    (b"\xff\xfe", b"\xfe\xff"): "UTF-16 text; save it as UTF-8",
    (b"PK\x03\x04",): "a zip archive or a workbook; unpack it, or save it as CSV",
    (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\n\r\r\n"): "a packet capture; run Zeek on it",
    (b"\x0c\xa5",): "an nfcapd file; export it with `nfdump -r FILE -o csv`",
    (PARQUET,): "Parquet, which must be a file of its own: not piped, and not compressed again",
}


class NoText(RarepathError):
    """The file is of a kind that holds no records as text."""


def read_text(
    file: io.FileIO, origin: str, on_bytes: Callable[[int], object] | None, size: int | None = None
) -> Iterator[str]:
    """Yield the text with `\\n` for every line end, in pieces of about `size` bytes.

    Raises EOFError if compressed data is cut short.
    """
    utf8 = codecs.getincrementaldecoder("utf-8-sig")("replace")
    decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
    blank = 0
    for number, piece in enumerate(_pieces(file, origin, on_bytes, size or PIECE_BYTES)):
        for starts, what in _NOT_TEXT.items():
            if not number and piece.startswith(starts):
                raise NoText(f"{origin} is {what}")
        blank = max(blank + (len(piece) if _is_nearly_blank(piece) else -len(piece)), 0)
        if blank > limits.BLANK_LENGTH:
            raise NoText(f"{origin} has more than {limits.BLANK_LENGTH >> 20} MiB of blank lines")
        yield decoder.decode(piece)
    yield decoder.decode(b"", final=True)


def is_damaged(path: Path) -> bool:
    """Whether a file is compressed, and breaks off or fails its checksum."""
    with io.FileIO(path) as file:
        if not file.read(max(map(len, _DECOMPRESSORS))).startswith(tuple(_DECOMPRESSORS)):
            return False
        file.seek(0)
        try:
            for _ in _pieces(file, str(path), None, PIECE_BYTES):
                pass
        except (RarepathError, EOFError):
            return True
    return False


def _is_nearly_blank(piece: bytes) -> bool:
    """Whether 99% of a sample is white space, which no padded table comes near."""
    sample = piece[::61]
    return 100 * len(sample.translate(None, b" \t\r\n")) <= len(sample)


class _Arrivals(io.RawIOBase):
    """Counts bytes, and never waits for more than has arrived."""

    def __init__(self, file: io.FileIO, on_bytes: Callable[[int], object] | None) -> None:
        self._file, self._on_bytes = file, on_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer) or 0
        if self._on_bytes:
            self._on_bytes(size)
        return size


class _Eager(io.BufferedReader):
    """Gives a decompressor what there is, so that a quiet pipe holds no record back."""

    def read(self, size: int | None = -1) -> bytes:
        return self.read1(-1 if size is None else size)


def _pieces(
    file: io.FileIO, origin: str, on_bytes: Callable[[int], object] | None, most: int
) -> Iterator[bytes]:
    is_pipe = not file.seekable()
    stream = _Eager(_Arrivals(file, on_bytes))
    parts: list[bytes] = []
    size, deadline = 0, 0.0
    try:
        head = stream.peek()
        stream = next(
            (by(stream) for start, by in _DECOMPRESSORS.items() if head.startswith(start)), stream
        )
        while part := stream.read1(most - size):
            if not parts:
                deadline = time.monotonic() + PATIENCE
            parts.append(part)
            size += len(part)
            if size >= most or (is_pipe and not _arrives(file, deadline)):
                yield b"".join(parts)
                parts, size = [], 0
    except EOFError:
        yield b"".join(parts)
        raise
    except Exception as error:  # each decompressor has errors of its own
        if parts:
            yield b"".join(parts)
        if isinstance(error, OSError) and error.errno:
            raise RarepathError(f"cannot read {origin}: {error.strerror}") from None
        raise RarepathError(f"{origin}: the compressed data is damaged ({error})") from None
    yield b"".join(parts)


def _arrives(pipe: io.FileIO, deadline: float) -> bool:
    wait = deadline - time.monotonic()
    return wait > 0 and bool(select.select([pipe], [], [], wait)[0])
