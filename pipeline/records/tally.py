"""The counts of a run's records."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from pipeline.records.overlap import OverlapCheck

_KINDS_NAMED = 20  # native records may name any number of sensors


@dataclass
class Tally:
    """What became of the records of a run. Headers, comments and blank lines are no records."""

    on_rejection: Callable[[str, int, str], object] | None = None  # origin, line, reason
    read: int = 0  # accepted
    names: int = 0  # records of name logs that were used
    rejected: int = 0
    skipped_kinds: Counter[str] = field(default_factory=Counter)
    first_rejection: str | None = None
    skipped_files: int = 0  # in folders
    # With this, a file that cannot be read to its end is reported here, and is no error.
    on_failure: Callable[[str], object] | None = None
    failures: list[str] = field(default_factory=list)
    overlap: OverlapCheck = field(default_factory=OverlapCheck, compare=False)

    @property
    def skipped(self) -> int:
        return self.skipped_kinds.total()

    def reject(self, origin: str, line: int, reason: str) -> None:
        self.rejected += 1
        self.first_rejection = self.first_rejection or f"{origin}, line {line}: {reason}"
        if self.on_rejection:
            self.on_rejection(origin, line, reason)

    def fail(self, reason: str) -> None:
        self.failures.append(reason)
        if self.on_failure:
            self.on_failure(reason)

    def skip(self, kinds: Counter[str]) -> None:
        for kind, count in kinds.items():
            listed = kind in self.skipped_kinds or len(self.skipped_kinds) < _KINDS_NAMED
            self.skipped_kinds[kind if listed else "others"] += count

    def describe_skipped(self) -> str:
        return ", ".join(f"{count:,} {kind}" for kind, count in self.skipped_kinds.most_common())

    def __str__(self) -> str:
        kinds = f" ({self.describe_skipped()})" if self.skipped else ""
        counts = f"{self.read:,} read, {self.skipped:,} skipped{kinds}, {self.rejected:,} rejected"
        counts += f"; {self.names:,} more gave names" if self.names else ""
        return counts + (
            f"; {self.skipped_files:,} other files skipped" if self.skipped_files else ""
        )
