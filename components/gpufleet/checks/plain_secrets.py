"""Notices a secret in free-form settings, which are stored in clear text."""

import re
from typing import Any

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
            # The name of an environment variable stands beside its value.
            name = str(tree.get("name", key) if key == "value" and isinstance(tree, dict) else key)
            if isinstance(child, str) and child and _is_secret(name, child):
                at[key].warn(Rule.PLAIN_SECRET, f"this looks like a secret, and is stored in clear text; {fix}")
            warn_of_plain_secrets(child, at[key], fix)


def _is_secret(name: str, text: str) -> bool:
    if _SECRET_KEY.search(name[-40:]):
        return text.lower() not in ("true", "false")
    return "PRIVATE KEY-----" in text or bool(re.search(r"://[^\s/:@]{1,200}:[^\s@]{1,200}@", text))
