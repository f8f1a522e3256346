"""The guard of the metadata server, as it is declared. `make node-test` runs it, with nginx, on a real node."""

import yaml

from tests.samples import GCP, bodies, cluster, edit, kubeadm_configs

ADOPTED = {"adopt": {"pools": {"gpu": {}}}, "pools": {"gpu": {"bootDisk": {"type": "pd-balanced"}}}}


def delivered(fleet):
    (holder,) = (each for each in bodies(fleet, "ConfigMap") if each["metadata"]["name"] == "c-metadata-guard")
    items = yaml.safe_load_all(holder["data"]["manifest.yaml"])
    return {(item["kind"], item["metadata"]["name"]): item for item in items}


def test_every_node_is_closed_from_its_boot_and_has_a_guard_whatever_its_taints():
    fleet = cluster(GCP)
    assert all("! --dport 53 -j DROP" in spec["bootCommands"][0] for spec in kubeadm_configs(fleet))
    pods = [item["spec"]["template"]["spec"] for (kind, _), item in delivered(fleet).items() if kind == "DaemonSet"]
    assert [(pod["hostNetwork"], pod["tolerations"]) for pod in pods] == [(True, [{"operator": "Exists"}])] * 2


def test_only_a_workers_pods_get_its_token():
    configs = {name: item["data"] for (kind, name), item in delivered(cluster(GCP)).items() if kind == "ConfigMap"}
    assert '"~^account\\?" 1;' in configs["metadata-guard"]["nginx.conf"]
    assert '"~^account\\?" 0;' in configs["metadata-guard-control-plane"]["nginx.conf"]


def test_an_adopted_cluster_takes_the_guard_with_no_roll():
    actions, refused = edit(GCP, ADOPTED, ADOPTED | {"addons": {"metadataGuard": {"enabled": True}}})
    assert refused == set() and not any("roll" in each for each in actions.values())
    assert actions["metadata-guard (add-on)"] == ["create"]
