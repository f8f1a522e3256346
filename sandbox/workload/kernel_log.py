"""A simulated VM's kernel log, which is a file that a test writes to."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
# NVIDIA's device plugin takes these for an application's errors, and withdraws a card for any other.
_IGNORED_BY_THE_PLUGIN = {13, 31, 43, 45, 68, 109}


@dataclass(frozen=True)
class KernelLog:
    file: Path

    @classmethod
    def of(cls, sandbox_folder: Path, vm: str) -> "KernelLog":
        return cls(sandbox_folder / "kernel-logs" / vm / "kernel.log")

    def write_xid(self, number: int, *, seconds_ago: int = 0) -> None:
        """Appends the line that the driver writes for an error of the first card."""
        time = datetime.now(UTC) - timedelta(seconds=seconds_ago)
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with self.file.open("a") as log:
            log.write(f"{time:{TIME_FORMAT}} {xid_line(number)}\n")

    @property
    def lost_cards(self) -> int:
        text = self.file.read_text() if self.file.exists() else ""
        errors = re.findall(r"NVRM: Xid \((.*?)\): (\d+),", text)
        return len({card for card, number in errors if int(number) not in _IGNORED_BY_THE_PLUGIN})


def xid_line(number: int) -> str:
    """In the form of kernel_rc.c, in NVIDIA's open kernel modules."""
    return f"NVRM: Xid (PCI:0000:00:04): {number}, pid=4242, name=python, a simulated error"
