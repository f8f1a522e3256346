"""Helm values for NVIDIA's GPU Operator, and the Secrets that go beside it."""

import json
from collections.abc import Sequence

from gpufleet.inputs.later import Text, when_known
from gpufleet.inputs.trees import Json, pruned
from gpufleet.inputs.yaml_writer import to_yaml
from gpufleet.nvidia.args import DriverSource
from gpufleet.nvidia.driver import Driver
from gpufleet.nvidia.sharing import GPU_RESOURCE, NodeGpus

NAMESPACE = "gpu-operator"
_LICENSE_SECRET = "licensing-config"
_PULL_SECRET = "driver-repository"
# Naming each pool's taints here would restart every pool's driver whenever one of them changed.
_EVERY_TAINT = [{"operator": "Exists"}]


def operator_values(driver: Driver, nodes: Sequence[NodeGpus], *, with_nfd: bool) -> Json:
    """`with_nfd` is false where the cluster already runs node-feature-discovery."""
    nfd = {"worker": {"tolerations": _EVERY_TAINT}}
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
    }


def _plugin_configs(nodes: Sequence[NodeGpus]) -> dict[str, str]:
    slices = {node.plugin_config: node.time_slices for node in nodes if node.plugin_config}
    configs = {"whole": to_yaml({"version": "v1"})}
    for name, count in sorted(slices.items()):
        resources = [{"name": GPU_RESOURCE, "replicas": count}]
        configs[name] = to_yaml({"version": "v1", "sharing": {"timeSlicing": {"resources": resources}}})
    return configs
