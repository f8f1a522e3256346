"""A Pulumi project in a scratch folder, run by the real engine against the sandbox."""

import base64
import contextlib
import json
import os
import re
import secrets
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
import yaml

from gpufleet.values.trees import merged
from sandbox.handle import CONTEXT
from sandbox.processes import wait_for
from sandbox.smoke import Kubectl
from sandbox.stand_in_class import install_class
from tests import samples
from tests.releases import check_out

CAPI = "/apis/cluster.x-k8s.io/v1beta2"
HINT = "capacity.cluster-autoscaler.kubernetes.io/"
# The engine's own warnings about the sandbox's build of the Kubernetes provider.
ABOUT_THE_PROVIDER = "pulumi-resource-kubernetes|resource plugin kubernetes"
ZONE, OTHER_ZONE = "us-central1-a", "us-central1-b"
# For tests that are not about GPUs, and need not wait for the operator.
NO_OPERATOR = {"addons": {"gpuOperator": {"enabled": False}}, "controlPlane": {"zones": [ZONE]}}
PROGRAM = (samples.ROOT / "__main__.py").read_text()
# Pulumi shows a user no step of these.
ENGINES_OWN = ("pulumi:pulumi:Stack", "pulumi:providers:pulumi")
# Kubernetes writes these, and they would go with the namespace.
NOT_OURS = ("events", "namespaces")


@dataclass
class Run:
    code: int
    output: str
    events: str

    @property
    def steps(self):
        """Each change that the engine made or planned, as `operation Kind name`."""
        return set(self.order)

    @property
    def warnings(self):
        events = (json.loads(line).get("diagnosticEvent", {}) for line in self.events.splitlines())
        return [
            each["message"]
            for each in events
            if each.get("severity") == "warning" and not re.search(ABOUT_THE_PROVIDER, each["message"])
        ]

    @property
    def order(self):
        steps = []
        for line in self.events.splitlines():
            step = json.loads(line).get("resourcePreEvent", {}).get("metadata")
            if step and step["op"] in ("create", "update", "delete", "replace") and step["type"] not in ENGINES_OWN:
                steps.append(f"{step['op']} {step['type'].rpartition(':')[2]} {step['urn'].rpartition('::')[2]}")
        return steps


