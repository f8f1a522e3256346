"""Gives Nodes their pool's labels. CAREN passes none to the kubelet, so node-feature-discovery sets them, by name.

It relabels a running node at once. That is right for most labels, but NVIDIA's programs would then split its GPUs anew
or restart its driver, under running Pods. So when one of those labels changes, the nodes that exist are pinned: a rule
of their own gives them the old value, and the pool's rule leaves them out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpufleet.capi.node_settings import follows_machine
from gpufleet.config.yaml_reader import read_map
from gpufleet.nutanix.cluster.nodes import NutanixPool
from gpufleet.values.trees import Json, list_at, map_at, value_at
from gpufleet.values.yaml_writer import to_yaml

LABEL_RULES = "node-labels"
"""The end of the name of the ConfigMap that holds the rules."""


@dataclass(frozen=True)
class PoolLabels:
    """The labels of one pool's Nodes."""

    node_names: str
    """A regular expression."""
    labels: Mapping[str, str]
    pinned: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By the name of each pinned node, its own values of the labels that follow a machine."""

    def following(self, node: str | None = None) -> Mapping[str, str]:
        """Returns the labels that follow a machine, as this node has them, or else as a new one gets them."""
        return self.pinned.get(node or "", {key: value for key, value in self.labels.items() if follows_machine(key)})


def rules_of(pools: Sequence[NutanixPool]) -> dict[str, PoolLabels]:
    """Returns the labels that the file gives, by the first name of each pool."""
    return {
        each.pool.first_name: PoolLabels(f"^{each.node_names.pattern}$", each.pool.unsynced_labels) for each in pools
    }


def to_manifest(pools: Mapping[str, PoolLabels]) -> str:
    """Returns the NodeFeatureRule that sets these labels."""
    rules = []
    for name, pool in pools.items():
        others = [_node_name("NotIn", sorted(pool.pinned))] if pool.pinned else []
        if pool.labels or pool.pinned:
            rules.append(_rule(name, pool.labels, [_node_name("InRegexp", [pool.node_names]), *others]))
        shared = {key: value for key, value in pool.labels.items() if not follows_machine(key)}
        for node, own in sorted(pool.pinned.items()):
            rules.append(_rule(f"{name}/{node}", {**shared, **own}, [_node_name("In", [node])]))
    metadata = {"name": "gpufleet-pools"}
    return to_yaml(
        {
            "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
            "kind": "NodeFeatureRule",
            "metadata": metadata,
            "spec": {"rules": rules},
        }
    )


def from_config_map(config_map: Json | None) -> dict[str, PoolLabels]:
    """Reads back what `to_manifest` wrote."""
    rules = list_at(read_map(str(map_at(config_map, "data").get("manifest.yaml"))), "spec.rules")
    by_name = {str(value_at(rule, "name")): rule for rule in rules}
    pinned: dict[str, Json] = {}
    for name, rule in by_name.items():
        pool, _, node = name.partition("/")
        if node:
            own = {key: value for key, value in map_at(rule, "labels").items() if follows_machine(key)}
            pinned.setdefault(pool, {})[node] = own
    return {
        name: PoolLabels(_pattern_of(rule), map_at(rule, "labels"), pinned.get(name, {}))
        for name, rule in by_name.items()
        if "/" not in name
    }


def _rule(name: str, labels: Mapping[str, str], features: list[Json]) -> Json:
    return {"name": name, "labels": dict(labels), "matchFeatures": features}


def _node_name(operator: str, values: list[str]) -> Json:
    return {"feature": "system.name", "matchExpressions": {"nodename": {"op": operator, "value": values}}}


def _pattern_of(rule: Json) -> str:
    first = next(iter(list_at(rule, "matchFeatures")), None)
    return str(next(iter(list_at(first, "matchExpressions.nodename.value")), "^$"))
