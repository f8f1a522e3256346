"""Runs the `pulumi` command, for what only it can tell."""

import os
import subprocess
from pathlib import Path


def run_pulumi(*arguments: str, folder: Path | None, seconds: int) -> bytes | None:
    """What it printed, or None if it failed or is not installed. It raises `TimeoutExpired` if it hangs."""
    command = ["pulumi", *arguments, "--non-interactive"]
    environment = os.environ | {"PULUMI_SKIP_UPDATE_CHECK": "true"}
    try:
        return subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, timeout=seconds, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
