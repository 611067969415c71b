"""64-bit keys for text. They are stored, so they must not change with a library's version."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.compiled import compiled

Keys = NDArray[np.uint64]
FEW_TEXTS = 400  # below this many, Python takes less time than the fixed cost of two queries


def text_keys(texts: pl.Series) -> Keys:
    """FNV-1a of each text, mixed."""
    return mix(_fnv1a(*text_bytes(texts)))


def text_bytes(texts: pl.Series) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """For a kernel: the texts joined, and the length of each. A null is an empty text."""
    if len(texts) < FEW_TEXTS:
        encoded = [text.encode() if text else b"" for text in texts.to_list()]
        return np.frombuffer(b"".join(encoded), np.uint8), np.fromiter(map(len, encoded), np.int64)
    filled = texts.fill_null("") if texts.has_nulls() else texts  # a query, even with no nulls
    joined = np.frombuffer(filled.str.join().item().encode(), np.uint8)
    return joined, filled.str.len_bytes().to_numpy().astype(np.int64)


def mix(first: Keys, *others: NDArray[np.integer | np.bool_]) -> Keys:
    """One well-spread key from several numbers, by the finaliser of SplitMix64."""
    keys = np.array(first, np.uint64, order="C")
    for other in others:
        _finalise(keys.reshape(-1))
        keys = np.bitwise_xor(keys, other.astype(np.uint64, copy=False), order="C")
    _finalise(keys.reshape(-1))
    return keys


@compiled
def _finalise(keys: Keys) -> None:
    for place, key in enumerate(keys):
        key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        keys[place] = key ^ (key >> np.uint64(31))


@compiled
def _fnv1a(joined: NDArray[np.uint8], lengths: NDArray[np.int64]) -> Keys:
    keys = np.empty(len(lengths), np.uint64)
    start = 0
    for text in range(len(lengths)):
        key = np.uint64(0xCBF29CE484222325)
        for position in range(start, start + lengths[text]):
            key = (key ^ np.uint64(joined[position])) * np.uint64(0x100000001B3)
        keys[text] = key
        start += lengths[text]
    return keys
