"""Which JSON records are alike: they have the same keys, and values of the same types.

A record's outline is its text with the strings emptied and each run of digits made 0. The outline
of `{"ts":17.25,"id":"C1"}` is `{"ts":0.0,"id":""}`. Nothing is decoded or validated here.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Integers
from pipeline.compiled import compiled
from pipeline.records.joined import as_bytes

_QUOTE, _BACKSLASH, _ZERO, _NINE, _NEWLINE, _RETURN, _SPACE, _COLON, _BRACE = b'"\\09\n\r :{'
_AT_ONCE = 4096  # texts; a buffer for many more would have to be mapped afresh each time
_BYTES = np.arange(256)
# JSON libraries differ on broken UTF-8, escapes with `u` and huge exponents. These get no outline.
_EXPONENT_DIGITS = 3  # at most
_EXPONENT, _SIGN = np.isin(_BYTES, list(b"eE")), np.isin(_BYTES, list(b"+-"))
_ORDINARY = (_BYTES >= _SPACE) & (_BYTES < 128) & (_BYTES != _QUOTE) & (_BYTES != _BACKSLASH)
_ESCAPED = np.isin(_BYTES, list(b'"\\/bfnrt'))


def outlines_of(texts: pl.Series) -> pl.Series:
    """Each text's outline. It is empty unless the text is one line of ASCII that opens with `{`."""
    starts = range(0, len(texts), _AT_ONCE)
    return pl.concat([_outlines_of(texts.slice(start, _AT_ONCE)) for start in starts])


def _outlines_of(texts: pl.Series) -> pl.Series:
    text = np.frombuffer(as_bytes(texts), np.uint8)
    outlines = np.empty_like(text)
    size = _write_outlines(text, texts.str.len_bytes().to_numpy().astype(np.int64), outlines)
    return pl.read_lines(outlines[:size].tobytes(), name="outline").to_series()


@compiled
def _write_outlines(text: NDArray[np.uint8], lengths: Integers, outlines: NDArray[np.uint8]) -> int:
    """Write a line for each line of `text`, and return the number of bytes written."""
    # With unsigned indices, numba need not allow for those that count from the end.
    one, start, size = np.uint64(1), np.uint64(0), np.uint64(0)
    for length in lengths:
        at, to, end = start, size, start + np.uint64(length)
        start = end + one
        while end > at and (text[end - one] == _NEWLINE or text[end - one] == _RETURN):
            end -= one
        # The line end at `end` stops each of the loops below.
        while text[at] == _BRACE or to > size:
            byte = text[at]
            if byte == _QUOTE:
                opening = to
                while True:
                    outlines[to] = byte
                    at, to = at + one, to + one
                    byte = text[at]
                    if _ORDINARY[byte]:
                        continue
                    if byte != _BACKSLASH or not _ESCAPED[text[at + one]]:
                        break
                    outlines[to] = byte
                    at, to = at + one, to + one
                    byte = text[at]
                if byte != _QUOTE:
                    break
                if text[at + one] != _COLON and text[at + one] != _SPACE:  # so it is no key
                    to = opening + one
            elif _ZERO <= byte <= _NINE:
                byte, first = _ZERO, at
                while _ZERO <= text[at + one] <= _NINE:
                    at += one
                if at - first >= _EXPONENT_DIGITS:
                    is_signed = _SIGN[text[first - one]]
                    if _EXPONENT[text[first - one - np.uint64(is_signed)]]:
                        break
            elif not _ORDINARY[byte]:
                break
            outlines[to] = byte
            at, to = at + one, to + one
        size = to if at == end else size
        outlines[size] = _NEWLINE
        size += one
    return int(size)
