"""The objects of a JSON array or of pretty-printed JSON, found without holding the whole text."""

import re

from pipeline.records import limits

START = re.compile(r"\s*(?:\[\s*[{\]]|\{[ \t]*\n)")

# Up to the next brace outside a string. A string that a line end cuts short ends there.
_TO_BRACE = re.compile(r'(?:[^"{}]++|"(?:[^"\\\n]++|\\.?)*+["\n])*+([{}]?)')
_BETWEEN = " \t\n,[]"


class Documents:
    """Cuts text, fed in pieces, into objects. Stray text comes out too, and fails to decode."""

    def __init__(self) -> None:
        self.line = 1  # of the first character that is held
        self._held = ""
        self._scanned = 0
        self._depth = 0
        self._overlong = False

    def feed(self, piece: str) -> list[tuple[int, str | None]]:
        """The line and text of each object that ends in `piece`; None for one that is too long."""
        found: list[tuple[int, str | None]] = []
        text, start, at = self._held + piece, 0, self._scanned
        while (step := _TO_BRACE.match(text, at)) and step[1]:
            at = step.end()
            # A brace at the margin starts a record, even if the one before it never closed.
            if step[1] == "{" and (not self._depth or text[at - 2 : at - 1] == "\n"):
                self._emit(text[start : at - 1], found)
                start, self._depth = at - 1, 1
            elif step[1] == "{":
                self._depth += 1
            elif self._depth:
                self._depth -= 1
                if not self._depth:
                    self._emit(text[start:at], found)
                    start = at
        self._held, self._scanned = text[start:], at - start
        if len(self._held) > limits.LINE_LENGTH:
            self._emit(self._held, found)
            self._held, self._scanned, self._overlong = "", 0, True
        return found

    def close(self) -> list[tuple[int, str | None]]:
        found: list[tuple[int, str | None]] = []
        self._emit(self._held, found)
        return found

    def _emit(self, text: str, found: list[tuple[int, str | None]]) -> None:
        record = text.lstrip(_BETWEEN)
        if record and not self._overlong:
            line = self.line + text.count("\n", 0, len(text) - len(record))
            found.append((line, record if len(record) <= limits.LINE_LENGTH else None))
        self.line += text.count("\n")
        self._overlong = False
