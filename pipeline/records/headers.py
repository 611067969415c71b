"""The layout of rows: from a header or, without one, from how a row looks."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pipeline.records import limits
from pipeline.records.formats import OTHER_ZEEK_LOGS, Match, match, recognise
from pipeline.records.formats.aws_vpc import AWS_VPC
from pipeline.records.formats.format import Format, plain
from pipeline.records.formats.kdd import KDD_ROWS
from pipeline.records.formats.zeek import ZEEK
from pipeline.records.rows import RowLayout
from pipeline.records.schema import KDD_FEATURES

SEPARATORS = ",\t;| "

_ZEEK_FIELDS = re.compile(r'"?#fields"?(.)(.*)')
_ZEEK_REMARK = re.compile(
    "#(?:separator|set_separator|empty_field|unset_field|path|open|types|close)"
)
_ONLY_NAMES = re.compile(r'[-\w.@",;|\s]*', re.ASCII)
_ARFF_ATTRIBUTE = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|\S+)""", re.IGNORECASE)
_REMARKS = ("#", "%", "@relation", "@RELATION", "sep=", "Summary", "No matching flows")


class Headers:
    """Follows the headers of one file. `current` is a layout, what rows are skipped as, or None."""

    def __init__(self, forced: str | None) -> None:
        self.current: RowLayout | str | None = None
        self._forced = forced
        self._attributes: list[str] = []

    def read(self, line: str) -> bool:
        """Take in a line. Return whether it was a header, a comment or blank, and so no record."""
        line = line.strip(" ")
        if not line or _ZEEK_REMARK.match(line):
            return True
        if zeek := _ZEEK_FIELDS.match(line):
            separator, names = zeek.groups()
            spaced = separator == "\t" and "   " in names
            found = self._layout(names.replace("   ", separator).split(separator), separator)
            if isinstance(found, RowLayout):
                found = replace(found, quoted=separator != "\t", spaced=spaced)
            self.current = found or OTHER_ZEEK_LOGS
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
        # One familiar word does not make a header of a title or of a broken row.
        if isinstance(found, RowLayout):
            return found if len(found.columns) >= 3 else None
        return found if len(names) >= 3 and _ONLY_NAMES.fullmatch(line) else None

    def _layout(self, names: Sequence[str], separator: str) -> RowLayout | str | None:
        if len(names) > limits.COLUMNS or separator not in SEPARATORS:
            return None
        names = list(map(plain, names))
        while names and not names[-1]:
            names.pop()
        found = recognise(set(names) - {""}, self._forced)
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
# Words in the second and fourth cells tell a KDD row early, also when it is cut short.
_KDD_START = r'^[^,;\t]*(?:{0}"?[a-z]+"?{0}[^{0}]*{0}"?[A-Z]|(?:{0}[^{0}]*){{35}})'
_ZEEK_START = r"^[0-9.]+\tC\w+\t(?:[^\t]*\t){9}(?:S[0-3FH]|SHR|REJ|RST[A-Z0]+|OTH)\t[-TF]\t[-TF]\t"

# Rows that need no header, by how they start.
HEADERLESS = {
    **{
        _KDD_START.format(separator): _standard(
            KDD_ROWS, _KDD_COLUMNS, separator, len(KDD_FEATURES)
        )
        for separator in ",;\t"
    },
    _ZEEK_START: replace(
        _standard(ZEEK, _ZEEK_COLUMNS, "\t", len(_ZEEK_COLUMNS) - 1), quoted=False
    ),
    r"^2 \w+ eni-": _standard(AWS_VPC, _AWS_COLUMNS, " "),
}
