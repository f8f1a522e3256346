"""The one set of rules for what looks like a secret: for `check`, `diff`, the comment and `import`.

They go by a key's name and a value's look, so they can miss one, and can take harmless text for one.
"""

import re
from collections.abc import Mapping
from typing import Any

from gpufleet.checks.credentials import REDACTED
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule

_SECRET_WORDS = r"pass(w(or)?d|phrase)?|pwd|secret|token|credentials?"
_PASSWORD_KEY = re.compile(r"(password|passwd|passphrase|pwd)$", re.IGNORECASE)
# A key such as `tokenFile` only says where the secret is.
_SECRET_KEY = re.compile(
    r"(token|secret|credentials?|(api|private|secret|access|license|raw|encrypted|encryption|certificate|signing)[-_]?key)$",
    re.IGNORECASE,
)
# By custom, these hold the name of a Kubernetes Secret.
_NAMES_A_SECRET = re.compile(
    r"^existing|credentials?$|(pull|tls|cert|config|credentials?|auth)[-_]?secret$", re.IGNORECASE
)
_KUBERNETES_NAME = re.compile(r"[a-z]+([-.][a-z0-9]+)*")
_KNOWN_FORM = re.compile(
    r"PRIVATE KEY-----|://[^\s/:@]{1,200}:[^\s@]{1,200}@"
    r"|\b(hf_|gh[pousr]_|glpat-|xox[abp]-|nvapi-|AIza)[\w-]{20}|\bAKIA[A-Z0-9]{16}"
)
# A value that starts with a slash or a dollar sign only says where the secret is.
_VALUE = r"""["']?[^\s"'$/{\[-][^\s"']{3}"""
_IN_FREE_TEXT = re.compile(
    rf"""({_SECRET_WORDS}|(?<=[\w-])key|key-data|^[ \t]*key(?= =)|auth|authorization)["']?[ \t]*[:=][ \t]*{_VALUE}"""
    rf"|--[\w-]{{0,30}}({_SECRET_WORDS}|key)(-stdin| +{_VALUE})|\b(Bearer|Basic) \S{{8}}|://[^\s/@]{{8,200}}@"
    r"| (-u|--user|--creds)[ =]+\S{1,100}:\S|chpasswd|sshpass|\blogin\b[^\n]{0,200} -p |\b(pro|ua) attach \S",
    re.IGNORECASE | re.MULTILINE,
)
_PUBLIC_KEY = r"-----BEGIN (CERTIFICATE|(PGP )?PUBLIC KEY( BLOCK)?)-----[^-]*|\b(ssh|ecdsa|sk)-\S{1,40} \S+"
_PUBLIC = re.compile(rf"{_PUBLIC_KEY}|[a-z]{{2,5}}://\S+")
_SECRET_PATH = re.compile(rf"(?<![a-z])({_SECRET_WORDS})s?(?![a-z])|\.key$|key\.json$|netrc$", re.IGNORECASE)
_LONG_WORD = re.compile(r"[A-Za-z0-9+_=]{20,}")


def is_secret(name: str, value: object) -> bool:
    """Whether a value looks like a secret. `name` is its key, or empty if it has none."""
    name = name[-40:]
    if isinstance(value, int | float) and not isinstance(value, bool):
        return bool(_PASSWORD_KEY.search(name))
    if not isinstance(value, str) or value.lower() in ("", "true", "false"):
        return False
    if _PASSWORD_KEY.search(name) or _KNOWN_FORM.search(value):
        return True
    if _SECRET_KEY.search(name) and not _names_a_secret(name, value) and not re.match(_PUBLIC_KEY, value):
        return True
    return bool(re.search(r"[\s=]", value)) and text_holds_secret(value)


def text_holds_secret(text: str) -> bool:
    """Whether a script, a command or a file seems to have a secret in it."""
    words = _LONG_WORD.findall(_PUBLIC.sub("", text))
    is_random = any(all(re.search(kind, word) for kind in ("[a-z]", "[A-Z]", "[0-9]")) for word in words)
    return is_random or bool(_KNOWN_FORM.search(text) or _IN_FREE_TEXT.search(text))


def is_secret_path(path: object) -> bool:
    """Whether a file's name says that it holds a secret."""
    return bool(_SECRET_PATH.search(str(path)))


def warn_of_plain_secrets(tree: Any, at: At, fix: str, name: str = "") -> None:
    """Warns of each value that looks like a secret. `name` is the tree's own key."""
    if isinstance(tree, dict):
        for key, child in tree.items():
            warn_of_plain_secrets(child, at[key], fix, _name_of(tree, key))
    elif isinstance(tree, list):
        for index, child in enumerate(tree):
            warn_of_plain_secrets(child, at[index], fix, name)
    elif is_secret(name, tree):
        at.warn(Rule.PLAIN_SECRET, f"this looks like a secret, and is stored in clear text; {fix}")


def redacted(tree: Any, name: str) -> Any:
    """Returns the tree with a constant in place of each value that looks like a secret. `name` is its own key."""
    if isinstance(tree, dict):
        return {key: redacted(child, _name_of(tree, key)) for key, child in tree.items()}
    if isinstance(tree, list):
        return [redacted(child, name) for child in tree]
    return REDACTED if is_secret(name, tree) else tree


def keys_of_secrets(values: Mapping[str, object]) -> list[str]:
    """Returns the keys of a map whose own values look like secrets."""
    return [key for key, value in values.items() if is_secret(_name_of(values, key), value)]


def _name_of(tree: Any, key: object) -> str:
    """A variable, or an item of a VM's metadata, is a name beside a value. A file is a path beside its content."""
    if key == "content" and is_secret_path(tree.get("path")):
        return "password"
    return str(tree.get("name") or tree.get("key") if key == "value" else key)


def _names_a_secret(name: str, value: str) -> bool:
    return bool(_NAMES_A_SECRET.search(name) and _KUBERNETES_NAME.fullmatch(value))
