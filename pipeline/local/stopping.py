"""Ending a run early, at a point where all of it can be saved."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import current_thread, main_thread

import polars as pl

from pipeline.local.allowing import say

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stop:
    """A signal or an error ends the input between two batches, never in the middle of one."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.failures: list[BaseException] = []
        self._reading = False

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        with ExitStack() as stack:
            for number in SIGNALS:
                if signal.getsignal(number) != signal.SIG_IGN:  # as `nohup` sets it
                    stack.callback(signal.signal, number, signal.signal(number, self._note))
            yield

    @contextmanager
    def on_failure(self) -> Iterator[None]:
        """Note an error and go on. Use it only where a failure leaves the detector as it was."""
        try:
            yield
        except (Exception, SystemExit) as error:  # Rich exits when its pipe is closed
            self.failures.append(error)

    def raise_failure(self) -> None:
        if self.failures:
            for error in self.failures[:-1]:
                say(f"rarepath: {error}")
            raise self.failures[-1]

    def until(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        while (batch := self._next(batches)) is not None:
            yield batch

    def _next(self, batches: Iterator[pl.DataFrame]) -> pl.DataFrame | None:
        with self.on_failure():
            try:
                self._reading = current_thread() is main_thread()  # where signals arrive
                batch = None if self.signal or self.failures else next(batches, None)
                self._reading = False
                return batch
            except KeyboardInterrupt:
                pass
        self._reading = False
        return None

    def _note(self, number: int, _: object) -> None:
        self.signal = number
        if self._reading:  # On a quiet pipe, the read would never return.
            self._reading = False
            raise KeyboardInterrupt
