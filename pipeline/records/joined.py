"""A column of texts as the bytes that Polars's readers take."""

import polars as pl


def as_bytes(texts: pl.Series) -> bytes:
    """The texts, none of which is null, each with a line end."""
    ended = texts.clone().append(pl.Series([""]))
    joined: bytes = ended.str.join("\n").cast(pl.Binary).item()
    return joined
