"""The files in a folder, and what a first look at each shows."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from errno import ELOOP, ENOENT
from math import inf
from pathlib import Path
from stat import S_ISDIR, S_ISREG

import polars as pl

from pipeline.arrays import Floats
from pipeline.durations import DAY
from pipeline.errors import RarepathError
from pipeline.records import limits, stream
from pipeline.records.envelopes import TOO_DEEP, UNKNOWN
from pipeline.records.formats import AZURE, Recogniser
from pipeline.records.formats.cicflowmeter import CICFLOWMETER
from pipeline.records.formats.name_logs import NAMELESS
from pipeline.records.formats.suricata import SURICATA
from pipeline.records.headers import Headers
from pipeline.records.order import is_disordered, times_of
from pipeline.records.parsing import parse_file, sampled_lines
from pipeline.records.small_files import parse_together, small_text, spans

HEAD_BYTES = 64 << 10  # A file is read in pieces of this size to tell what it holds.
HEAD_STRETCHES = 20  # At most this many times HEAD_BYTES are read, which holds the longest line.
SAMPLED_LINES = 12  # This many lines of a small file tell what it holds and when it begins.
SURVEYED_AT_ONCE = 500  # files
_FIRST_DAY = DAY  # a time before this may be a spreadsheet's count of days
# These reasons for rejecting a line do not show that its file is a log.
_FOREIGN = (UNKNOWN, "not valid JSON", TOO_DEEP, limits.TOO_LONG)
_ZEEK_FIELDS = re.compile("^#fields.*", re.MULTILINE)
_NAME_LOG = re.compile("(?<![a-z])(?:dns|ssl|tls|http|dhcp)(?![a-z])")  # where no header tells


@dataclass(frozen=True)
class Log:
    """What a sample of a file shows."""

    path: Path
    may_hold_flows: bool = False
    has_names: bool = False  # its sightings are read on their own, beside the flows
    start: float = inf  # about when its first records were written, if they have a time
    disordered: bool = False
    small_size: int = 0  # characters, if it can be parsed together with other small files
    empty: bool = False
    refusal: str | None = None  # what it is, if it is of a known kind that cannot be read

    def timed(self, starts: Floats, ends: Floats) -> "Log":
        """The first record of a log in no order may lie well before those of a sample."""
        disordered = is_disordered(starts, ends)
        start = ends.min() - disordered * (ends.max() - ends.min())
        return replace(self, start=start, disordered=disordered)


def files_in(folder: Path, on_error: Callable[[str], object]) -> dict[Path, int]:
    """The regular files at any depth, with their sizes. Links to one file list it once."""
    files, seen = {}, set()

    def visit(path: Path) -> None:
        try:
            status = path.stat()
            if (identity := (status.st_dev, status.st_ino or path)) in seen:
                return
            seen.add(identity)
            if S_ISREG(status.st_mode):
                files[path] = status.st_size
            elif S_ISDIR(status.st_mode):
                for inner in sorted(path.iterdir(), key=str):
                    visit(inner)
        except OSError as error:
            if error.errno not in (ENOENT, ELOOP):  # a broken link, or a log that was just rotated
                on_error(f"cannot read {path}: {error.strerror}")

    visit(folder)
    return files


def survey(
    paths: Sequence[Path], recognise: Recogniser, is_growing: Callable[[Path], bool]
) -> Iterator[Log]:
    for first in range(0, len(paths), SURVEYED_AT_ONCE):
        some = paths[first : first + SURVEYED_AT_ONCE]
        small = _survey_small(some, recognise, is_growing)
        yield from (small.get(path) or _survey_one(path, recognise) for path in some)


def bundled(logs: Sequence[Log]) -> Iterator[list[Log]]:
    """The logs in their order, with neighbours that are small in lists of about a batch."""
    bundle: list[Log] = []
    size = 0
    for log in logs:
        if bundle and not (log.small_size and 0 < size < stream.PIECE_BYTES):
            yield bundle
            bundle, size = [], 0
        bundle.append(log)
        size += log.small_size
    if bundle:
        yield bundle


def _survey_small(
    paths: Sequence[Path], recognise: Recogniser, is_growing: Callable[[Path], bool]
) -> dict[Path, Log]:
    """The small files that a few of their lines show to be plain logs, all in one parse."""
    logs, samples, sizes = {}, {}, {}
    for number, path in enumerate(paths):
        if text := small_text(path, is_growing(path)):
            sample = sampled_lines(text, SAMPLED_LINES)
            if _is_other_zeek_log(sample, recognise):
                logs[path] = Log(path)
            else:
                samples[number], sizes[number] = sample, len(text)
    if not samples:
        return logs
    out = parse_together(samples, recognise)
    # The times of these are settled by the other rows of their own file.
    flows = [
        f.filter(f["sensor"] != CICFLOWMETER.sensor)[["line", "ts", "duration"]]
        for f in out.frames
        if "ts" in f
    ]
    # Suricata's events of names may stand among flows that the sample missed.
    sightings = [f.filter(f["sensor"] != SURICATA.sensor) for f in out.sightings]
    for frames, are_flows in ((sightings, False), (flows, True)):
        if frames:
            rows = pl.concat(frames).sort("line")
            starts, ends = times_of(rows)
            for number, span in spans(rows):
                path = paths[number]
                if (are_flows or _NAME_LOG.search(path.name)) and starts[span][0] > _FIRST_DAY:
                    log = Log(path, are_flows, not are_flows, small_size=sizes[number])
                    logs[path] = log.timed(starts[span], ends[span])
    return logs


def _is_other_zeek_log(text: str, recognise: Recogniser) -> bool:
    if not text.startswith("#separator") or len(found := _ZEEK_FIELDS.findall(text)) != 1:
        return False
    headers = Headers(recognise)
    headers.read(found[0])
    return isinstance(headers.current, str)


def _survey_one(path: Path, recognise: Recogniser) -> Log:
    """Tell what a file holds from its head, and whether it is in order from a sample of it all."""
    try:
        log, has_times = _survey_head(path, recognise)
    except stream.NoText as refusal:
        return Log(path, refusal=str(refusal))
    except RarepathError:
        return Log(path, may_hold_flows=True)  # reading it will name the fault
    flows, sightings = [], []
    with suppress(RarepathError):
        for out in parse_file(path, recognise, sampled=True) if has_times else ():
            frames = [f[["line", "ts", "duration"]] for f in out.frames if "ts" in f]
            flows += [pl.concat(frames).sort("line")] if frames else []
            sightings += [sighted[["ts"]]] if (sighted := out.sighted()) is not None else []
    if not (flows or sightings):
        return log
    timed = log.timed(*times_of(pl.concat(flows or sightings)))
    has_names = log.has_names or (timed.disordered and bool(sightings))
    return replace(timed, start=min(log.start, timed.start), has_names=has_names)


def _survey_head(path: Path, recognise: Recogniser) -> tuple[Log, bool]:
    """What a file's head shows, and whether the file may have records with times."""
    start, mixed, empty = inf, False, True
    for number, out in enumerate(parse_file(path, recognise, size=HEAD_BYTES), 1):
        if out.frames:
            timed = [times_of(frame)[1].min() for frame in out.frames if "ts" in frame]
            return Log(path, may_hold_flows=True, start=min(timed, default=inf)), bool(timed)
        if AZURE in out.skipped:
            return Log(path, refusal=f"{path} holds {AZURE}"), False
        if start == inf and (sighted := out.sighted()) is not None:
            start = sighted["ts"].to_numpy().min()
        of_names = start < inf or NAMELESS in out.skipped
        if of_names or out.skipped:
            mixed = out.may_be_mixed and not (of_names and _NAME_LOG.search(path.name))
        if not of_names and any(not why.startswith(_FOREIGN) for _, why in out.rejections):
            return Log(path, may_hold_flows=True), True
        has_content = of_names or out.skipped or out.rejections
        empty &= not has_content
        if of_names and start == inf and not mixed:
            continue  # to its first name
        if (has_content and not mixed) or number >= HEAD_STRETCHES:
            # One wrong byte of compressed data can garble every line.
            mixed |= bool(out.rejections) and not of_names and stream.is_damaged(path)
            break
    return Log(path, mixed, start < inf, start, empty=empty), mixed or start < inf
