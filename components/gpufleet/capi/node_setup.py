"""What a node is given before kubeadm runs, for a provider that has no ClusterClass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpufleet.capi.cloud_init import jinja_literal
from gpufleet.capi.ssh_users import SshUser
from gpufleet.values.trees import Json


@dataclass(frozen=True)
class NodeSetup:
    files: Sequence[Json] = ()
    commands: Sequence[str] = ()
    """cloud-init runs these and kubeadm in one shell."""
    users: Sequence[SshUser] = ()
    kubelet_flags: Mapping[str, str] = field(default_factory=dict)
    boot_commands: Sequence[str] = ()
    """cloud-init runs these early in every boot."""

    def __add__(self, later: "NodeSetup") -> "NodeSetup":
        return NodeSetup(
            [*self.files, *later.files],
            [*self.commands, *later.commands],
            [*self.users, *later.users],
            {**self.kubelet_flags, **later.kubelet_flags},
            [*self.boot_commands, *later.boot_commands],
        )

    @property
    def manifest(self) -> Json:
        """Its part of a kubeadm config, in which the kubelet's flags have a place of their own."""
        parts = {
            "files": self.files,
            "bootCommands": self.boot_commands,
            "preKubeadmCommands": self.commands,
            "users": [user.manifest | {"shell": "/bin/bash"} for user in self.users],
        }
        return {key: jinja_literal(list(items)) for key, items in parts.items() if items}


def node_file(path: str, content: str, permissions: str = "0644") -> Json:
    return {"path": path, "permissions": permissions, "content": content}


def node_script(name: str, folder: Path = Path(__file__).parent / "scripts") -> Json:
    """One of our scripts as a node's file. It is hashed into templates, so even a new comment needs a migration."""
    return node_file(f"/etc/gpufleet/{name}", (folder / name).read_text(encoding="utf-8"), "0755")
