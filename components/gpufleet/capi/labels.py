"""Node labels and taints, and the routes by which they reach a Node."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gpufleet.capi.args import TaintArgs, TaintEffect
from gpufleet.checks.names import is_dns_name
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.steward import names
from gpufleet.values.trees import Json
from gpufleet.values.wording import quoted

POOL_LABEL = names.POOL
DEPLOYMENT_LABEL = "cluster.x-k8s.io/deployment-name"
TOPOLOGY_POOL_LABEL = "topology.cluster.x-k8s.io/deployment-name"
CONTROL_PLANE_LABEL = "cluster.x-k8s.io/control-plane"
MACHINE_SET_LABEL = "cluster.x-k8s.io/set-name"
_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_NAME_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
# The node controller and Cluster API add and remove taints under these themselves.
_SYSTEM_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    names.SHARING_TAINT,
)


@dataclass(frozen=True, order=True)
class Taint:
    key: str
    value: str = ""
    effect: TaintEffect = TaintEffect.NO_SCHEDULE

    @property
    def manifest(self) -> Json:
        return {"key": self.key, **({"value": self.value} if self.value else {}), "effect": self.effect.value}

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}"


def in_domain(key: str, *domains: str) -> bool:
    prefix = key.rpartition("/")[0]
    return any(prefix == domain or prefix.endswith(f".{domain}") for domain in domains)


def is_synced(key: str) -> bool:
    """Whether Cluster API copies this label from a Machine to its Node, which rolls nothing."""
    return key.startswith("node-role.kubernetes.io/") or in_domain(
        key, "node-restriction.kubernetes.io", "node.cluster.x-k8s.io"
    )


def resolve_labels(labels: Mapping[str, str], ours: Mapping[str, str], at: At) -> dict[str, str]:
    for key, value in labels.items():
        _check_pair(key, value, at[key], at[key], Rule.LABEL)
        if ours.get(key, value) != value:
            at[key].error(Rule.LABEL, f"gpufleet sets this label to {quoted(ours[key])}; remove it")
        elif in_domain(key, "gpufleet") and key not in ours:
            at[key].error(Rule.LABEL, "gpufleet keeps this prefix for labels of its own; use another")
        elif key == "node-role.kubernetes.io/control-plane":
            at[key].error(Rule.LABEL, "Cluster API would take these workers for control-plane nodes; remove it")
    return dict(sorted({**labels, **ours}.items()))


def resolve_cluster_labels(labels: Mapping[str, str], at: At) -> dict[str, str]:
    for key, value in labels.items():
        _check_pair(key, value, at[key], at[key], Rule.LABEL)
        if in_domain(key, "cluster.x-k8s.io"):
            at[key].error(Rule.LABEL, "Cluster API and our add-ons go by labels in this domain; use one of your own")
    return dict(sorted(labels.items()))


def resolve_taints(args: Iterable[TaintArgs], ours: Iterable[Taint], at: At) -> tuple[Taint, ...]:
    taints: dict[tuple[str, TaintEffect], Taint] = {}
    for index, entry in enumerate(args):
        taint = Taint(**entry)
        _check_pair(taint.key, taint.value, at[index].key, at[index].value, Rule.TAINT)
        if taint.key.startswith(_SYSTEM_TAINTS):
            at[index].key.error(Rule.TAINT, f"Kubernetes manages {quoted(taint.key)} itself; use a key of your own")
        if taints.setdefault((taint.key, taint.effect), taint) is not taint:
            at[index].error(Rule.TAINT, f"{quoted(taint.key)} has this effect twice; keep one")
    for taint in ours:
        taints.setdefault((taint.key, taint.effect), taint)
    return tuple(sorted(taints.values()))


def joined(labels: Mapping[str, str]) -> str:
    """`k=v,k=v`, as kubelet and the autoscaler read labels."""
    return ",".join(f"{key}={value}" for key, value in sorted(labels.items()))


def split_labels(text: str) -> dict[str, str]:
    return {key: value for key, _, value in (pair.partition("=") for pair in text.split(",")) if key}


def label_fault(key: str, value: str) -> str | None:
    return _key_fault(key) or _value_fault(value)


def _key_fault(key: str) -> str | None:
    prefix, slash, name = key.rpartition("/")
    if _NAME.fullmatch(name) and (not slash or is_dns_name(prefix)):
        return None
    return f"{quoted(key)} is not a valid key; use an optional domain and '/', then {_NAME_RULE}"


def _value_fault(value: str) -> str | None:
    return None if not value or _NAME.fullmatch(value) else f"{quoted(value)} is not a valid value; use {_NAME_RULE}"


def _check_pair(key: str, value: str, key_at: At, value_at: At, rule: Rule) -> None:
    for fault, at in (_key_fault(key), key_at), (_value_fault(value), value_at):
        if fault:
            at.reject(rule, fault)
