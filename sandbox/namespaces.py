"""Gives a program a file system of its own, with bubblewrap."""

import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from sandbox import tools

# This machine's programs and libraries.
SYSTEM = {
    name: Path(name)
    for name in ("/bin", "/lib", "/lib64", "/sbin", "/usr/bin", "/usr/lib", "/usr/sbin")
    if Path(name).exists()
}


@cache
def are_allowed() -> bool:
    """Ubuntu 24.04, for one, refuses user namespaces to all but root."""
    probe = confined(["/bin/true"], SYSTEM)
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


def lay_out(root: Path, files: Mapping[str, str]) -> None:
    """Writes files below `root`, by their paths. All are executable, since some stand in for programs."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
        (root / name).chmod(0o755)


def confined(
    command: Sequence[str],
    read_only: Mapping[str, Path],
    writable: Mapping[str, Path] | None = None,
    *,
    network: bool = False,
) -> list[str]:
    """The command sees only these files and folders, by the paths that are their keys."""
    mounts = {path: ("--ro-bind", source) for path, source in read_only.items()}
    mounts |= {path: ("--bind", source) for path, source in (writable or {}).items()}
    binds = [str(part) for path in sorted(mounts) for part in (*mounts[path], path)]
    isolation = [
        "--unshare-all",
        *(["--share-net"] if network else []),
        "--die-with-parent",
        "--uid",
        "0",
        "--gid",
        "0",
    ]
    return [str(tools.BUBBLEWRAP.install() / "bin/bwrap"), *isolation, *binds, "--dev", "/dev", *command]
