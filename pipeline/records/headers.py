"""The layout of rows: from a header or, without one, from how a row looks."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from pipeline.records import limits
from pipeline.records.convert import ParseResult
from pipeline.records.formats import OTHER_ZEEK_LOGS, Match, Recogniser, match
from pipeline.records.formats.aws_vpc import AWS_VPC
from pipeline.records.formats.format import Format, plain
from pipeline.records.formats.kdd import KDD_ROWS
from pipeline.records.formats.zeek import ZEEK
from pipeline.records.rows import RowLayout, read_rows
from pipeline.records.schema import KDD_FEATURES

SEPARATORS = ",\t;| "
NEXT_FILE = "#\x1c"  # a line between files that are parsed together, which ends any header
# The plain names under which shippers and exports keep a record's text, the most faithful first.
TEXT_KEYS = ("eventoriginal", "original", "raw", "message", "log", "msg")
EXPORT = Format("export", "export", marks="", names={"text": "message"})

_ZEEK_FIELDS = re.compile(r'"?#fields"?(.)(.*)')
_ZEEK_REMARK = re.compile(
    "#(?:separator|set_separator|empty_field|unset_field|path|open|types|close)"
)
_ONLY_NAMES = re.compile(r'[-\w.@",;|\s]*', re.ASCII)
_ARFF_ATTRIBUTE = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|\S+)""", re.IGNORECASE)
_REMARKS = (
    "#", "%", "@relation", "@RELATION", "sep=", "Summary", "No matching flows",
    "--START (", "--END",  # as pmacct marks each purge
)  # fmt: skip


class Headers:
    """Follows the headers of one file. `current` is a layout, what rows are skipped as, or None."""

    def __init__(self, recognise: Recogniser) -> None:
        self.current: RowLayout | str | None = None
        self._recognise = recognise
        self._log = ""
        self._attributes: list[str] = []

    def read(self, line: str) -> bool:
        """Take in a line. Return whether it was a header, a comment or blank, and so no record."""
        line = line.strip(" ")
        if line == NEXT_FILE:
            self.current, self._log, self._attributes = None, "", []
            return True
        if line.startswith("#path"):
            self._log = line
        if not line or _ZEEK_REMARK.match(line):
            return True
        if zeek := _ZEEK_FIELDS.match(line):
            separator, names = zeek.groups()
            spaced = separator == "\t" and "   " in names
            found = self._layout(names.replace("   ", separator).split(separator), separator)
            if isinstance(found, RowLayout):
                found = replace(found, quoted=separator != "\t" or line[0] == '"', spaced=spaced)
            self.current, self._log = found or OTHER_ZEEK_LOGS, ""
        elif attribute := _ARFF_ATTRIBUTE.match(line):
            self._attributes = [*self._attributes[: limits.COLUMNS], attribute[1]]
        elif line.lower().startswith("@data"):
            self.current = self._layout(self._attributes, ",")
            self._attributes = []
        elif found := self._header(line):
            self.current = found
        else:
            remark = line.strip(SEPARATORS + '"')
            return not remark or (remark.startswith(_REMARKS) and not self._fills_a_row(remark))
        return True

    def _fills_a_row(self, line: str) -> bool:
        """Whether a line is a row, although its first value starts like a comment."""
        layout = self.current
        return isinstance(layout, RowLayout) and line.count(layout.separator) > layout.fewest // 2

    def _header(self, line: str) -> RowLayout | str | None:
        separator = max(SEPARATORS[:-1], key=line.count)
        if separator not in line:
            separator = " "
        names = line.split(separator, limits.COLUMNS)
        found = self._layout(names, separator)
        whole = (
            isinstance(found, RowLayout)
            and set(found.format.required) <= dict(found.columns).keys()
        )
        if not whole and (export := self._export(names, separator)):
            return export
        # One familiar word does not make a header of a title or of a broken row.
        if isinstance(found, RowLayout):
            return found if len(found.columns) >= 3 else None
        return found if len(names) >= 3 and _ONLY_NAMES.fullmatch(line) else None

    def _export(self, names: list[str], separator: str) -> RowLayout | None:
        """The layout of a table that has whole records as text in one column."""
        if isinstance(self.current, RowLayout) and self.current.format is not EXPORT:
            return None
        if len(names) > limits.COLUMNS:
            return None
        if separator == " " and len(names) > 1:
            return None  # a title
        names = list(map(plain, names))
        index = next((names.index(key) for key in TEXT_KEYS if key in names), None)
        if index is None:
            return None
        return RowLayout(
            EXPORT, (("text", index),), separator.replace(" ", ","), len(names), len(names)
        )

    def _layout(self, names: Sequence[str], separator: str) -> RowLayout | str | None:
        if len(names) > limits.COLUMNS or separator not in SEPARATORS:
            return None
        names = list(map(plain, names))
        while names and not names[-1]:
            names.pop()
        found = self._recognise(set(names) - {""}, log=self._log)
        return _place(found, names, separator) if isinstance(found, Match) else found


