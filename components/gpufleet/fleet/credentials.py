"""The stack's `gpufleet:credentials`, which entries refer to by name."""

from collections.abc import Mapping
from typing import Any

from gpufleet.checks.credentials import CredentialsArgs, Encrypted
from gpufleet.checks.fields import fields_of
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.shape import ShapeChecker
from gpufleet.config.stack_config import NAMESPACE, StackConfig, structured
from gpufleet.values.trees import Json

CREDENTIALS = "credentials"


class _OpaqueCredentials(dict[str, Any]):
    """Credentials that are encrypted as a whole, so that any name may be among them."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> Json:
        return dict.fromkeys(fields_of(CredentialsArgs), Encrypted())


def read_credentials(config: StackConfig, at: At) -> Mapping[str, Json]:
    key = f"{NAMESPACE}:{CREDENTIALS}"
    raw = structured(config.values.get(key)) or {}
    if isinstance(raw, Encrypted):
        return _OpaqueCredentials()
    credentials: dict[str, Json] = ShapeChecker(camel_keys=True, secret=True).check(raw, dict[str, CredentialsArgs], at)
    for name, values in credentials.items():
        for secret in values.keys() - {"username"}:
            if key not in config.decrypted and not isinstance(values[secret], Encrypted):
                place = getattr(at[name], secret)
                command = f"pulumi config set --secret --path '{NAMESPACE}:{'.'.join(map(str, place.trail))}'"
                place.error(Rule.PLAIN_SECRET, f"this is stored in clear text; encrypt it with {command}")
    return credentials
