"""Reads the shared files that `gpufleet:include` names."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpufleet.checks.credentials import Encrypted
from gpufleet.checks.problems import Path as ValuePath
from gpufleet.config.documents import Location, StackFileError, config_items, read_document
from gpufleet.config.layers import Layer
from gpufleet.config.stack_config import NAMESPACE, structured
from gpufleet.config.yaml_reader import MAX_BYTES, MAX_VALUES, Document, Node
from gpufleet.values.trees import merged
from gpufleet.values.wording import quoted

INCLUDE = f"{NAMESPACE}:include"
_MOST_FILES = 100
_SECRET = (
    "a shared file cannot hold a secret, since each stack has its own key and Pulumi never reads this file; "
    "set it in each stack with `pulumi config set --secret --path`"
)


def read_includes(listing: Layer, folder: Path) -> list[tuple[str, Document]]:
    """Each file once, after those that it includes. `listing` is the stack's own list, and `folder` its start."""
    reader = _Reader(listing.root)
    reader.read_listed(listing, folder, [Path(listing.file)])
    return list(reader.documents.values())


class _Reader:
    def __init__(self, stack: Node) -> None:
        self.documents: dict[Path, tuple[str, Document]] = {}
        self._files, self._values, self._characters = 0, stack.size, stack.characters

    def read_listed(self, listing: Layer, folder: Path, chain: Sequence[Path]) -> None:
        """`chain` is the files that led here, ending with the one that holds `listing`."""
        paths = structured(listing.node.value) or []
        if not isinstance(paths, list) or not all(isinstance(each, str) and each.isprintable() for each in paths):
            raise _error(listing, (), f"{INCLUDE} is a list of paths; write it like [base.yaml]")
        first = len(self.documents)
        for index, written in enumerate(paths):
            if isinstance(written, Encrypted):
                raise _error(listing, (index,), "a path cannot be a secret; write it as plain text")
            path = Path(os.path.normpath(folder / written.strip().replace("\\", "/")))
            # Unlike Path.is_file, this does not raise for a name that is too long.
            if not os.path.isfile(path):  # noqa: PTH113
                raise _error(listing, (index,), f"{quoted(written)} is not a file; give its path from this file")
            if path.resolve() in (each.resolve() for each in chain):
                cycle = " -> ".join(each.name for each in (*chain, path))
                raise _error(listing, (index,), f"these files include each other: {cycle}; remove one step")
            if path.resolve() not in self.documents:
                self._read(path, chain, listing, index)
            elif winner := self._overridden_since(path.resolve(), first):
                raise _error(
                    listing,
                    (index,),
                    f"a later file should win, but {winner} includes this one and changes it; list this one first",
                )

    def _overridden_since(self, path: Path, first: int) -> str | None:
        """Returns a file that has changed a value of this one, if the same list led to both. `first` is its start."""
        of_this_list = list(self.documents)[first:]
        own = self.documents[path][1].root.value
        for later in of_this_list[of_this_list.index(path) + 1 :] if path in of_this_list else ():
            name, document = self.documents[later]
            if merged(own, document.root.value) != merged(document.root.value, own):
                return name
        return None

    def _read(self, path: Path, chain: Sequence[Path], listing: Layer, index: int) -> None:
        root = (document := read_document(path)).root
        self._files += 1
        self._values += root.size
        self._characters += root.characters
        if self._files > _MOST_FILES or self._values > MAX_VALUES or self._characters > MAX_BYTES:
            limits = f"{_MOST_FILES} files, {MAX_VALUES:,} values and {MAX_BYTES >> 20} MiB"
            raise _error(listing, (index,), f"a stack and its includes may have {limits} in all; split the stack")
        whole = Layer(str(path), root, ())
        _check_keys(whole)
        if INCLUDE in dict(config_items(root)):
            self.read_listed(Layer(str(path), root, ("config", INCLUDE)), path.parent, [*chain, path])
        self.documents[path.resolve()] = str(path), document


def _check_keys(file: Layer) -> None:
    if others := [key for key in file.root.value if key != "config"]:
        raise _error(
            file, (others[0],), "a shared file has only the key `config`; put its settings under that", key=True
        )
    for key, _ in config_items(file.root):
        if not key.startswith(f"{NAMESPACE}:"):
            message = f"Pulumi never reads this file, so it holds only {NAMESPACE}: keys; move this to each stack"
            raise _error(file, ("config", key), message, key=True)
    if path := next(_secrets_in(file.root, ()), None):
        raise _error(file, path, _SECRET)


def _secrets_in(node: Node, path: ValuePath) -> Iterator[ValuePath]:
    is_credential = path[1:2] == (f"{NAMESPACE}:credentials",) and len(path) == 4 and path[-1] != "username"
    if isinstance(node.value, Encrypted) or (is_credential and node.value is not None):
        yield path
    for key, child in node.children.items():
        yield from _secrets_in(child, (*path, key))


def _error(layer: Layer, path: ValuePath, message: str, *, key: bool = False) -> StackFileError:
    return StackFileError(Location(layer.file, *layer.root.locate((*layer.path, *path), key=key)), message)
