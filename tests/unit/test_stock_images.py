"""Nodes with no image of their own. `make node-test` runs the installation under the real apt."""

import subprocess

import pytest

from tests.samples import GCP, IMAGE, PGP_KEY, bodies, cluster, edit, kubeadm_configs, reported

STOCK = {"machineDefaults": {"image": None, "os": "ubuntu-24.04"}}
MIRRORED = STOCK | {"packageMirror": "https://packages.invalid/k8s/"}
FAMILIES = "projects/ubuntu-os-cloud/global/images/family/"


def files_of(config):
    return {file["path"]: file["content"] for file in config.get("files", [])}


@pytest.mark.parametrize(
    ("changes", "path", "rule"),
    [
        ({"machineDefaults": {"image": None}}, "machineDefaults.image", "required"),
        ({"machineDefaults": {"image": None, "os": "rocky-9"}}, "machineDefaults.os", "os"),
        (STOCK | {"kubernetesVersion": "v1.37.0-rc.1"}, "kubernetesVersion", "version"),
        (STOCK | {"driver": {"source": "image"}}, "driver.source", "driver"),
        ({"packageMirror": "https://packages.invalid"}, "packageMirror", "packages"),
        (STOCK | {"packageMirror": "https://a:canary@packages.invalid"}, "packageMirror", "url"),
        (STOCK | {"packageMirror": "https://packages.invalid/ [trusted=yes]"}, "packageMirror", "url"),
        (STOCK | {"packageSigningKey": PGP_KEY}, "packageSigningKey", "packages"),
        (MIRRORED | {"packageSigningKey": "keys/mirror.asc"}, "packageSigningKey", "packages"),
        (MIRRORED | {"packageSigningKey": PGP_KEY.replace("PUBLIC", "PRIVATE")}, "packageSigningKey", "secret"),
    ],
)
def test_mistakes(changes, path, rule):
    assert reported(GCP, changes) == {(path, rule)}


def test_each_machine_boots_the_family_of_its_system_and_architecture_unless_it_has_an_image():
    pools = {
        "arm": {"machineType": "t2a-standard-4", "os": "ubuntu-22.04", "zones": ["us-central1-a"]},
        "gpu": {"image": IMAGE},
    }
    fleet = cluster(GCP, **STOCK, pools=pools)
    specs = [each["spec"]["template"]["spec"] for each in bodies(fleet, "GCPMachineTemplate")]
    assert [(each.get("imageFamily"), each.get("image")) for each in specs] == [
        (f"{FAMILIES}ubuntu-2404-lts-amd64", None),
        (f"{FAMILIES}ubuntu-2204-lts-arm64", None),
        (None, IMAGE),
    ]
    assert ["preKubeadmCommands" in each for each in kubeadm_configs(fleet)] == [True, True, False]


def test_only_kubernetes_own_key_is_trusted_unless_another_is_given():
    def source(**changes):
        files = files_of(kubeadm_configs(cluster(GCP, **changes))[1])
        return files["/etc/apt/sources.list.d/gpufleet.list"].split(), files.get("/etc/apt/keyrings/gpufleet.asc")

    (_, signer, url, _), key = source(**MIRRORED)
    assert (
        signer.endswith("234654DA9A296436]")
        and url == "https://packages.invalid/k8s/core:/stable:/v1.36/deb/"
        and not key
    )
    saved = PGP_KEY.replace("\n\n", "\nComment: {{ a }}\n\n").replace("\n", "\r\n")
    (_, signer, _, _), key = source(**MIRRORED, packageSigningKey=saved)
    assert (signer, key) == ("[signed-by=/etc/apt/keyrings/gpufleet.asc]", PGP_KEY)


def test_a_new_version_is_the_whole_upgrade():
    newer = STOCK | {"kubernetesVersion": "v1.37.1"}
    actions, refused = edit(GCP, STOCK, newer)
    assert actions["control-plane"] == actions["gpu"] == ["roll"] and not refused
    for config in kubeadm_configs(cluster(GCP, **newer)):
        assert " 1.37.1 https://pkgs.k8s.io/core:/stable:/v1.37/deb/" in config["preKubeadmCommands"][0]


def boot(folder, apt_get_install, **environment):
    """Runs a worker's commands up to kubeadm, with stand-ins for its programs. Returns whether kubeadm would run."""
    config = kubeadm_configs(cluster(GCP, **MIRRORED, packageSigningKey=PGP_KEY))[1]
    stand_ins = {
        "apt-get": f'cd {folder}; [ "$1" = update ] || {{ {apt_get_install}; }}',
        **dict.fromkeys(["apt-cache", "apt-mark", "sleep", "systemctl"], ":"),
    }
    files = files_of(config) | {f"/bin/{name}": f"#!/bin/sh\n{text}\n" for name, text in stand_ins.items()}
    for path, content in files.items():
        (file := folder / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
        file.chmod(0o755)
    script = "\n".join([*config["preKubeadmCommands"], "echo kubeadm"]).replace("/etc/", f"{folder}/etc/")
    environment["PATH"] = f"{folder}/bin:/usr/bin:/bin"
    return subprocess.run(["/bin/sh", "-c", script], env=environment, capture_output=True).stdout == b"kubeadm\n"


@pytest.mark.parametrize(("failures", "joins"), [(3, True), (10, False)])
def test_the_installation_is_tried_again_and_kubeadm_runs_only_after_it(failures, joins, tmp_path):
    assert boot(tmp_path, f"echo >>tries; [ $(wc -l <tries) -gt {failures} ]") == joins
    assert len((tmp_path / "tries").read_text()) == min(failures + 1, 10)


@pytest.mark.parametrize("needed", ["http://proxy.invalid", ""], ids=["only the proxy", "only directly"])
def test_with_a_proxy_for_https_alone_the_systems_archive_is_reached_either_way(needed, tmp_path):
    assert boot(tmp_path, f'[ "$http_proxy" = "{needed}" ]', https_proxy="http://proxy.invalid")
