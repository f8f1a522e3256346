"""Runs what our components declare through Google's Terraform provider, the code that pulumi-gcp wraps."""

import json
import re
import subprocess

from gpufleet.values.trees import map_leaves
from gpufleet.values.wording import snake_case
from sandbox import tools


class Terraform:
    def __init__(self, sandbox, folder, project):
        home = tools.OPENTOFU.install()
        self._folder, self._program = folder, home / "bin/tofu"
        self._environment = sandbox.environment | {"SSL_CERT_FILE": sandbox.compute.authority, "HOME": str(folder)}
        self._preamble = {
            "terraform": {"required_providers": {"google": {"source": "registry.terraform.io/hashicorp/google"}}},
            "provider": {
                "google": {
                    "project": project,
                    "access_token": sandbox.compute.token,
                    "compute_custom_endpoint": f"{sandbox.compute.url}/compute/v1/",
                    **{
                        f"{api}_custom_endpoint": f"{sandbox.compute.url}/manager/v1/"
                        for api in ("iam", "iam_beta", "resource_manager", "service_usage")
                    },
                    "batching": {"send_after": "100ms"},
                }
            },
        }
        self._write({})
        self.run("init", f"-plugin-dir={home / 'plugins'}")
        (provider,) = json.loads(self.run("providers", "schema", "-json").stdout)["provider_schemas"].values()
        self._schemas = provider["resource_schemas"]

    def declare(self, registered, names=None):
        """Knows no field: each is found in the provider's schema, by the naming rule of Pulumi's bridge.

        `names` gives, by kind, a name in place of the one that Pulumi would generate.
        """
        resources, types = {}, {}
        for each in registered:
            kind = types[each.urn] = f"google_compute_{snake_case(each.kind).lower()}"
            name, schema = each.request.name, self._schemas[kind]["block"]
            block = _converted(map_leaves(each.inputs, _literal), schema)
            for key, dependencies in each.request.propertyDependencies.items():
                for urn in dependencies.urns:
                    block = _linked(block, snake_case(key), f"{types[urn]}.{urn.rpartition('::')[2]}")
            named = {} if "name_prefix" in block else {"name": (names or {}).get(each.kind, name)}
            resources.setdefault(kind, {})[name] = named | block
        self._write({"resource": resources})

    def declare_in_order(self, registered):
        """For resources that are not Compute Engine's, whose inputs are plain, and which only depend on each other."""
        addresses, resources = {}, {}
        for index, each in enumerate(registered):
            module = {"projects": "project", "serviceaccount": "service_account"}[
                re.split("[:/]", each.request.type)[1]
            ]
            noun = "" if each.kind == "Account" else snake_case(each.kind.replace("IAM", "Iam")).lower()
            kind = f"google_{module}_{noun}".removesuffix("_")
            addresses[each.urn] = f"{kind}.r{index}"
            block = _converted(map_leaves(each.inputs, _literal), self._schemas[kind]["block"])
            after = [addresses[urn] for urn in each.request.dependencies]
            resources.setdefault(kind, {})[f"r{index}"] = block | {"depends_on": after}
        self._write({"resource": resources})

    def run(self, *arguments):
        command = [self._program, *arguments, *([] if arguments[0] == "state" else ["-no-color"])]
        done = subprocess.run(command, cwd=self._folder, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr + done.stdout[-20000:]
        return done

    def _write(self, content):
        (self._folder / "main.tf.json").write_text(json.dumps(self._preamble | content, indent=1))


def _converted(value, schema):
    if isinstance(value, list):
        return [_converted(item, schema) for item in value]
    blocks, attributes = schema.get("block_types", {}), schema.get("attributes", {})
    converted = {}
    for key, item in value.items():
        name = snake_case(key)
        name = name if name in blocks or name in attributes else name.removesuffix("s")
        converted[name] = _converted(item, blocks[name]["block"]) if name in blocks else item
        # The bridge flattens a list that holds at most one item.
        if name in attributes and attributes[name]["type"][0] == "list" and not isinstance(item, list):
            converted[name] = [item]
    return converted


def _literal(leaf):
    if isinstance(leaf, float) and leaf.is_integer():
        return int(leaf)
    return leaf.replace("${", "$${").replace("%{", "%%{") if isinstance(leaf, str) else leaf


def _linked(block, key, address):
    """Swaps what the mocks gave for another resource's link or name for a reference to it."""
    key = key if key in block else key.removesuffix("s")
    name = address.partition(".")[2]
    references = {f"https://compute.invalid/{name}": f"${{{address}.self_link}}", name: f"${{{address}.name}}"}
    return {**block, key: map_leaves(block[key], lambda leaf: references.get(leaf, leaf))}
