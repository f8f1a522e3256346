"""Waiting that ends at a deadline, or when someone asks to stop."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from gpufleet.checks.cloud_errors import CloudError

T = TypeVar("T")
_LONGEST_PAUSE_SECONDS = 5


class StoppedError(CloudError):
    """The deadline passed, or the user interrupted."""


class Deadline:
    def __init__(self, seconds: float, interrupted: threading.Event | None = None) -> None:
        self._seconds = seconds
        self._end = time.monotonic() + seconds
        self._interrupted = interrupted or threading.Event()

    def at_most(self, seconds: float) -> "Deadline":
        left = self._end - time.monotonic()
        return self if left < seconds else Deadline(seconds, self._interrupted)

    def check(self, doing: str) -> None:
        if self._interrupted.is_set():
            raise StoppedError(f"interrupted while {doing}")
        if time.monotonic() > self._end:
            raise StoppedError(f"timed out after {self._seconds:g} s while {doing}")

    def until(self, doing: str, attempt: Callable[[], T | None]) -> T:
        pause = 0.1
        while (result := attempt()) is None:
            self._interrupted.wait(pause)
            self.check(doing)
            pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
        return result
