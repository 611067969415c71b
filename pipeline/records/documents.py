"""The objects of a JSON array or of pretty-printed JSON, found without holding the whole text."""

import re
from collections.abc import Iterator

from pipeline.records import limits

# Firehose joins the messages of CloudWatch Logs with nothing between them.
START = re.compile(r'\s*(?:\[\s*[{\]]|\{[ \t]*\n|\{"messageType")')

# Up to the next brace outside a string. A string that a line end cuts short ends there.
_TO_BRACE = re.compile(r'(?:[^"{}]++|"(?:[^"\\\n]++|\\.?)*+["\n])*+([{}]?)')
_BETWEEN = " \t\n,[]"

Document = tuple[int, str | None]  # its first line, and its text unless that is too long


class Documents:
    """Cuts text, fed in pieces, into objects. Stray text comes out too, and fails to decode."""

    def __init__(self) -> None:
        self.line = 1  # where the first character that is held stands
        self._held = ""
        self._scanned = 0
        self._depth = 0
        self._overlong = False

    def feed(self, piece: str) -> Iterator[Document]:
        """Yield each object that ends in `piece`."""
        text, start, at = self._held + piece, 0, self._scanned
        while (step := _TO_BRACE.match(text, at)) and step[1]:
            at = step.end()
            # A brace at the margin starts a record, even if the one before it never closed.
            if step[1] == "{" and (not self._depth or text[at - 2 : at - 1] == "\n"):
                yield from self._emit(text[start : at - 1])
                start, self._depth = at - 1, 1
            elif step[1] == "{":
                self._depth += 1
            elif self._depth:
                self._depth -= 1
                if not self._depth:
                    yield from self._emit(text[start:at])
                    start = at
        self._held, self._scanned = text[start:], at - start
        if len(self._held) > limits.LINE_LENGTH:
            yield from self._emit(self._held)
            self._held, self._scanned, self._overlong = "", 0, True

    def close(self) -> Iterator[Document]:
        yield from self._emit(self._held)

    def _emit(self, text: str) -> Iterator[Document]:
        record = text.lstrip(_BETWEEN)
        if record and not self._overlong:
            line = self.line + text.count("\n", 0, len(text) - len(record))
            yield line, record if len(record) <= limits.LINE_LENGTH else None
        self.line += text.count("\n")
        self._overlong = False
