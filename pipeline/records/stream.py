"""The text of a file or a pipe, in pieces of bounded size."""

import codecs
import io
import select
import time
import zlib
from collections.abc import Callable, Iterator
from itertools import chain

from pipeline.errors import RarepathError

PIECE_BYTES = 4 << 20
PATIENCE = 0.1  # seconds for which data from a pipe waits for more

_GZIP = b"\x1f\x8b"
_NOT_TEXT = {
    (b"\xff\xfe", b"\xfe\xff"): "UTF-16 text; save it as UTF-8",
    (b"PK\x03\x04",): "a zip archive or a workbook; unpack it, or save it as CSV",
    (b"BZh9", b"\xfd7zX", b"\x28\xb5\x2f\xfd"): "compressed, but not by gzip; unpack it first",
    (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\n\r\r\n"): "a packet capture; run Zeek on it",
    (b"\x0c\xa5",): "an nfcapd file; export it with `nfdump -r FILE -o csv`",
    (b"PAR1",): "a Parquet file; export it as CSV",
}


def read_text(
    file: io.RawIOBase, origin: str, on_bytes: Callable[[int], object] | None
) -> Iterator[str]:
    """Yield the text with `\\n` for every line end. Raises EOFError if gzip data is cut short."""
    head, pieces = _peek(_arrivals(file, on_bytes))
    if head.startswith(_GZIP):
        head, pieces = _peek(_inflate(pieces, origin))
    for starts, what in _NOT_TEXT.items():
        if head.startswith(starts):
            raise RarepathError(f"{origin} is {what}")
    utf8 = codecs.getincrementaldecoder("utf-8-sig")("replace")
    decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
    yield from map(decoder.decode, pieces)
    yield decoder.decode(b"", final=True)


def _peek(pieces: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    while len(head) < 4 and (piece := next(pieces, None)) is not None:
        head += piece
    return head[:4], chain([head], pieces)


def _arrivals(file: io.RawIOBase, on_bytes: Callable[[int], object] | None) -> Iterator[bytes]:
    while first := file.read(PIECE_BYTES):
        parts, size = [first], len(first)
        deadline = time.monotonic() + PATIENCE
        while (
            size < PIECE_BYTES
            and (wait := deadline - time.monotonic()) > 0
            and select.select([file], [], [], wait)[0]
            and (more := file.read(PIECE_BYTES - size))
        ):
            parts.append(more)
            size += len(more)
        if on_bytes:
            on_bytes(size)
        yield b"".join(parts)


def _inflate(pieces: Iterator[bytes], origin: str) -> Iterator[bytes]:
    """Unlike `gzip.open`, this hands over what has arrived without waiting for more."""
    inflater = zlib.decompressobj(wbits=31)
    for piece in pieces:
        while True:
            if inflater.eof:
                if not (piece := piece.lstrip(b"\0")):
                    break
                inflater = zlib.decompressobj(wbits=31)
            try:
                data = inflater.decompress(piece, PIECE_BYTES)
            except zlib.error as error:
                raise RarepathError(f"{origin}: the gzip data is damaged ({error})") from None
            piece = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if not data and not piece:
                break
            yield data
    if not inflater.eof:
        raise EOFError
