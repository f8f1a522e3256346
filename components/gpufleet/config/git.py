"""Reads a stack as a commit has it, without touching the work tree or the index."""

import os
import posixpath
import subprocess
from pathlib import Path

from gpufleet.config.documents import StackFileError
from gpufleet.config.includes import INCLUDE
from gpufleet.config.stack_config import structured
from gpufleet.config.yaml_reader import UnreadableError, read_yaml
from gpufleet.values.trees import leaves, map_at
from gpufleet.values.wording import quoted

_LINK, _SUBMODULE = b"120000", b"160000"


def tracked_stack_files() -> list[Path]:
    names = _git(Path(), "ls-files", "-z", "--", ":(glob)**/Pulumi.*.yaml", ":(glob)**/Pulumi.*.yml")
    return [path for name in names.split(b"\0") if (path := Path(os.fsdecode(name))).is_file()]


def check_out(ref: str, file: Path, into: Path) -> Path | None:
    """Writes the stack file, and each file that it names, below `into`. None if the commit has no such stack file."""
    whole = file.parent.resolve() / file.name
    # A deleted file's folder may have gone with it.
    root = Path(
        os.fsdecode(_git(next(filter(Path.is_dir, whole.parents)), "rev-parse", "--show-toplevel").rstrip(b"\n"))
    )
    try:
        tree = _git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{tree}}").decode().strip()
    except StackFileError:
        raise StackFileError(str(file), f"git knows no commit {quoted(ref)}; check its name, or fetch it") from None
    path = whole.relative_to(root).as_posix()
    commit = _Commit(root, tree, into, posixpath.dirname(path))
    for project_file in "Pulumi.yaml", "Pulumi.yml":
        commit.write_settings(posixpath.join(commit.project, project_file))
    return into / path if commit.write_settings(path) else None


class _Commit:
    """Only what a stack may read is written, since a repository can be large."""

    def __init__(self, root: Path, tree: str, into: Path, project: str) -> None:
        self.project, self._root, self._into = project, root, into
        self._files: dict[str, tuple[bytes, str, Path]] = {}
        """By path, each one's mode, its id, and the repository that holds it."""
        self._seen: set[str] = set()
        self._list(root, tree, "")

    def _list(self, repository: Path, tree: str, prefix: str) -> None:
        for row in filter(None, _git(repository, "ls-tree", "-r", "-z", tree).split(b"\0")):
            facts, _, name = row.partition(b"\t")
            mode, _, blob = facts.split()
            self._files[prefix + os.fsdecode(name)] = mode, blob.decode(), repository

    def write_settings(self, path: str) -> bool:
        """Any text in a stack file may be the path of a manifest or a script, so each that is one is written too."""
        if path in self._seen or not self._write(path):
            return path in self._seen
        self._seen.add(path)
        try:
            config = map_at(read_yaml((self._into / path).read_bytes()).root.value, "config")
        except UnreadableError:
            return True
        config = {key: structured(value) for key, value in config.items()}
        # In a project named gpufleet, a key with no namespace is ours too.
        listed = [config.get(INCLUDE), config.get(INCLUDE.partition(":")[2])]
        includes = {each for each in leaves(listed) if isinstance(each, str)}
        for text in {each for each in leaves(config) if isinstance(each, str)}:
            if text in includes:
                self.write_settings(_joined(posixpath.dirname(path), text))
            else:
                self._write(_joined(self.project, text))
        return True

    def _write(self, path: str) -> bool:
        if (content := self._content(path)) is None:
            return False
        (self._into / path).parent.mkdir(parents=True, exist_ok=True)
        (self._into / path).write_bytes(content)
        return True

    def _content(self, path: str, links_left: int = 20) -> bytes | None:
        """A symbolic link is followed within the commit, also where it stands for a folder."""
        steps = path.split("/")
        starts = ("/".join(steps[:depth]) for depth in range(1, min(len(steps), 100) + 1))
        if (
            not links_left
            or steps[0] in ("", "..")
            or not (start := next(filter(self._files.__contains__, starts), None))
        ):
            return None
        mode, blob, repository = self._files[start]
        if mode == _SUBMODULE:
            self._enter_submodule(start, blob)
            return self._content(path, links_left)
        content = _git(repository, "cat-file", "blob", blob)
        if mode != _LINK:
            return content if start == path else None
        return self._content(
            _joined(posixpath.dirname(start), os.fsdecode(content) + path[len(start) :]), links_left - 1
        )

    def _enter_submodule(self, path: str, commit: str) -> None:
        """Lists a submodule's files, at the commit that the stack's own commit names."""
        del self._files[path]
        try:
            self._list(self._root / path, commit, f"{path}/")
        except StackFileError:
            fix = f"fetch it: git submodule update --init {path}; git -C {path} fetch origin {commit}"
            raise StackFileError(path, f"this submodule lacks the commit that the base names; {fix}") from None


def _joined(folder: str, written: str) -> str:
    return posixpath.normpath(posixpath.join(folder, written.strip().replace("\\", "/")))


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=False)
    except OSError:
        raise StackFileError(str(folder), "git is not installed") from None
    if done.returncode:
        raise StackFileError(str(folder), f"git says: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
