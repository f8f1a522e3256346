"""The controllers that a management cluster runs, as clusterctl knows them."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Controller:
    role: str
    """The flag of `clusterctl init` that installs it."""
    name: str
    version: str
    """The one to install."""
    minors: range
    """The supported minors of that version's major."""
    serves: tuple[str, str] | None
    """The API version and the name of one of its kinds."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """What `clusterctl init` needs in its environment."""
    url: str | None = None
    """Its components, if clusterctl does not know it by name."""

    @property
    def label(self) -> str:
        """The value of `cluster.x-k8s.io/provider` on its objects."""
        return self.name if self.role == "core" else f"{self.role}-{self.name}"


def common_controllers(minors: range = range(12, 15)) -> list[Controller]:
    """`minors` are those of Cluster API, which the kubeadm providers are released with."""

    def own(role: str, name: str, group: str, kind: str) -> Controller:
        return Controller(role, name, "v1.12.8", minors, (f"{group}cluster.x-k8s.io/v1beta2", kind))

    return [
        own("core", "cluster-api", "", "Cluster"),
        own("bootstrap", "kubeadm", "bootstrap.", "KubeadmConfigTemplate"),
        own("control-plane", "kubeadm", "controlplane.", "KubeadmControlPlane"),
        Controller("addon", "helm", "v0.6.4", range(5, 100), ("addons.cluster.x-k8s.io/v1alpha1", "HelmChartProxy")),
    ]
