"""Small valid stack entries, which tests then vary."""

import copy
import json
import os
from pathlib import Path

import pytest
import yaml

from gpufleet.checks.report import Report
from gpufleet.config.stack_config import StackConfig
from gpufleet.fleet.check import check_fleet
from gpufleet.fleet.comparison import compare_fleets
from gpufleet.values.trees import merged

ROOT = Path(__file__).parent.parent
CANARY = 'canary-"p\\ass #w0rd$'
ENCRYPTED = {"secure": "placeholder"}
IMAGE = "projects/acme-ml/global/images/capi-ubuntu-2404-v1-36-8"
PRISM = {"url": "https://prism.invalid:9440", "credentials": "prism"}
SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
PGP_KEY = "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nQ2FuYXJ5\n=AAAA\n-----END PGP PUBLIC KEY BLOCK-----\n"
CERTIFICATE = yaml.safe_load((ROOT / "tests/released/format-1/nutanix.yaml").read_text())["config"][
    "gpufleet:nutanixImages"
]["imported"]["prism"]["caBundle"]
NUTANIX_MACHINE = {"prismElement": "pe-1", "subnets": ["vlan-10"], "image": "ubuntu-2404-kube-v1.36.8"}
NUTANIX_VM = {"prism": PRISM, **NUTANIX_MACHINE, "allow": ["unverified-tls"]}


def varied(base, changes):
    return copy.deepcopy(merged(base, changes))


def gcp_cluster(**changes):
    base = {
        "project": "acme-ml",
        "region": "us-central1",
        "kubernetesVersion": "v1.36.8",
        "machineDefaults": {"image": IMAGE},
        "pools": {"gpu": {"gpu": {"type": "l4"}, "zones": ["us-central1-a"]}},
    }
    return varied(base, changes)


def nutanix_cluster(**changes):
    base = {
        "kubernetesVersion": "v1.36.8",
        "prism": {**PRISM, "addonCredentials": "addons"},
        "liveChecks": False,
        "controlPlaneEndpoint": {"host": "10.0.0.50"},
        "machineDefaults": NUTANIX_MACHINE,
        "pools": {"gpu": {"gpu": {"name": "Ampere 40"}}},
    }
    return varied(base, changes)


def config(**sections):
    sections.setdefault("credentials", {"prism": {"username": "admin", "password": CANARY}})
    if isinstance(sections["credentials"], dict):
        sections["credentials"] = {"addons": {"username": "addons", "password": CANARY}, **sections["credentials"]}
    return {"kubernetes:context": "management", **{f"gpufleet:{key}": value for key, value in sections.items()}}


def checked(**sections):
    """The fleet and its report."""
    report = Report()
    return check_fleet(StackConfig(config(**sections), ["gpufleet:credentials"]), report), report


def problems(report, severity="error"):
    return {(one.dotted_path, one.rule) for one in report.problems if one.severity == severity}


def valid(**sections):
    fleet, report = checked(**sections)
    assert not report.failed, [str(problem) for problem in report.problems]
    return fleet


CLUSTERS = {"gcpClusters": gcp_cluster, "nutanixClusters": nutanix_cluster}
GCP, NUTANIX = CLUSTERS


def cluster(section, **changes):
    """A fleet of one valid cluster, named c."""
    return valid(**{section: {"c": CLUSTERS[section](**changes)}})


def reported(section, changes, severity="error"):
    """The paths within one cluster, and the rules, of its problems. No message may quote the canary."""
    report = checked(**{section: {"c": CLUSTERS[section](**changes)}})[1]
    assert "canary" not in str(report.problems)
    assert severity == "error" or not report.failed, list(map(str, report.problems))
    return {(path.removeprefix(f"{section}.c."), rule) for path, rule in problems(report, severity)}


def changes_between(old, new):
    comparison = compare_fleets(old, new)
    return [*comparison.changes, *comparison.in_place]


def refusals_between(old, new):
    return compare_fleets(old, new).refusals


def edit(section, before, after):
    """What `diff` says of an edit: by name the actions, and the paths and rules of its refusals."""
    old, new = cluster(section, **before), cluster(section, **after)
    actions = {change.name.removeprefix("c/"): list(map(str, change.actions)) for change in changes_between(old, new)}
    refused = {(each.dotted_path.removeprefix(f"{section}.c."), each.rule) for each in refusals_between(old, new)}
    return actions, refused


def kubeadm_configs(fleet):
    """The control plane's, and then each pool's."""
    planes = [body["spec"]["kubeadmConfigSpec"] for body in bodies(fleet, "KubeadmControlPlane")]
    return planes + [body["spec"]["template"]["spec"] for body in bodies(fleet, "KubeadmConfigTemplate")]


def caren_config(fleet):
    return bodies(fleet, "Cluster")[0]["spec"]["topology"]["variables"][0]["value"]


def entry(fleet, section):
    (found,) = (each for each in fleet.entries if each.section.key == section)
    return found


def bodies(fleet, kind):
    return [item.body for cluster in fleet.clusters for item in cluster.objects if item.kind == kind]


def write_stack(path, **sections):
    """Writes a stack file, whose passwords look encrypted unless the caller gives the credentials."""
    if "credentials" not in sections:
        logins = {"prism": "admin", "addons": "addons"}
        sections["credentials"] = {name: {"username": user, "password": ENCRYPTED} for name, user in logins.items()}
    values = config(**sections)
    values["gpufleet:credentials"] = sections["credentials"]
    path.write_text(json.dumps({"config": values}, indent=2))
    return path


def reference_data(name):
    """A folder of upstream material that is not part of this repository."""
    folder = Path(os.environ.get("GPUFLEET_REFERENCE_DATA", ROOT.parent / "shared")) / name
    if not folder.is_dir():
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing(f"{folder} is missing; docs/contributing.md says how to get it")
    return folder
