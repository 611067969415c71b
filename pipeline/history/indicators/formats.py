"""The formats of lists. Each gives candidates: pieces of text that should hold an indicator."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import orjson
import polars as pl

from pipeline.errors import RarepathError
from pipeline.words import parse_time

CANDIDATES = pl.Schema(
    {"line": pl.Int64, "text": pl.String, "expires": pl.Float64, "refusal": pl.String}
)
OTHER_TYPE = "of a type that flow logs do not show"
WITHDRAWN = "withdrawn, or not meant for detection"
HEADER_LINES = 50  # among which a table's header is looked for

_DELIMITERS = "\t,;|"
_DOTTED = re.compile(r"\w[.\]]\w")  # as an address or a domain is, also when defanged
_COMMENT = r"^[\s\"]*(?:#|;|//|!|$)"
# The names of columns, in lower case and with all but letters and digits taken out.
_VALUE_COLUMN = re.compile(
    r"(?:indicator|ioc|observable)s?(?:value)?|value|(?:dst|dest|destination|src|c2|remote)?"
    r"(?:ip(?:v[46])?s?(?:addr|address|addresses)?|domains?(?:name)?|host(?:name)?|urls?)"
    r"|address|fqdn|cidr|network"
)
_TYPE_COLUMN = re.compile(r"(?:indicator|ioc|observable)?type")
# File names look like domains, and MISP's `link` cites a report.
_OTHER_TYPES = re.compile(r"file|hash|md5|sha\d|mail|link|mutex|user|regkey|software|cve", re.I)
_MISP_TYPES = re.compile(r"(?:ip-src|ip-dst|domain|hostname|url)(?:\|.*)?")
# A comparison in a STIX pattern that names an address or a host. A negated one does not match.
_STIX_COMPARISON = re.compile(
    r"(?:(?:ipv[46]-addr|domain-name|url):|(?:dst_ref|src_ref|resolves_to_refs\[[*\d]+\])\.)value"
    r"\s*(?:(?:=|ISSUBSET)\s*('[^']*')|IN\s*\(([^)]*)\))"
)


class _Candidate(NamedTuple):
    line: int | None
    text: str
    expires: float | None = None
    refusal: str | None = None


def candidates(text: str, origin: str, column: str | None = None) -> pl.DataFrame:
    if re.match(r'\s*(?:\{|\[\s*[\[\]{"])', text):
        try:
            found = list(_in_json(orjson.loads(text), top=True))
        except (ValueError, TypeError, RecursionError) as error:
            raise RarepathError(f"cannot read {origin} as MISP's or STIX's JSON: {error}") from None
        return pl.DataFrame(found, CANDIDATES, orient="row")
    lines = pl.DataFrame({"text": text.split("\n")}).with_row_index("line", 1)
    content = lines.filter(~pl.col("text").str.contains(_COMMENT))
    try:
        if header := _header(lines, content, column):
            return pl.DataFrame(list(_in_table(lines["text"], header)), CANDIDATES, orient="row")
    except csv.Error as error:
        raise RarepathError(f"cannot read {origin} as a table: {error}") from None
    if column:
        raise RarepathError(f"{origin} has no column {column!a} in its first {HEADER_LINES} lines")
    if _is_unknown_table(lines["text"].head(HEADER_LINES), content["text"].head(2)):
        raise RarepathError(
            f"cannot tell which column of {origin} holds the indicators; "
            "call it `indicator`, or give --column to `rarepath indicators add`"
        )
    return content.with_columns(expires=None, refusal=None).cast(CANDIDATES)


def _is_unknown_table(top: pl.Series, content: pl.Series) -> bool:
    """Whether a header stands above a row in which several cells may be the indicator."""
    for delimiter in _DELIMITERS if len(content) > 1 else ():
        names, cells = (_cells(line, delimiter) for line in content)
        several = sum(bool(_DOTTED.search(cell)) for cell in cells) > 1
        if several and len(names) == len(cells) and not _DOTTED.search(content[0]):
            return True
    return len(content) > 0 and top.str.starts_with("#fields").any()


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    values: list[int]  # the places of the columns that hold indicators


def _header(lines: pl.DataFrame, content: pl.DataFrame, column: str | None) -> _Header | None:
    """A line that names a column of indicators, above a line with as many cells.

    Zeek and several feeds write their header as a comment.
    """
    wanted = re.compile(re.escape(_plain(column))) if column else _VALUE_COLUMN
    for number, line in lines.head(HEADER_LINES).iter_rows():
        below = content.head(2 * HEADER_LINES).filter(pl.col("line") > number)["text"].head(3)
        for delimiter in _DELIMITERS:
            cells = _cells(re.sub(r"^#(?:fields)?\s*", "", line), delimiter)
            names = list(map(_plain, cells))
            values = [place for place, name in enumerate(names) if wanted.fullmatch(name)]
            fits = any(len(_cells(each, delimiter)) >= len(cells) > 1 for each in below)
            # In a table with no header, a row may begin with a type, such as `domain`.
            is_data = _DOTTED.search(line) and not line.startswith("#fields")
            if values and fits and not is_data:
                # Beside a column called `indicator`, one called `url` holds a reference.
                general = [p for p in values if re.match("indicator|ioc|obs|value", names[p])]
                return _Header(number, delimiter, names, general or values)
    return None


def _in_table(lines: pl.Series, header: _Header) -> Iterator[_Candidate]:
    types = next((name for name in header.names if _TYPE_COLUMN.fullmatch(name)), "")
    body = (f"{line}\n" for line in islice(lines, header.line, None))
    # Zeek's tables have no quoting. In the others, a quote that is never closed is an error.
    quote = None if lines[header.line - 1].startswith("#fields") else '"'
    rows = csv.reader(
        body, delimiter=header.delimiter, quotechar=quote, skipinitialspace=True, strict=True
    )
    for cells in rows:
        if not any(cells) or cells[0].startswith("#"):
            continue
        line, named = header.line + rows.line_num, dict(zip(header.names, cells, strict=False))
        texts = [cells[p] for p in header.values if p < len(cells) and cells[p].strip(" -")]
        refusal = OTHER_TYPE if _OTHER_TYPES.search(named.get(types, "")) else None
        if named.get("toids", "").strip().lower() in ("0", "false"):
            refusal = WITHDRAWN
        yield from (_Candidate(line, text, None, refusal) for text in texts)
        if not texts:
            yield _Candidate(line, header.delimiter.join(cells), None, "empty in that column")


def _in_json(node: Any, top: bool = False) -> Iterator[_Candidate]:
    """MISP nests its attributes in events, objects and responses, and STIX has bundles."""
    if isinstance(node, list):
        for each in node:
            yield from [_Candidate(None, each)] if top and type(each) is str else _in_json(each)
    elif not isinstance(node, dict):
        return
    elif node.get("type") == "indicator" and "pattern" in node:
        yield from _in_stix(node)
    elif "to_ids" in node or node.keys() >= {"category", "value"}:
        active = node.get("to_ids", True) not in (0, "0") and node.get("deleted") not in (1, "1")
        known = _MISP_TYPES.fullmatch(str(node.get("type")))
        refusal = OTHER_TYPE if not known else None if active else WITHDRAWN
        yield _Candidate(None, str(node.get("value")), None, refusal)
    else:
        for name in ("response", "Event", "Object", "Attribute", "objects"):
            yield from _in_json(node.get(name))


def _in_stix(indicator: dict[str, Any]) -> Iterator[_Candidate]:
    pattern, until = indicator["pattern"], indicator.get("valid_until")
    compared = " ".join(map(" ".join, _STIX_COMPARISON.findall(pattern)))
    expires = parse_time(until).timestamp() if until else None
    values = re.findall(r"'([^']*)'", compared)
    for value in values:
        yield _Candidate(None, value, expires, WITHDRAWN if indicator.get("revoked") else None)
    if not values:
        yield _Candidate(None, pattern, None, OTHER_TYPE)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
