"""Fills in `secure:` values for the commands that log in somewhere. A password is never a flag."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpufleet.checks.credentials import Encrypted
from gpufleet.config.pulumi_cli import run_pulumi
from gpufleet.config.stack_config import NAMESPACE, StackConfig
from gpufleet.config.stack_file import parse_config_json
from gpufleet.values.trees import leaves, merged

_KEYS = (f"{NAMESPACE}:credentials", "kubernetes:kubeconfig")


def with_secrets(config: StackConfig, path: Path | None) -> StackConfig:
    """The config with its secrets decrypted. One that Pulumi cannot decrypt stays an `Encrypted`."""
    locked = [key for key in _KEYS if any(isinstance(leaf, Encrypted) for leaf in leaves(config.values.get(key)))]
    opened = _ask_pulumi(path) if locked and path else {}
    # Pulumi does not know what an include added.
    unlocked = {key: merged(config.values[key], opened[key]) for key in locked if key in opened}
    return replace(config, values={**config.values, **unlocked}, decrypted=[*config.decrypted, *unlocked])


def _ask_pulumi(path: Path) -> dict[str, Any]:
    if not (match := re.fullmatch(r"Pulumi\.(.+)\.ya?ml", path.name)):
        return {}
    try:
        printed = run_pulumi(
            "config", "--json", "--show-secrets", f"--stack={match[1]}", folder=path.parent, seconds=60
        )
    except subprocess.TimeoutExpired:
        return {}
    return {} if printed is None else dict(parse_config_json(printed, "pulumi config").values)
