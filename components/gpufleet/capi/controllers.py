"""The controllers that a management cluster runs, as clusterctl knows them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpufleet.pins import pins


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
    gates: Sequence[str] = ()
    """The feature gates that must be on."""
    other_labels: Sequence[str] = ()
    """What `label` is if it was installed in another way."""

    @property
    def label(self) -> str:
        """The value of `cluster.x-k8s.io/provider` on its objects."""
        return self.name if self.role == "core" else f"{self.role}-{self.name}"


def common_controllers(minors: range = range(12, 15), *, for_classes: bool = False) -> list[Controller]:
    """`minors` are those of Cluster API, which the kubeadm providers are released with."""

    def own(role: str, name: str, group: str, kind: str, *gates: str) -> Controller:
        return Controller(
            role,
            name,
            pins().cluster_api_releases[minors[-1]].version,
            minors,
            (f"{group}cluster.x-k8s.io/v1beta2", kind),
            gates=gates if for_classes else (),
        )

    return [
        own("core", "cluster-api", "", "Cluster", "ClusterTopology", "RuntimeSDK"),
        own("bootstrap", "kubeadm", "bootstrap.", "KubeadmConfigTemplate"),
        own("control-plane", "kubeadm", "controlplane.", "KubeadmControlPlane", "ClusterTopology"),
        Controller("addon", "helm", "v0.6.4", range(5, 100), ("addons.cluster.x-k8s.io/v1alpha1", "HelmChartProxy")),
    ]
