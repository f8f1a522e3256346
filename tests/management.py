"""A management cluster in memory, which whole stacks are run against on Pulumi's mocks.

It stores what a run declares, and replaces a set's machines exactly when Cluster API would. The end-to-end suite holds
the same behaviour to the real controllers.
"""

import base64
import collections
import contextlib
import copy
import itertools
import re
from types import SimpleNamespace
from unittest import mock

import yaml

from gpufleet.capi.labels import CONTROL_PLANE_LABEL, DEPLOYMENT_LABEL, MACHINE_SET_LABEL, TOPOLOGY_POOL_LABEL
from gpufleet.capi.objects import CLUSTER_LABEL
from gpufleet.checks.cloud_errors import CloudError
from gpufleet.gcp.group.batches import LiveGroup
from gpufleet.nutanix.prism.client import NotFoundError
from gpufleet.values.trees import digest, list_at, merged, value_at
from tests import recorder
from tests.samples import ROOT

_uids = itertools.count()
_IN_PLACE_UNDER_CAREN = {"addons": None, "dns": None, "controlPlane": {"autoRenewCertificates": None}}
_OF_THE_PLANE_ALONE = dict.fromkeys(("controlPlane", "encryptionAtRest", "extraAPIServerCertSANs", "nutanix"))


class Api:
    """What `KubernetesApi` offers a run. `faults` holds, by kind, an error that reading it raises."""

    def __init__(self, items=(), faults=None):
        self.config, self.items, self.faults = {}, list(items), faults or {}
        self.reads = collections.Counter()
        self.served = {}
        """By version, the kinds of the infrastructure group. The first version is the preferred one."""
        self.pods = []
        """Those of the workload cluster, or None if that cannot be read."""

    def objects(self, api_version, kind, namespace):
        self.reads[kind] += 1
        if fault := self.faults.get(kind):
            raise fault
        return copy.deepcopy([each for each in self.of(kind) if namespace in (None, each["metadata"]["namespace"])])

    def config_map(self, namespace, name):
        return {"metadata": {"uid": "record"}}

    def has_secret(self, namespace, name):
        return bool(self.named("Secret", name))

    def workload(self, namespace, cluster):
        if self.pods is None:
            raise CloudError("it could not be reached")
        return SimpleNamespace(running_pods=lambda: self.pods)

    def preferred_version(self, group):
        return next(iter(self.served), None)

    def kinds_in(self, api_version):
        return self.served[api_version.partition("/")[2]]

    def of(self, kind):
        return [each for each in self.items if each["kind"] == kind]

    def named(self, kind, name):
        return next((each for each in self.of(kind) if each["metadata"]["name"] == name), None)


