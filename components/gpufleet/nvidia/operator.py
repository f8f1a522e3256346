"""Helm values for NVIDIA's GPU Operator, and the Secrets that go beside it."""

import json
from collections.abc import Mapping, Sequence

from gpufleet.nvidia.args import DriverSource
from gpufleet.nvidia.driver import Driver
from gpufleet.nvidia.sharing import GPU_RESOURCE, NodeGpus
from gpufleet.values.outputs import Text, when_known
from gpufleet.values.trees import Json, digest, list_at, merged, pruned, value_at
from gpufleet.values.yaml_writer import to_yaml

NAMESPACE = "gpu-operator"
CONFIG_SOURCE = "RUNTIME_CONFIG_SOURCE"
_CHECKSUM = "SHARING_CHECKSUM"
_LICENSE_SECRET = "licensing-config"
_PULL_SECRET = "driver-repository"
# Naming each pool's taints here would restart every pool's driver whenever one of them changed.
_EVERY_TAINT = [{"operator": "Exists"}]
_CONTROL_PLANE = [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"}]


def operator_values(driver: Driver, nodes: Sequence[NodeGpus], *, with_nfd: bool) -> Json:
    """The chart's values. `with_nfd` is false where the cluster already runs node-feature-discovery."""
    # NFD's garbage collector would have nowhere to run if every pool were tainted.
    nfd = {"worker": {"tolerations": _EVERY_TAINT}, "gc": {"tolerations": _CONTROL_PLANE}}
    return pruned(
        {
            "driver": _driver_values(driver),
            "daemonsets": {"tolerations": _EVERY_TAINT},
            "devicePlugin": {
                "config": {"create": True, "name": "sharing", "default": "whole", "data": _plugin_configs(nodes)}
            },
            # With one profile per node, MIG instances are advertised as plain nvidia.com/gpu.
            "mig": {"strategy": "single"},
            # A VM cannot reset its GPU, so entering MIG mode can take a reboot.
            "migManager": {"env": [{"name": "WITH_REBOOT", "value": "true"}]},
            "psa": {"enabled": True},
            "nfd": {"enabled": with_nfd},
            "node-feature-discovery": nfd if with_nfd else None,
        }
    )


def with_required_env(values: Json, nodes: Sequence[NodeGpus]) -> Json:
    """Adds our variables once the user's values are merged in, since a list of theirs would replace ours."""
    # By default the toolkit gives its drop-in the version of `containerd config dump`. That can be newer than the
    # root config's, and containerd then refuses to start.
    values = _with_env(values, "toolkit", CONFIG_SOURCE, "file")
    if any(node.pool_config for node in nodes):
        # The device plugin reads its config only when it starts. Restarting it disturbs no running Pod.
        checksum = when_known(value_at(values, "devicePlugin.config.data"), digest)
        values = _with_env(values, "devicePlugin", _CHECKSUM, checksum)
    return values


def with_driver_env(values: Json, variables: Mapping[str, str]) -> Json:
    """For the container that builds the driver, which downloads the kernel's headers."""
    for name, value in variables.items() if value_at(values, "driver.enabled", True) else ():
        values = _with_env(values, "driver", name, value)
    return values


def with_plugin_configs(values: Json, configs: Json) -> Json:
    """The values with these device plugin configs in place of any of the same names."""
    data = merged(value_at(values, "devicePlugin.config.data"), configs)
    env = [
        {**entry, "value": digest(data)} if value_at(entry, "name") == _CHECKSUM else entry
        for entry in list_at(values, "devicePlugin.env")
    ]
    return dict(merged(values, {"devicePlugin": {"config": {"data": data}, **({"env": env} if env else {})}}))


def restarts_drivers(values: Json) -> bool:
    """Whether the operator restarts running drivers when their settings change, which evicts GPU Pods."""
    return bool(value_at(values, "driver.upgradePolicy.autoUpgrade", True))


def env_of(values: Json, component: str) -> Json:
    named = (entry for entry in list_at(values, f"{component}.env") if isinstance(entry, dict))
    return {entry["name"]: entry.get("value") for entry in named if isinstance(entry.get("name"), str)}


def _with_env(values: Json, component: str, name: str, value: Text) -> Json:
    entries = value_at(values, f"{component}.env", [])
    if name in env_of(values, component) or not isinstance(entries, list):
        return values
    return dict(merged(values, {component: {"env": [*entries, {"name": name, "value": value}]}}))


def driver_secrets(driver: Driver) -> Text | None:
    """A manifest with the licence and the pull Secret, for the workload cluster."""
    if driver.license_token is None and driver.repository_login is None:
        return None

    def secret(name: str, kind: str, data: Json) -> Json:
        metadata = {"name": name, "namespace": NAMESPACE}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "stringData": data}

    def manifest(known: Json) -> str:
        objects = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}]
        if token := known["token"]:
            files = {"gridd.conf": "FeatureType=1\n", "client_configuration_token.tok": token}
            objects.append(secret(_LICENSE_SECRET, "Opaque", files))
        if login := known["login"]:
            host = (driver.repository or "nvcr.io").partition("/")[0]
            config = json.dumps({"auths": {host: {key: login[key] for key in ("username", "password")}}})
            objects.append(secret(_PULL_SECRET, "kubernetes.io/dockerconfigjson", {".dockerconfigjson": config}))
        return to_yaml(*objects)

    return when_known({"token": driver.license_token, "login": driver.repository_login}, manifest)


def _driver_values(driver: Driver) -> Json:
    if driver.source is DriverSource.IMAGE:
        return {"enabled": False}
    licensing = {"secretName": _LICENSE_SECRET, "nlsEnabled": True}
    return {
        "enabled": True,
        "version": driver.version,
        "repository": driver.repository,
        "imagePullSecrets": [_PULL_SECRET] if driver.repository_login else None,
        "licensingConfig": None if driver.license_token is None else licensing,
        # Without this, every node gets the driver image of the first node's operating system.
        "nvidiaDriverCRD": {"enabled": True},
        # The operator's own upgrade evicts GPU Pods. Without it, a new version reaches only new nodes.
        "upgradePolicy": {"autoUpgrade": False},
    }


def _plugin_configs(nodes: Sequence[NodeGpus]) -> dict[str, str]:
    """The device plugin's configs by name. A pool has the shared one too, which some of its nodes may name."""
    shares = {
        name: ("timeSlicing", node.time_slices)
        for node in nodes
        for name in (node.shared_config, node.pool_config)
        if name
    }
    shares |= {node.mps_config: ("mps", node.mps_clients) for node in nodes if node.mps_config}
    configs = {}
    for name, (method, count) in {"whole": ("timeSlicing", 1), **dict(sorted(shares.items()))}.items():
        sharing = {method: {"resources": [{"name": GPU_RESOURCE, "replicas": count}]}}
        configs[name] = to_yaml({"version": "v1", **({"sharing": sharing} if count > 1 else {})})
    return configs
