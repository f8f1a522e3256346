"""Logins on every node.

Cluster API writes a user's name and keys into cloud-init's YAML with no quotes, and then runs that as a Jinja template.
So only text that is plain in both gets through.
"""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.capi.args import SshUserArgs
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.trees import Json
from gpufleet.values.wording import quoted

# The smaller of each limit that Cluster API and the ClusterClass have.
_MOST_USERS, _MOST_KEYS, _LONGEST_KEY = 32, 100, 2048
# By the type of a key, how many fields its data has (RFC 4253, RFC 5656 and OpenSSH's PROTOCOL.u2f).
_FIELDS = {
    "ssh-ed25519": 2,
    "ssh-rsa": 3,
    **{f"ecdsa-sha2-nistp{bits}": 3 for bits in (256, 384, 521)},
    "sk-ssh-ed25519@openssh.com": 3,
    "sk-ecdsa-sha2-nistp256@openssh.com": 4,
}
_NOT_TEXT_IN_YAML = ("yes", "no", "on", "off", "true", "false", "null")
_SYSTEM_ACCOUNTS = (
    "root",
    "daemon",
    "bin",
    "sys",
    "sync",
    "games",
    "man",
    "lp",
    "mail",
    "news",
    "proxy",
    "backup",
    "www-data",
    "syslog",
    "_apt",
    "nobody",
    "sshd",
)
# `useradd` makes a group of the user's name, and fails if the system already has one.
_SYSTEM_GROUPS = ("adm", "admin", "operator", "staff", "sudo", "users", "wheel")


@dataclass(frozen=True)
class SshUser:
    name: str
    keys: Sequence[str]

    @property
    def manifest(self) -> Json:
        # The user has no password to give to sudo.
        return {"name": self.name, "sshAuthorizedKeys": list(self.keys), "sudo": "ALL=(ALL) NOPASSWD:ALL"}


def resolve_ssh_users(args: Sequence[SshUserArgs], at: At) -> list[SshUser]:
    """In the order of their names and keys, so that reordering them rolls nothing."""
    if len(args) > _MOST_USERS:
        at.reject(Rule.LIMIT, f"a cluster takes at most {_MOST_USERS} users; let some share a name")
        return []
    users: dict[str, SshUser] = {}
    for index, user in enumerate(args):
        name, keys, user_at = user["name"], user["keys"], at[index]
        _check_name(name, user_at.name)
        if name in users:
            user_at.name.error(Rule.SSH_USER, f"{quoted(name)} is listed twice; put all its keys in one list")
        if not 0 < len(keys) <= _MOST_KEYS:
            user_at.keys.error(Rule.SSH_USER, f"a user has no password, and needs 1 to {_MOST_KEYS} public keys")
        public = {_public_key(key, user_at.keys[number]) for number, key in enumerate(keys[:_MOST_KEYS])}
        users[name] = SshUser(name, sorted(public))
    return [users[name] for name in sorted(users)]


def _check_name(name: str, at: At) -> None:
    if not re.fullmatch(r"[a-z_][-a-z0-9_.]{0,31}", name):
        rule = "at most 32 lower-case letters, digits, '-', '_' and '.', and start with a letter"
        at.error(Rule.SSH_USER, f"{quoted(name)} is not a user name; use {rule}")
    elif name in _NOT_TEXT_IN_YAML:
        at.error(Rule.SSH_USER, f"cloud-init would not read {name} as a name; choose another")
    elif name in _SYSTEM_ACCOUNTS:
        at.error(Rule.SSH_USER, f"{name} is the system's own account; choose another name, which gets sudo")
    elif name in _SYSTEM_GROUPS:
        at.warn(Rule.SSH_USER, f"if the image has a group named {name}, this user cannot be made; choose another name")


def _public_key(text: str, at: At) -> str:
    """The key, with its comment if that is plain. No message repeats the text, which may be a private key."""
    kind, data, *comment = [*text.split(), "", ""]
    if "PRIVATE KEY" in text or text.startswith("PuTTY-User-Key"):
        at.error(Rule.SECRET, "this is a private key; replace it, since it is now in this file, and give its .pub file")
    elif kind not in _FIELDS:
        at.error(Rule.SSH_USER, "expected the text of a .pub file with no options, like `ssh-ed25519 AAAA... name`")
    elif any(word in _FIELDS for word in comment):
        at.error(Rule.SSH_USER, "this holds several keys; make each an item of the list")
    elif len(data) > _LONGEST_KEY - len(kind) - 1:
        at.error(Rule.LIMIT, f"a key may have {_LONGEST_KEY} characters; use one of type ed25519")
    elif len(fields := _fields(data)) != _FIELDS[kind] or fields[0] != kind.encode():
        at.error(Rule.SSH_USER, "this key is cut short or damaged; copy the whole .pub file again, on one line")
    whole = " ".join([kind, data, *comment]).strip()
    return whole if re.fullmatch(rf"[-\w@.+/= ]{{1,{_LONGEST_KEY}}}", whole, re.ASCII) else f"{kind} {data}"


def _fields(data: str) -> list[bytes]:
    """Each field is its length in four bytes, and then its content. Empty if the data does not end with a field."""
    try:
        rest, fields = base64.b64decode(data, validate=True), []
    except ValueError:
        return []
    while rest:
        if (end := 4 + int.from_bytes(rest[:4])) > len(rest):
            return []
        fields.append(rest[4:end])
        rest = rest[end:]
    return fields
