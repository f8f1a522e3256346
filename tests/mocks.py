"""Runs a Pulumi program on mocks, and records what it registered."""

import asyncio
import base64
import contextvars
import json
from dataclasses import dataclass, field

import pulumi
from google.protobuf import json_format
from pulumi.runtime import mocks, rpc, settings
from pulumi.runtime.stack import run_pulumi_func

from gpufleet import stack

KUBECONFIG = "apiVersion: v1\nkind: Config\n"
GOOGLE_KEY = '{"type": "service_account", "private_key": "canary-key"}'
IMAGE_UUID = "11111111-2222-3333-4444-555555555555"


@dataclass
class Registered:
    urn: str
    request: object

    @property
    def kind(self):
        return self.request.type.rpartition(":")[2]

    @property
    def inputs(self):
        """As they go over the wire: secrets are wrapped, and an unknown value is `rpc.UNKNOWN`."""
        return json_format.MessageToDict(self.request.object)


@dataclass
class Result:
    resources: list = field(default_factory=list)
    reads: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    outputs: dict = field(default_factory=dict)
    """By the name of each component, the outputs that it registered."""

    def of(self, kind):
        return [resource for resource in self.resources if resource.kind == kind]

    def one(self, kind, name=None):
        (found,) = (resource for resource in self.of(kind) if name in (None, resource.request.name))
        return found

    def needs(self, resource):
        """The URNs of everything that must exist first."""
        by_urn = {each.urn: each for each in self.resources}
        direct = set(resource.request.dependencies) & by_urn.keys()
        return direct.union(*(self.needs(by_urn[urn]) for urn in direct))


class _Clouds(pulumi.runtime.Mocks):
    def __init__(self, stored, ids):
        self._stored, self._ids = stored, ids

    def new_resource(self, args):
        if args.resource_id:
            return args.resource_id, {"data": {"value": base64.b64encode(KUBECONFIG.encode()).decode()}}
        outputs = {"selfLink": f"https://compute.invalid/{args.name}", "name": args.name, **args.inputs}
        if args.typ.endswith(":Cluster"):
            outputs["spec"] = {**outputs["spec"], "controlPlaneEndpoint": {"host": "192.0.2.1", "port": 443}}
        if args.typ.endswith(":Key"):
            outputs["privateKey"] = base64.b64encode(GOOGLE_KEY.encode()).decode()
        is_image = args.typ.endswith("Image")
        resource_id = "" if pulumi.runtime.is_dry_run() else IMAGE_UUID if is_image else f"{args.name}-id"
        return self._ids.get(args.name, resource_id), outputs | self._stored.get(args.name, {})

    def call(self, args):
        raise AssertionError(f"unexpected call to {args.token}")


class _Monitor(mocks.MockMonitor):
    def __init__(self, clouds, result):
        super().__init__(clouds)
        self._result = result

    def make_urn(self, parent, type_, name):
        """With the whole chain of parents, as the engine has it."""
        parent_type = parent.split("::")[2] if parent else "pulumi:pulumi:Stack"
        qualified = type_ if parent_type == "pulumi:pulumi:Stack" else f"{parent_type}${type_}"
        return f"urn:pulumi:test::gpufleet::{qualified}::{name}"

    def RegisterResource(self, request):
        response = super().RegisterResource(request)
        if request.type != "pulumi:pulumi:Stack":
            self._result.resources.append(Registered(response.urn, request))
        return response

    def RegisterResourceOutputs(self, request):
        self._result.outputs[request.urn.rpartition("::")[2]] = revealed(json_format.MessageToDict(request.outputs))
        return super().RegisterResourceOutputs(request)

    def ReadResource(self, request):
        self._result.reads.append(request)
        return super().ReadResource(request)


class _Engine(mocks.MockEngine):
    def __init__(self, result):
        super().__init__(None)
        self._result = result

    def Log(self, request):
        if request.severity == 2:
            self._result.warnings.append(request.message)
        elif request.severity == 1:
            self._result.notes.append(request.message)


def run(program, *, preview=False, config=None, secret_keys=(), stored=None, ids=None, result=None):
    """`stored` and `ids` give, by logical name, outputs and ids that an earlier update left in the state."""
    result = result or Result()

    async def main():
        clouds = _Clouds(stored or {}, ids or {})
        settings.reset_options()
        pulumi.runtime.set_mocks(clouds, "gpufleet", "test", preview, monitor=_Monitor(clouds, result))
        settings.SETTINGS.engine = _Engine(result)
        values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in (config or {}).items()}
        pulumi.runtime.set_all_config(values, list(secret_keys))
        await run_pulumi_func(program)

    contextvars.Context().run(asyncio.run, main())
    return result


def run_stack(config, **options):
    return run(stack.declare, config=config, **{"secret_keys": ["gpufleet:credentials"], **options})


def revealed(tree):
    if rpc.is_rpc_secret(tree):
        return revealed(tree["value"])
    if isinstance(tree, dict):
        return {key: revealed(value) for key, value in tree.items()}
    return [revealed(item) for item in tree] if isinstance(tree, list) else tree


def in_clear(tree):
    """The tree as the state would show it, with every secret cut out."""
    return json.dumps(json.loads(json.dumps(tree), object_hook=lambda node: None if rpc.is_rpc_secret(node) else node))
