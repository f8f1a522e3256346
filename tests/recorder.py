"""Records what a stack declares. It uses only public names, so that it can run on an earlier release's code too."""

import contextlib
import json
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from google.protobuf import json_format

from tests import mocks

OPTIONS = (
    "protect",
    "retainOnDelete",
    "ignoreChanges",
    "replaceOnChanges",
    "deleteBeforeReplace",
    "additionalSecretOutputs",
    "customTimeouts",
    "aliases",
    "provider",
    "dependencies",
)


def record(values, folder, silenced, placement=None):
    """Each resource's inputs and options, by URN. `silenced` are the functions that would ask a cloud."""
    return rows_of(run(values, folder, silenced, placement))


def run(values, folder, silenced, placement=None, **options):
    with contextlib.ExitStack() as patches:
        patches.enter_context(contextlib.chdir(folder))
        patches.enter_context(mock.patch(f"{_asker_of_prism()}.find_placement", placement or _placement))
        for function in silenced:
            patches.enter_context(mock.patch(function))
        return mocks.run_stack(values, **options)


def rows_of(result):
    return {each.urn: _record(each) for each in result.resources}


def _asker_of_prism():
    """Format 1 has no module of its own for this."""
    return f"gpufleet.nutanix.vm.{'ids' if find_spec('gpufleet.nutanix.vm.ids') else 'component'}"


def _placement(*_, subnets, image, project=None, categories=(), **__):
    ids = {"subnets": subnets, "image": image, "project": project, "categories": list(categories)}
    return SimpleNamespace(element="pe", gpus=[], **ids)


def _record(resource):
    request = json_format.MessageToDict(resource.request)
    options = {name: request[name] for name in OPTIONS if request.get(name)}
    if "dependencies" in options:
        options["dependencies"] = sorted(map(short_name, options["dependencies"]))
    return {"inputs": mocks.revealed(resource.inputs), "options": options}


def short_name(urn):
    """`Kind name`."""
    _, _, types, name = urn.split("::")
    return f"{types.rpartition(':')[2]} {name}"


if __name__ == "__main__":
    folder, *silenced = sys.argv[1:]
    json.dump(record(json.load(sys.stdin), Path(folder), silenced), sys.stdout)
