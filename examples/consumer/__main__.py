"""A GPU cluster from gpufleet, and a ConfigMap inside it."""

import pulumi
import pulumi_kubernetes as kubernetes

import gpufleet

config = pulumi.Config()
management = kubernetes.Provider(
    "management",
    context=config.require("managementContext"),
    cluster_identifier="management",
    upsert_existing_objects=True,
)
credentials = config.get_secret("googleKey")
args: gpufleet.GcpClusterArgs = {
    "project": config.require("project"),
    "region": "us-central1",
    "namespace": config.get("namespace", "default"),
    "kubernetes_version": "v1.36.8",
    "deletion_protection": config.get_bool("protect", True),
    "machine_defaults": {
        "image": pulumi.Output.concat("capi-ubuntu-2404-", "v1-36-8"),
        "os": "ubuntu-24.04",
        "zones": ["us-central1-a"],
    },
    "pools": {"l4": {"gpu": {"type": "l4"}, "provisioning": gpufleet.Provisioning.SPOT}},
}
if credentials is not None:
    args["credentials"] = {"service_account_key": credentials}
cluster = gpufleet.GcpCluster("train", args, pulumi.ResourceOptions(provider=management))

workload = kubernetes.Provider("workload", kubeconfig=cluster.kubeconfig, cluster_identifier="train")
kubernetes.core.v1.ConfigMap(
    "greeting",
    metadata={"name": "greeting", "namespace": "default"},
    data={"from": "another stack"},
    # It goes with the cluster.
    opts=pulumi.ResourceOptions(provider=workload, retain_on_delete=True),
)
pulumi.export("kubeconfig", cluster.kubeconfig)
