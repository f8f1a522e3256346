from gpufleet.capi.objects import KubeObject
from gpufleet.checks.credentials import REDACTED
from gpufleet.cli.loading import FileArgument, StackOption, load
from gpufleet.cli.output import JsonFlag, print_json, say
from gpufleet.values.trees import Json
from gpufleet.values.yaml_writer import to_yaml


def render(file: FileArgument = None, stack: StackOption = None, as_json: JsonFlag = False) -> None:
    """Print the Kubernetes objects that `pulumi up` would apply, with secret values redacted."""
    fleet = load(file, stack).valid()
    # Adopted pools can share a template.
    objects = {
        (cluster.settings.namespace, item.kind, item.name): item
        for cluster in fleet.clusters
        for item in (cluster.identity, *cluster.objects)
    }
    bodies = list(map(_redacted, objects.values()))
    if not bodies:
        say("This stack has no clusters, so there are no Kubernetes objects.", err=True)
    if as_json:
        print_json({"apiVersion": "v1", "kind": "List", "items": bodies})
        return
    # Many objects can share one long text, so the whole output may be far larger than they are.
    for index, body in enumerate(bodies):
        print("---\n" if index else "", to_yaml(body), sep="", end="")


def _redacted(item: KubeObject) -> Json:
    if item.kind != "Secret":
        return item.body
    return {**item.body, "stringData": dict.fromkeys(item.body["stringData"], REDACTED)}