class Management(Api):
    def __init__(self, rows=None, folder=ROOT):
        """`rows` are the resources that an earlier release declared."""
        super().__init__()
        self.folder, self.outputs, self.finishes_rollouts = folder, {}, True
        self.finishes_upgrades = True
        self.store(rows or {})
        for urn, row in (rows or {}).items():
            if re.search(r"(Image|InstanceTemplate)::", urn) and (inputs := row["inputs"]):
                name = urn.rpartition("::")[2]
                of_template = {"metadata": inputs.get("metadata"), "self_link": f"https://compute.invalid/{name}"}
                stored = {"image_name": inputs["name"]} if "Image::" in urn else of_template
                self.outputs.setdefault(name, {}).update(stored)

    def up(self, values, **options):
        """Runs a stack and stores what it declares. The result also has the sets that lost a machine, as `rolled`."""
        result, before = self.run(values, **options), self.machines()
        self.outputs = merged(self.outputs, result.outputs)
        self.store(recorder.rows_of(result))
        after = self.machines()
        result.rolled = {name for name in before.keys() & after.keys() if before[name] - after[name]}
        return result

    def run(self, values, **options):
        """Runs a stack, and stores nothing."""
        entries = [name for key in values if key.endswith("Clusters") for name in values[key]]
        records = {f"{name}/identity": {"metadata": {"name": name, "uid": "record"}} for name in entries}
        with self.in_use():
            silenced = ["gpufleet.fleet.check.Fleet.check_live"]
            return recorder.run(values, self.folder, silenced, stored=merged(self.outputs, records), **options)

    @contextlib.contextmanager
    def in_use(self):
        with (
            mock.patch("gpufleet.pulumi_internals.is_mocked", return_value=False),
            mock.patch("gpufleet.management.preflight.management.KubernetesApi", return_value=self),
            # No cloud stands behind this cluster.
            mock.patch("gpufleet.nutanix.vm.safeguards.read_vm", side_effect=NotFoundError("no such VM")),
            mock.patch("gpufleet.gcp.group.order.Compute"),
            mock.patch("gpufleet.gcp.group.order.LiveGroup.read", return_value=LiveGroup(0, {}, None)),
            mock.patch("gpufleet.management.apply.wait.Wait.begin"),
            mock.patch("gpufleet.management.apply.wait.Wait.until_filled"),
            mock.patch("gpufleet.management.apply.wait.Wait.until_ready", return_value=None),
            mock.patch("gpufleet.management.apply.wait.Wait.until_upgraded", return_value=self.finishes_upgrades),
        ):
            yield

    @staticmethod
    def text_of(secret):
        """What a Secret holds, and what any Secrets inside a manifest of its own do."""
        text = "".join(base64.b64decode(value).decode() for value in secret.get("data", {}).values())
        inner = yaml.safe_load_all(text) if "manifest.yaml" in secret.get("data", {}) else ()
        return text + "".join(Management.text_of(each) for each in inner if each["kind"] == "Secret")

    def machines(self):
        """The names of the machines of each set: a control plane, a MachineDeployment or a topology's pool."""
        found = collections.defaultdict(set)
        for machine in self.of("Machine"):
            found[machine["set"]].add(machine["metadata"]["name"])
        return found

    def store(self, rows):
        kept = [each for each in self.items if each["kind"].endswith(("Template", "Machine"))]
        earlier = {_key(each): each for each in self.items}
        stored = {_key(each): each for each in kept}
        for urn, row in sorted(rows.items(), key=lambda pair: "Patch::" in pair[0]):
            if "$kubernetes:" not in urn or "metadata" not in (body := copy.deepcopy(row["inputs"])):
                continue
            key = _key(body)
            if text := body.pop("stringData", None):
                body["data"] = {name: base64.b64encode(value.encode()).decode() for name, value in text.items()}
            is_record = key[2].endswith("-identity")
            if key in earlier and is_record:
                body = earlier[key]
            if key[0] == "GCPMachineTemplate" and key in earlier and earlier[key]["spec"] != _integers(body["spec"]):
                assert row["options"].get("replaceOnChanges"), f"CAPG refuses to change {key}"
            body["metadata"]["uid"] = "record" if is_record else f"uid-{digest(body.get('spec'))}"
            stored[key] = _integers(merged(stored[key], body) if "Patch::" in urn else body)
        self.items = list(stored.values())
        self.reconcile()

    def reconcile(self):
        """Gives each set one machine of its present spec, and removes the others unless rollouts are stuck."""
        wanted = list(self._sets())
        for name, cluster, labels, spec, template in wanted:
            generation = f"{name.replace('/', '-')}-{digest(spec)}"
            if not any(each["generation"] == generation for each in self.of("Machine")):
                self._add_machine(name, generation, cluster, labels, spec, template)
            for machine in self.of("Machine") if self.finishes_rollouts else ():
                if machine["set"] == name and machine["generation"] != generation:
                    self.remove_machine(machine["metadata"]["name"])
        for machine in self.of("Machine"):
            if machine["set"] not in [each[0] for each in wanted]:
                self.remove_machine(machine["metadata"]["name"])

    def remove_machine(self, name):
        self.items = [each for each in self.items if not (each["kind"].endswith("Machine") and _key(each)[2] == name)]

    def _sets(self):
        for owner in self.of("MachineDeployment"):
            name, spec = owner["metadata"]["name"], owner["spec"]["template"]["spec"]
            fields = {key: spec.get(key) for key in ("version", "infrastructureRef", "bootstrap")}
            labels = owner["spec"]["template"]["metadata"].get("labels", {})
            yield name, owner, labels | {DEPLOYMENT_LABEL: name}, fields, spec["infrastructureRef"]
        for owner in self.of("KubeadmControlPlane"):
            spec = owner["spec"]
            reference = spec["machineTemplate"]["spec"]["infrastructureRef"]
            fields = {"version": spec["version"], "machine": reference, "bootstrap": spec["kubeadmConfigSpec"]}
            yield owner["metadata"]["name"], owner, {CONTROL_PLANE_LABEL: ""}, fields, reference
        for owner in (each for each in self.of("Cluster") if "topology" in each["spec"]):
            name, topology = owner["metadata"]["name"], owner["spec"]["topology"]
            config = merged(topology["variables"][0]["value"], _IN_PLACE_UNDER_CAREN) | {"version": topology["version"]}
            yield f"{name}-control-plane", owner, {CONTROL_PLANE_LABEL: ""}, config, None
            for pool in list_at(topology, "workers.machineDeployments"):
                fields = merged(config, _OF_THE_PLANE_ALONE) | {
                    key: pool.get(key) for key in ("variables", "failureDomain")
                }
                labels = value_at(pool, "metadata.labels", {}) | {TOPOLOGY_POOL_LABEL: pool["name"]}
                yield f"{name}-{pool['name']}", owner, labels, fields, None

    def _add_machine(self, of_set, generation, owner, labels, spec, reference):
        name = f"{generation}-{next(_uids)}"
        labels = {CLUSTER_LABEL: owner["metadata"]["labels"][CLUSTER_LABEL], **labels}
        if CONTROL_PLANE_LABEL not in labels:
            labels[MACHINE_SET_LABEL] = generation
        metadata = {"name": name, "namespace": owner["metadata"]["namespace"], "labels": labels}
        own = {"version": spec["version"], "infrastructureRef": {"name": name}}
        machine = {"kind": "Machine", "metadata": metadata, "spec": own, "status": {"nodeRef": {"name": name}}}
        self.items.append(machine | {"set": of_set, "generation": generation})
        if reference and (template := self.named(reference["kind"], reference["name"])):
            annotations = {"cluster.x-k8s.io/cloned-from-name": reference["name"]}
            self.items.append(
                {
                    "apiVersion": template["apiVersion"],
                    "kind": "GCPMachine",
                    "metadata": metadata | {"annotations": annotations},
                    "spec": copy.deepcopy(value_at(template, "spec.template.spec")),
                }
            )


def _key(item):
    return item["kind"], item["metadata"]["namespace"], item["metadata"]["name"]


def _integers(tree):
    """Pulumi sends every number as a float, and an API server stores a whole one as an integer."""
    if isinstance(tree, dict):
        return {key: _integers(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return list(map(_integers, tree))
    return int(tree) if isinstance(tree, float) and tree.is_integer() else tree
