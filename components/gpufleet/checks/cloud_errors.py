"""What every client of a cloud shares: its error, its late import, and how long it has waited for an answer."""

import importlib
import sys
import threading
import time
from typing import Any

_IMPORTING = threading.RLock()
_THIS_THREAD = threading.local()


class CloudError(Exception):
    """A cloud or cluster could not be asked. The message is complete, and holds no secret."""


class Silence:
    """Measures how long it is since a cloud last answered one thread."""

    def __init__(self) -> None:
        self._since = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._since

    def listen(self) -> None:
        """Measures for the thread that calls this."""
        _THIS_THREAD.silence = self

    @staticmethod
    def end() -> None:
        """A client calls this with each answer, and starts the measure again."""
        if silence := getattr(_THIS_THREAD, "silence", None):
            silence._since = time.monotonic()


def import_late(module: str) -> Any:
    """One at a time, since threads that import overlapping packages can deadlock, or see a module half made."""
    with _IMPORTING:
        is_new = module not in sys.modules
        imported = importlib.import_module(module)
    if is_new:
        # A client can take many seconds to load, which are not the cloud's.
        Silence.end()
    return imported


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_late(module)
    except ModuleNotFoundError:
        raise CloudError(f"{module} is not installed; install gpufleet with its [{extra}] extra") from None
