"""Runs mutmut over the rules and renderers, in a scratch copy, and lists the changes that no test noticed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

ROOT = Path(__file__).parent.parent
SCRATCH = ROOT / ".mutants"
_BESIDE_THE_PACKAGE = ("benchmarks", "examples", "sandbox", "tests")
# These start other processes or read the source, and so cannot see a mutant.
_BLIND_TESTS = ("a_new_provider", "docs", "project", "pulumi_internals", "refresh_catalog")
_BLIND_CASES = ("set_every_key", "starts_without_pulumi", "loads_no_provider_sdk")
# These talk to a server, a terminal or the engine. The end-to-end suite is their test.
_NOT_RULES = (
    "cli/*",
    "host.py",
    "live/cluster.py",
    "live/kubernetes_api.py",
    "nutanix/image/build.py",
    "nutanix/image/deadline.py",
    "nutanix/image/guest.py",
    "nutanix/image/operations.py",
    "nutanix/image/resource.py",
    "nutanix/image/worker.py",
)


def main(only: Annotated[list[str] | None, typer.Argument(help="Such as 'gpufleet.nvidia.*'.")] = None) -> None:
    """mutmut names a module by its path, so the package must be at the top of the folder that it runs in."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    without_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "components/gpufleet", SCRATCH / "gpufleet", ignore=without_caches)
    for name in _BESIDE_THE_PACKAGE:
        shutil.copytree(ROOT / name, SCRATCH / name, ignore=without_caches)
    settings = {
        "source_paths": ["gpufleet"],
        "also_copy": list(_BESIDE_THE_PACKAGE),
        "do_not_mutate": [f"gpufleet/{pattern}" for pattern in _NOT_RULES],
        "pytest_add_cli_args_test_selection": [
            "tests/unit",
            *(f"--ignore=tests/unit/test_{name}.py" for name in _BLIND_TESTS),
        ],
        "pytest_add_cli_args": ["--import-mode=importlib", "-k", f"not ({' or '.join(_BLIND_CASES)})"],
        # These kinds mostly reword a message or pass None, which strict mypy refuses. They are most of the mutants.
        "disable_mutation_types": ["string", "argument", "assignment", "lambda"],
        # gRPC does not survive a fork, and a cache that the first run filled would hide a mutant.
        "process_isolation": "forkserver",
    }
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    (SCRATCH / "pyproject.toml").write_text("[tool.mutmut]\n" + "".join(lines))
    mutmut = Path(sys.executable).with_name("mutmut")
    subprocess.run([mutmut, "run", *(only or [])], cwd=SCRATCH, check=True)
    results = subprocess.check_output([mutmut, "results"], cwd=SCRATCH, text=True)
    print(*(line.strip() for line in results.splitlines() if not line.endswith("not checked")), sep="\n")
    print(f"To see one, run `mutmut show NAME` in {SCRATCH.name}.")


if __name__ == "__main__":
    typer.run(main)