def _place(found: Match, names: list[str], separator: str, fewest: int = 0) -> RowLayout:
    columns = {field: names.index(source) for field, source in found.sources.items()}
    # KDD has no header of its own, so people call its label anything.
    last = len(KDD_FEATURES) - 1
    following = names[last + 1 :] if columns.get(KDD_FEATURES[last]) == last else []
    if following and following[0] not in ("difficulty", "difficultylevel", "level"):
        columns.setdefault("label", last + 1)
    return RowLayout(
        found.format, tuple(columns.items()), separator, fewest or len(names), len(names)
    )


def _standard(format: Format, names: Sequence[str], separator: str, fewest: int = 0) -> RowLayout:
    names = list(map(plain, names))
    return _place(match(format, set(names)), names, separator, fewest)


_KDD_COLUMNS = (*KDD_FEATURES, "label", "difficulty")
_ZEEK_COLUMNS = (
    "ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service",
    "duration", "orig_bytes", "resp_bytes", "conn_state", "local_orig", "local_resp",
    "missed_bytes", "history", "orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes",
    "tunnel_parents", "ip_proto",
)  # fmt: skip
_AWS_COLUMNS = (
    "version", "account-id", "interface-id", "srcaddr", "dstaddr", "srcport", "dstport",
    "protocol", "packets", "bytes", "start", "end", "action", "log-status",
)  # fmt: skip
# A KDD row starts with a number, a protocol, a service and a flag, which tell it even if it is
# cut short. With other words there, it is told by its 37 further numbers.
_KDD_START = (
    r'[^,;\t ]{{0,32}} *{0}[ "]*(?i:tcp|udp|icmp)[ "]*{0}'
    r'[^{0}]{{0,256}}{0}[ "]*[A-Z][A-Z0-9]+[ "]*(?:{0}|$)'
    r'|[-+0-9.eE"]{{1,32}}(?:{0}(?:"(?:[^"]|"")*"|[^{0}]{{0,256}})){{3}}'
    r'(?:{0}[-+0-9.eE"]+){{37}}(?:{0}[^{0}]*){{0,2}}$'
)
_ZEEK_ENDS = r"[0-9.]+\tC\w+\t(?:[^\t]*\t){4}"
_ZEEK_START = (
    _ZEEK_ENDS + r"(?:tcp|udp|icmp|unknown_transport)\t[-a-z(][^\t]*\t[-0-9.]+(?:\t[-0-9]|$)"
)
# Zeek's time, then one of its IDs and seven more cells, or a cell that only Zeek would write.
_OTHER_ZEEK_START = (
    r"[0-9]{1,10}\.[0-9]{6}\t"
    r"(?:[CF][\w,]+(?:\t[^\t]+){7}|(?:[^\t]*\t){0,40}(?:[-TF]|\(empty\)|zeek)(?:\t|$))"
)

# Rows that need no header, by how they start: their layout, or what they are skipped as.
HEADERLESS: dict[str, RowLayout | str] = {
    **{
        _KDD_START.format(separator): _standard(
            KDD_ROWS, _KDD_COLUMNS, separator, len(KDD_FEATURES)
        )
        for separator in ",;\t"
    },
    _ZEEK_START: replace(
        _standard(ZEEK, _ZEEK_COLUMNS, "\t", len(_ZEEK_COLUMNS) - 1), quoted=False
    ),
    _OTHER_ZEEK_START: OTHER_ZEEK_LOGS,
    r"2 \w+ eni-": _standard(AWS_VPC, _AWS_COLUMNS, " "),
}


def read_headerless(rows: pl.DataFrame, forced: str | None, out: ParseResult) -> pl.DataFrame:
    """Read the rows that need no header, and return the others."""
    for start, layout in HEADERLESS.items():
        fits = rows["text"].str.contains(f"^(?:{start})")
        if not fits.any():
            continue
        if isinstance(layout, str):
            out.skipped[layout] += int(fits.sum())
        elif forced in (None, layout.format.name):
            read_rows(layout, rows.filter(fits), out)
        else:
            out.skipped[f"{layout.format.sensor} records"] += int(fits.sum())
        if fits.all():
            return rows.clear()
        rows = rows.filter(~fits)
    return rows
