"""A Pulumi project in a scratch folder, run by the real engine against the sandbox."""

import base64
import json
import os
import secrets
import subprocess
import sys
from dataclasses import dataclass

import yaml

from gpufleet.inputs.trees import merged
from sandbox.handle import CONTEXT
from sandbox.processes import wait_for
from sandbox.stand_in_class import install_class
from tests import samples

CAPI = "/apis/cluster.x-k8s.io/v1beta2"
ZONE = "us-central1-a"
PROGRAM = (samples.ROOT / "__main__.py").read_text()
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
    def order(self):
        steps = []
        for line in self.events.splitlines():
            step = json.loads(line).get("resourcePreEvent", {}).get("metadata")
            if (
                step
                and step["op"] in ("create", "update", "delete", "replace")
                and step["type"] != "pulumi:pulumi:Stack"
            ):
                steps.append(f"{step['op']} {step['type'].rpartition(':')[2]} {step['urn'].rpartition('::')[2]}")
        return steps


class Stack:
    """Each has a namespace and a simulated Google project of its own, both called `self.id`."""

    def __init__(
        self, sandbox, folder, program=PROGRAM, virtualenv=sys.prefix, pulumi=None, with_class=False, name="test"
    ):
        self.sandbox, self.folder, self.id = sandbox, folder, f"t{secrets.token_hex(4)}"
        self.api = sandbox.management
        self.file = folder / f"Pulumi.{name}.yaml"
        self.transcript = []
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
        self._fixtures = []
        if with_class:
            install_class(self.api, self.id)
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
        self.edit_gcp(**samples.gcp_cluster(**own | {"deleteTimeoutSeconds": 300} | changes))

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

    def up(self, *flags, ok=True):
        return self.pulumi("up", "--yes", "--skip-preview", *flags, ok=ok)

    def destroy(self, ok=True):
        return self.pulumi("destroy", "--yes", "--skip-preview", ok=ok)

    def outputs(self):
        return json.loads(self.pulumi("stack", "output", "--json", "--show-secrets").output)

    def gpufleet(self, *arguments, **environment):
        command = [sys.executable, "-m", "gpufleet.cli", *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=self.environment | environment, capture_output=True, text=True, check=False
        )

    def findings(self):
        report = json.loads(self.gpufleet("status", "--stack", "test", "--json").stdout)
        return [finding for cluster in report["clusters"] for finding in cluster["findings"]]

    def kubectl(self, kubeconfig, *arguments, stdin=None):
        (file := self.folder / "workload.kubeconfig").write_text(kubeconfig)
        command = ["kubectl", f"--kubeconfig={file}", *arguments]
        return subprocess.check_output(command, env=self.environment, text=True, input=stdin)

    def cloud(self, **switches):
        return self.sandbox.project(self.id, **switches)

    def vms(self, prefix="train"):
        return {vm["name"]: vm for vm in self.cloud()["vms"] if vm["name"].startswith(prefix)}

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
        """Everything that has been added to the namespace, of every kind."""
        return [name for name in self._everything() if name not in self._fixtures]

    def _everything(self):
        groups = [
            "/api/v1",
            *(f"/apis/{g['preferredVersion']['groupVersion']}" for g in self.api.get("/apis")["groups"]),
        ]
        return [
            f"{resource['kind']}/{item['metadata']['name']}"
            for group in groups
            for resource in self.api.get(group)["resources"]
            if resource["namespaced"] and "list" in resource["verbs"] and resource["name"] not in NOT_OURS
            for item in self.api.get(self.path(resource["name"], group=group))["items"]
        ]

    def assert_nothing_left(self, *, documents=()):
        assert list(self.cloud()["documents"]) == list(documents)
        try:
            wait_for("the garbage collector", lambda: not self.objects(), seconds=60)
        finally:
            assert self.objects() == []

    def assert_hidden(self, *secrets):
        """Not in any state file, backup, diff or engine event: plain, escaped or in base64."""
        files = [path.read_text() for path in (self.folder / "state").rglob("*") if path.is_file()]
        assert files and self.transcript
        for secret in secrets:
            for form in secret_forms(secret):
                assert not any(form in text for text in [*files, *self.transcript]), form


def secret_forms(secret):
    # Inside a longer text, base64 shows a secret in one of three alignments.
    encoded = [base64.b64encode(os.urandom(shift) + secret.encode()).decode()[4:-4] for shift in range(3)]
    return [secret, json.dumps(secret)[1:-1], secret[:12], *encoded]