class Stack:
    """Each has a namespace and a simulated Google project of its own, both called `self.id`."""

    def __init__(self, sandbox, folder, program=PROGRAM, virtualenv=sys.prefix, pulumi=None, prepare=None, name="test"):
        self.sandbox, self.folder, self.id = sandbox, folder, f"t{secrets.token_hex(4)}"
        self.api, self.prism = sandbox.management, f"https://{self.id}.invalid:9440"
        self.file = folder / f"Pulumi.{name}.yaml"
        self.transcript = []
        self.is_destroyed = False
        self._pulumi = str(pulumi or sandbox.folder / "bin/pulumi")
        (folder / "state").mkdir()
        self.environment = sandbox.environment | {
            "PULUMI_BACKEND_URL": (folder / "state").as_uri(),
            "PULUMI_DEBUG_COMMANDS": "true",
        }
        runtime = {"name": "python", "options": {"virtualenv": str(virtualenv)}}
        (folder / "Pulumi.yaml").write_text(json.dumps({"name": "gpufleet", "runtime": runtime}))
        (folder / "__main__.py").write_text(program)
        self.api.create("/api/v1/namespaces", {"metadata": {"name": self.id}})
        self._fixtures = set()
        if prepare:
            prepare(self)
            self._fixtures = self._everything()
        self.pulumi("stack", "init", name)
        self.set({"kubernetes:context": CONTEXT})

    def set(self, changes):
        """Merge into the stack's config. None removes a key."""
        content = yaml.safe_load(self.file.read_text())
        self.file.write_text(yaml.safe_dump(merged(content, {"config": changes}), sort_keys=False))

    def set_secret(self, path, value):
        self.pulumi("config", "set", "--secret", "--path", path, stdin=value)

    def add_gcp_cluster(self, **changes):
        own = {"project": self.id, "namespace": self.id, "deletionProtection": False, "createTimeoutSeconds": 300}
        # Both are quicker than the defaults, and many tests are about faults that a live check would find first.
        own |= {"deleteTimeoutSeconds": 300, "controlPlane": {"replicas": 1}, "liveChecks": False}
        self.edit_gcp(**merged(samples.gcp_cluster(**own), changes))

    def nutanix_cluster(self, **changes):
        """On a Prism Central of its own, since two clusters on one may not share a name or an address."""
        return samples.nutanix_cluster(**{"prism": {"url": self.prism}, "namespace": self.id} | changes)

    def set_prism_logins(self, password=samples.CANARY):
        """CAPX's login and the add-ons', which have one password."""
        for name, username in ("prism", "admin"), ("addons", "addons"):
            self.set({"gpufleet:credentials": {name: {"username": username}}})
            self.set_secret(f"gpufleet:credentials.{name}.password", password)

    def edit_gcp(self, **changes):
        self.set({"gpufleet:gcpClusters": {"train": changes}})

    def edit_pool(self, name, **changes):
        self.edit_gcp(pools={name: changes})

    def start(self, *arguments):
        """As a shell starts a job: in a process group of its own."""
        return subprocess.Popen(
            [self._pulumi, "--non-interactive", "--color=never", *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        )

    def pulumi(self, *arguments, ok=True, stdin="", traceback_ok=False):
        log = self.folder / "events.jsonl"
        log.write_text("")
        is_update = arguments[0] in ("preview", "up", "destroy", "refresh")
        with self.start(*arguments, *([f"--event-log={log}", "--diff"] if is_update else [])) as process:
            output, _ = process.communicate(stdin)
        run = Run(process.returncode, output, log.read_text())
        if is_update:
            self.transcript += [run.output, run.events]
        assert (run.code == 0) == ok, output[-6000:]
        assert traceback_ok or "Traceback" not in output, output[-6000:]
        return run

    def preview(self, *flags, ok=True):
        return self.pulumi("preview", *flags, ok=ok)

    def up(self, *flags, **expected):
        return self.pulumi("up", "--yes", "--skip-preview", *flags, **expected)

    def destroy(self, ok=True):
        self.is_destroyed = ok
        return self.pulumi("destroy", "--yes", "--skip-preview", ok=ok)

    @contextlib.contextmanager
    def on_release(self, commit):
        """Meanwhile the stack's program imports gpufleet as it was at that commit."""
        todays = self.environment
        self.environment = todays | {"PYTHONPATH": str(check_out(commit, self.folder / commit))}
        try:
            yield
        finally:
            self.environment = todays

    def saved_state(self):
        return self.pulumi("stack", "export").output

    def lose_state_since(self, saved):
        """Leaves what is live ahead of the state, as a kill between a request and its checkpoint does."""
        self.pulumi("stack", "import", "--force", stdin=saved)

    def kill(self, process):
        """As a dying CI runner would: the engine and every plugin, with no chance to tidy up."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        process.communicate()
        # Pulumi's local backend writes these in place, and cannot read a stack whose file was left empty.
        for sidecar in (self.folder / "state").rglob("*.attrs"):
            if not sidecar.stat().st_size:
                sidecar.unlink()
        self.pulumi("cancel", "--yes")

    def by_hand(self, *arguments, stdin=None, may_fail=False):
        """Runs kubectl on the management cluster, in this stack's namespace."""
        command = [self.sandbox.folder / "bin/kubectl", "--context", CONTEXT, "-n", self.id, *arguments]
        done = subprocess.run(command, env=self.environment, input=stdin, capture_output=True, text=True, check=False)
        assert done.returncode == 0 or may_fail, done.stderr
        return done.stdout

    def rendered_by_someone_else(self):
        """This stack's objects as another tool would have them: no record, and none of our annotations."""
        items = json.loads(self.gpufleet("render", self.file, "--json").stdout)["items"]
        unmarked = (merged(item, {"metadata": {"annotations": None}}) for item in items)
        return [item for item in unmarked if not item["metadata"]["name"].endswith("-identity")]

    def apply_by_hand(self, items):
        self.by_hand("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    def outputs(self):
        return json.loads(self.pulumi("stack", "output", "--json", "--show-secrets").output)

    def gpufleet(self, *arguments, **environment):
        command = [sys.executable, "-m", "gpufleet.cli", *arguments]
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment | environment,
            capture_output=True,
            text=True,
            check=False,
            timeout=600,
        )

    def findings(self):
        report = json.loads(self.gpufleet("status", self.file, "--json").stdout)
        return [finding for cluster in report["clusters"] for finding in cluster["findings"]]

    def wait_for_finding(self, cause):
        """Fails unless `status` comes to name this cause, which a controller has to report first."""
        wait_for(f"a finding of {cause}", lambda: any(each["cause"] == cause for each in self.findings()), pause=2)

    def kubectl(self, kubeconfig=None):
        """For the workload cluster."""
        (file := self.folder / "workload.kubeconfig").write_text(
            kubeconfig or self.secret("train-kubeconfig")[1]["value"]
        )
        return Kubectl(self.sandbox, file)

    def cloud(self, **switches):
        return self.sandbox.project(self.id, **switches)

    def vms(self, prefix="train"):
        return {vm["name"]: vm for vm in self.cloud()["vms"] if vm["name"].startswith(prefix)}

    def image_of(self, vm):
        request = next(each for each in self.cloud()["requests"] if each["body"].get("name") == vm)
        return request["body"]["disks"][0]["initializeParams"]["sourceImage"]

    def path(self, plural, name="", group=CAPI):
        return f"{group}/namespaces/{self.id}/{plural}/{name}".rstrip("/")

    def secret(self, name):
        item = self.api.get(self.path("secrets", name, "/api/v1"))
        return item["metadata"]["uid"], {key: base64.b64decode(value).decode() for key, value in item["data"].items()}

    def scale(self, deployment, replicas):
        """As the cluster autoscaler does it."""
        path = self.path("machinedeployments", deployment) + "/scale?fieldManager=cluster-autoscaler"
        self.api.patch(path, {"spec": {"replicas": replicas}})

    def objects(self):
        """Everything that has been added to the namespace, of every kind, in a stable order."""
        return sorted(self._everything() - self._fixtures)

    def _everything(self):
        # A group's preferred version need not serve all of its kinds, so every version is asked.
        groups = self.api.get("/apis")["groups"]
        versions = ["/api/v1", *(f"/apis/{each['groupVersion']}" for group in groups for each in group["versions"])]
        kinds = {}
        for version in versions:
            for resource in self.api.get(version)["resources"]:
                if resource["namespaced"] and "list" in resource["verbs"] and resource["name"] not in NOT_OURS:
                    kinds.setdefault(resource["kind"], self.path(resource["name"], group=version))
        return {
            f"{kind}/{item['metadata']['name']}" for kind, path in kinds.items() for item in self.api.get(path)["items"]
        }

    def assert_nothing_left(self, *, documents=()):
        assert list(self.cloud()["documents"]) == list(documents)
        try:
            wait_for("the garbage collector", lambda: not self.objects(), seconds=60)
        finally:
            assert not (left := self.objects()), left

    def assert_hints_hold(self, deployment):
        """What the autoscaler is told of a pool's nodes is what they have, and what the operator made them offer."""
        annotations = self.api.get(self.path("machinedeployments", deployment))["metadata"]["annotations"]
        hints = {key.removeprefix(HINT): value for key, value in annotations.items() if key.startswith(HINT)}
        nodes = [
            each for each in self.kubectl().get("nodes")["items"] if each["metadata"]["name"].startswith(deployment)
        ]
        assert nodes
        for node in nodes:
            assert (
                dict(pair.split("=") for pair in hints["labels"].split(",")).items()
                <= node["metadata"]["labels"].items()
            )
            taints = [f"{taint['key']}={taint.get('value', '')}:{taint['effect']}" for taint in node["spec"]["taints"]]
            assert ",".join(taints) == hints["taints"]
            assert node["status"]["allocatable"].get(hints["gpu-type"]) == hints["gpu-count"]

    def assert_hidden(self, *secrets):
        """Not in any state file, backup, diff or engine event: plain, escaped or in base64."""
        files = [path.read_text() for path in (self.folder / "state").rglob("*") if path.is_file()]
        assert files and self.transcript
        for secret in secrets:
            for form in secret_forms(secret):
                assert not any(form in text for text in [*files, *self.transcript]), form


def shared(make):
    """A fixture whose stack a file's tests share, since making one takes a minute.

    Each test must pass on a new stack, and on what the tests before it leave. After one fails, the next gets a new one.
    """
    kept = []

    @pytest.fixture(name=make.__name__)
    def fixture(new_stack, request):
        if not kept:
            kept.append(make(new_stack))
        failures = request.session.testsfailed
        yield kept[0]
        if request.session.testsfailed > failures or kept[0].is_destroyed:
            kept.clear()

    return fixture


def with_class(stack):
    install_class(stack.api, stack.id)


def with_echo_provider(stack):
    """Puts a stand-in for pulumi-gcp's plugin on the stack's PATH."""
    (folder := stack.folder / "bin").mkdir(exist_ok=True)
    provider = folder / "pulumi-resource-gcp"
    provider.write_text(f"#!/bin/sh\nexec {sys.executable} {Path(__file__).with_name('echo_provider.py')}\n")
    provider.chmod(0o755)
    stack.environment["PATH"] = f"{folder}{os.pathsep}{stack.environment['PATH']}"


def secret_forms(secret):
    # Inside a longer text, base64 shows a secret in one of three alignments.
    encoded = [base64.b64encode(os.urandom(shift) + secret.encode()).decode()[4:-4] for shift in range(3)]
    return [secret, json.dumps(secret)[1:-1], secret[:12], *encoded]
