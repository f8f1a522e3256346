"""Credentials, which no message, hash or rendered file may contain."""

from typing import NotRequired, TypedDict

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.outputs import TextInput
from gpufleet.values.wording import camel_case, listing

REDACTED = "[secret]"


class CredentialsArgs(TypedDict):
    """A login, a key or a token. Each use says which keys it needs."""

    username: NotRequired[TextInput]
    """For Prism Central, a registry or SSH."""
    password: NotRequired[TextInput]
    """For Prism Central, a registry or SSH."""
    service_account_key: NotRequired[TextInput]
    """The JSON text of a Google credential, for Cluster API's GCP provider."""
    token: NotRequired[TextInput]
    """The client configuration token of an NVIDIA vGPU licence."""
    private_key: NotRequired[TextInput]
    """An unencrypted SSH private key, for an image build."""


class Encrypted(str):
    """Stands for a `secure:` value, which only Pulumi can read."""

    ciphertext: str
    """What the file holds, by which `diff` sees that a secret was set again."""

    def __new__(cls, ciphertext: str = "") -> "Encrypted":
        encrypted = super().__new__(cls, REDACTED)
        encrypted.ciphertext = ciphertext
        return encrypted


def require(credentials: CredentialsArgs | None, at: At, *keys: str) -> CredentialsArgs:
    """Credentials in which every one of `keys` can be read."""
    credentials = credentials or {}
    if missing := [key for key in keys if key not in credentials]:
        names = listing((f"`{camel_case(key)}`" for key in missing), "and")
        command = f"pulumi config set --secret --path gpufleet:credentials.NAME.{camel_case(missing[-1])}"
        fix = f", as in: {command}" if at.report.source.has_sections else ""
        at.reject(Rule.CREDENTIALS, f"these credentials need {names}; add what is missing{fix}")
    return dict.fromkeys(keys, "") | credentials  # type: ignore[return-value]
