"""Reading a list of indicators as people paste it, and saying what was left out."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from pipeline.errors import RarepathError
from pipeline.history.indicators.formats import candidates
from pipeline.history.indicators.too_broad import too_broad
from pipeline.history.spelling import refanged, spelled
from pipeline.identity.domains import queried_domain
from pipeline.records.parsing import open_input, origin_of
from pipeline.records.stream import read_text
from pipeline.words import counted

MAX_CHARACTERS = 500_000_000
SHOWN = 10  # lines, for each reason to leave one out
SHOWN_CHARACTERS = 100
NO_INDICATOR = "no address, network, domain or URL"
IN_REMARK = "part of a remark; put it on a line of its own to use it"

_TRAILING_COMMENT = r"\s(?:#|//).*"
# A bullet, a number, a label such as `C2:`, or the address to which a hosts file sends a name.
_LEAD_IN = (
    r"^\s*(?:[-*•]\s+|\d+[.)]\s+)?(?:[a-z][a-z0-9 ]{0,24}:\s+)?"
    r"(?:(?:0\.0\.0\.0|127\.0\.0\.1)\s+\b)?"
)


@dataclass(frozen=True)
class ReadList:
    origin: str
    entries: pl.DataFrame  # value and expires
    left_out: pl.DataFrame  # line, text and refusal, which gives the reason

    def describe(self) -> list[str]:
        lines = [f"{self.origin}: {counted(len(self.entries), 'indicator')}"]
        for (reason,), rows in self.left_out.group_by("refusal", maintain_order=True):
            lines.append(f"left out {len(rows):,} as {reason}:")
            for line, text, _ in rows.head(SHOWN).iter_rows():
                lines.append(f"  {f'line {line:,}: ' if line else ''}{text[:SHOWN_CHARACTERS]}")
            if len(rows) > SHOWN:
                lines.append(f"  ... and {len(rows) - SHOWN:,} more")
        return lines


def read_list(
    path: Path, *, column: str | None = None, force: bool = False, home_net: Sequence[str] = ()
) -> ReadList:
    """`force` keeps the entries that would match harmless traffic too."""
    origin = origin_of(path)
    given = candidates(_text(path, origin), origin, column).with_row_index("row")
    expired = pl.when(pl.col("expires") <= time.time()).then(pl.lit("expired"))
    given = given.with_columns(pl.coalesce("refusal", expired))
    usable = given.filter(pl.col("refusal").is_null())
    words = _words(usable)
    taken = words.filter("taken")
    left_out = [
        given.drop_nulls("refusal"),
        usable.join(words, "row", how="anti").with_columns(refusal=pl.lit(NO_INDICATOR)),
        words.filter(taken=False).with_columns(text="value", refusal=pl.lit(IN_REMARK)),
    ]
    if not force:
        broad = too_broad(taken["value"], home_net)
        left_out.append(taken.join(broad, "value").with_columns(text="value"))
        taken = taken.join(broad, "value", how="anti")
    # Of an entry that is given twice, the longer life counts, and null is the longest.
    entries = taken.sort("expires", descending=True).unique("value", keep="first")
    refused = pl.concat(part.sort("row").select("line", "text", "refusal") for part in left_out)
    return ReadList(origin, entries.select("value", "expires"), refused)


def _text(path: Path, origin: str) -> str:
    pieces, size = [], 0
    with open_input(path) as file:
        try:
            for piece in read_text(file, origin, None):
                pieces.append(piece)
                if (size := size + len(piece)) > MAX_CHARACTERS:
                    raise RarepathError(f"{origin} is over {MAX_CHARACTERS // 10**6} MB; split it")
        except EOFError:
            raise RarepathError(f"{origin}: the compressed data ends early") from None
    return "".join(pieces)


def _words(given: pl.DataFrame) -> pl.DataFrame:
    """The indicators in each text. Those with which a cell begins are `taken`.

    What follows another word is a remark, such as "seen by cert.example". So is a URL that
    follows an address or a domain, since that is how lists cite their source.
    """
    text = refanged(pl.col("text")).str.replace(_TRAILING_COMMENT, "").str.replace(_LEAD_IN, "")
    cells = given.select("row", "line", "expires", word=text.str.extract_all(r"[^,;|\t]+"))
    words = (
        cells.explode("word")
        .with_row_index("cell")
        .with_columns(pl.col("word").str.extract_all(r"\S+"))
        .explode("word")
        .drop_nulls("word")
    )
    words = words.with_columns(value=_public(spelled(words["word"])))
    url = pl.col("word").str.contains("://", literal=True)
    in_remark = _follows(pl.col("value").is_null(), "cell")
    cited = url & _follows(pl.col("value").is_not_null() & ~url, "row")
    return words.with_columns(taken=~in_remark & ~cited).drop_nulls("value")


def _follows(marked: pl.Expr, group: str) -> pl.Expr:
    """Whether a marked row comes earlier in the same group. Groups are consecutive rows."""
    return pl.when(marked).then(group).forward_fill().eq_missing(pl.col(group))


def _public(values: pl.Series) -> pl.Series:
    """A name under no public suffix, such as `dropper.exe`, is no domain."""
    endings = values.str.extract(r"\.([a-z][a-z0-9-]*)$")
    unknown = [each for each in endings.drop_nulls().unique() if not queried_domain(f"a.b.{each}")]
    return pl.select(pl.when(~endings.is_in(unknown).fill_null(False)).then(values)).to_series()
