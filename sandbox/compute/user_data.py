"""Reads a VM's user data as cloud-init and kubeadm would."""

from dataclasses import dataclass
from typing import Any

import jinja2
import yaml

from sandbox.compute.project import Document


@dataclass(frozen=True)
class UserData:
    text: str
    files: dict[str, str]
    commands: list[str]
    kubeadm: dict[str, Document]
    """kubeadm's configuration documents, by kind."""

    @property
    def starts_cluster(self) -> bool:
        return "InitConfiguration" in self.kubeadm

    @property
    def is_control_plane(self) -> bool:
        return self.starts_cluster or "controlPlane" in self.kubeadm["JoinConfiguration"]

    @property
    def endpoint(self) -> str:
        if self.starts_cluster:
            return str(self.kubeadm["ClusterConfiguration"]["controlPlaneEndpoint"])
        return str(self.kubeadm["JoinConfiguration"]["discovery"]["bootstrapToken"]["apiServerEndpoint"])

    @property
    def registration(self) -> Any:
        return self.kubeadm["InitConfiguration" if self.starts_cluster else "JoinConfiguration"]["nodeRegistration"]

    @property
    def kubelet_flags(self) -> dict[str, str]:
        return {flag["name"]: flag["value"] for flag in self.registration.get("kubeletExtraArgs", [])}

    @property
    def kubelet_labels(self) -> dict[str, str]:
        return dict(pair.split("=", 1) for pair in self.kubelet_flags.get("node-labels", "").split(",") if pair)


def read_user_data(vm: Document) -> UserData | None:
    text = next((item["value"] for item in vm.get("metadata", {}).get("items", []) if item["key"] == "user-data"), None)
    if text is None:
        return None
    instance_data = {"meta_data": {"local_hostname": f"{vm['name']}.c.sandbox.internal"}}
    template = jinja2.Template(text, trim_blocks=True, undefined=jinja2.StrictUndefined)
    config = yaml.safe_load(template.render(ds=instance_data))
    files = {file["path"]: file["content"] for file in config["write_files"]}
    kubeadm = next(content for path, content in files.items() if path.startswith("/run/kubeadm/"))
    return UserData(text, files, config["runcmd"], {each["kind"]: each for each in yaml.safe_load_all(kubeadm) if each})
