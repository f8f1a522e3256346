"""Notices a secret in free-form settings, which are stored in clear text."""

import re
from typing import Any

from gpufleet.checks.credentials import REDACTED
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule

# A key such as `existingSecret` or `tokenFile` only names where the secret is.
_SECRET_KEY = re.compile(
    r"(password|passwd|token|(api|private|secret|access|license)[-_]?key|client[-_]?secret)$", re.I
)


def warn_of_plain_secrets(tree: Any, at: At, fix: str) -> None:
    """This goes by a key's name and a value's look, and so only warns."""
    if isinstance(tree, dict | list):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            if isinstance(child, str) and _is_secret(_name_of(tree, key), child):
                at[key].warn(Rule.PLAIN_SECRET, f"this looks like a secret, and is stored in clear text; {fix}")
            warn_of_plain_secrets(child, at[key], fix)


def redacted(tree: Any, name: str) -> Any:
    """The tree with a constant in place of each value that would draw that warning. `name` is its own key."""
    if isinstance(tree, dict):
        return {key: redacted(child, _name_of(tree, key)) for key, child in tree.items()}
    if isinstance(tree, list):
        return [redacted(child, name) for child in tree]
    return REDACTED if isinstance(tree, str) and _is_secret(name, tree) else tree


def _name_of(tree: Any, key: object) -> str:
    """The name of a variable or of an item of metadata stands beside its value."""
    return str(tree.get("name") or tree.get("key") if key == "value" else key)


def _is_secret(name: str, text: str) -> bool:
    if _SECRET_KEY.search(name[-40:]):
        return text.lower() not in ("", "true", "false")
    return "PRIVATE KEY-----" in text or bool(re.search(r"://[^\s/:@]{1,200}:[^\s@]{1,200}@", text))
