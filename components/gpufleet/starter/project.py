"""A new project's files, which are checked before any is written."""

import contextlib
import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from gpufleet.checks.credentials import Encrypted
from gpufleet.checks.names import check_name
from gpufleet.checks.report import Report
from gpufleet.config.stack_config import StackConfig
from gpufleet.config.yaml_reader import read_yaml
from gpufleet.fleet.check import Fleet, check_fleet
from gpufleet.starter.errors import StarterError
from gpufleet.values.trees import merged
from gpufleet.values.wording import listing
from gpufleet.values.yaml_writer import inline

CLUSTER = "gpu"
JOB = "gpu-smoke-job.yaml"
PLACEHOLDER = "YOUR-MANAGEMENT-CLUSTER"
_SCHEMA = "stack.schema.json"
# The name is also that of `gcpAccess`, whose limit is the shortest on either cloud.
LONGEST_NAME = 16
_RANDOM_BYTES = 2
_TRIAL = """\
      # This is a trial. `pulumi destroy` deletes it with no further step, and it does not survive the loss of its one
      # control-plane machine. Remove these two lines before it holds anything that you would miss.
      deletionProtection: false
      controlPlane: {replicas: 1}
"""


@dataclass(frozen=True)
class Choices:
    """What `init` is told on either cloud."""

    context: str | None
    name: str
    """The cluster's name in its cloud."""
    is_trial: bool

    @property
    def cluster_keys(self) -> str:
        """The first keys of the cluster's entry, as indented YAML."""
        return (
            "      # Its name in the cloud, which no other cluster there may have.\n"
            f"      clusterName: {inline(self.name)}\n{_TRIAL if self.is_trial else ''}"
        )


@dataclass(frozen=True)
class Starter:
    context: str | None
    sections: str
    """The stack's `gpufleet:` keys, as indented YAML."""
    passwords_of: tuple[str, ...] = ()
    """The credentials whose password the user has yet to set."""
    notice: str | None = None
    """What the user must know before the first run."""

    @property
    def stack_file(self) -> str:
        return (
            f"# yaml-language-server: $schema={_SCHEMA}\n"
            "config:\n"
            "  # The management cluster, as `kubectl config get-contexts` names it.\n"
            f"  kubernetes:context: {inline(self.context or PLACEHOLDER)}\n{self.sections}"
        )

    def checked(self) -> tuple[Fleet, Report]:
        values, report = read_yaml(self.stack_file.encode(errors="replace")).root.value["config"], Report()
        for name in self.passwords_of:
            values = merged(values, {"gpufleet:credentials": {name: {"password": Encrypted()}}})
        return check_fleet(StackConfig(values), report), report


def cluster_name(given: str | None, folder: Path) -> str:
    """Returns the given name, or else the folder's with a random end, since two people may well name a folder alike."""
    if given is None:
        end = f"-{secrets.token_hex(_RANDOM_BYTES)}"
        words = re.findall("[a-z][a-z0-9]*", folder.resolve().name.lower())
        return ("-".join(words)[: LONGEST_NAME - len(end)].rstrip("-") or CLUSTER) + end
    check_name(given, (report := Report()).root, longest=LONGEST_NAME)
    if report.failed:
        raise StarterError(
            f"--name takes at most {LONGEST_NAME} lower-case letters, digits and hyphens, like ml-training. "
            "It must start with a letter, and may not end with a hyphen"
        )
    return given


def write_project(folder: Path, stack: str, starter: Starter, requirement: str) -> None:
    """Writes every file or none."""
    if not re.fullmatch(r"[\w.-]{1,100}", stack, re.ASCII):
        raise StarterError("a stack's name may have letters, digits, hyphens, underscores and periods; change --stack")
    name = re.sub(r"[^\w.-]+", "-", folder.resolve().name, flags=re.ASCII).strip("-.")[:100] or "gpufleet"
    here = Path(__file__).parent
    files = {
        "Pulumi.yaml": f"name: {inline(name)}\nruntime:\n  name: python\n  options:\n    virtualenv: .venv\n",
        f"Pulumi.{stack}.yaml": starter.stack_file,
        "__main__.py": "from gpufleet import stack\n\nstack.main()\n",
        "requirements.txt": f"{requirement}\n",
        _SCHEMA: (here.parent / _SCHEMA).read_text(encoding="utf-8"),
        JOB: (here / JOB).read_text(encoding="utf-8"),
    }
    if taken := [each for each in (*files, "Pulumi.yml") if os.path.lexists(folder / each)]:
        raise StarterError(
            f"{folder} already has {listing(taken, 'and')}, and nothing is overwritten; use a new folder"
        )
    if not os.path.lexists(folder / ".gitignore"):
        files[".gitignore"] = ".venv/\n__pycache__/\n*.kubeconfig\n"
    try:
        with contextlib.ExitStack() as undo:
            folder.mkdir(parents=True, exist_ok=True)
            for each, text in files.items():
                with (folder / each).open("x", encoding="utf-8", errors="replace") as file:
                    undo.callback((folder / each).unlink)
                    file.write(text)
            undo.pop_all()
    except OSError as error:
        raise StarterError(f"{folder} could not be written: {error.strerror}; use another folder") from None
