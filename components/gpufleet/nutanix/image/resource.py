"""An image build as one dynamic resource.

Pulumi's state names `ImageBuilder` by this module's path, and holds the inputs `name`, `prism` and `job`.
None of those may be renamed, and the class may keep nothing on `self`.
"""

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import pulumi
from pulumi import dynamic

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.nutanix.image.deadline import Deadline
from gpufleet.nutanix.image.operations import Operations
from gpufleet.nutanix.prism.client import Prism
from gpufleet.pulumi_internals import fail_dynamic_provider
from gpufleet.values.trees import Json


class ImageBuilder(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def create(self, props: Json) -> dynamic.CreateResult:
        with _without_traceback():
            return dynamic.CreateResult(_build_in_worker(props), _stored(props))

    def diff(self, _id: str, _olds: Json, _news: Json) -> dynamic.DiffResult:
        """Only a new name, or a Prism that lacks the image, builds again. A new password is just stored."""
        moved = _address(_news["prism"]) not in (None, _address(_olds["prism"]))
        rebuild = _olds["name"] != _news["name"] or (moved and not self.read(_id, _news).id)
        return dynamic.DiffResult(changes=_stored(_olds) != _stored(_news), replaces=["name"] if rebuild else [])

    def update(self, _id: str, _olds: Json, _news: Json) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_stored(_news))

    def read(self, id_: str, props: Json) -> dynamic.ReadResult:
        with _without_traceback(), Prism(PrismEndpoint(**json.loads(props["prism"]))) as prism:
            return dynamic.ReadResult(id_ if prism.images(id_) else "", props)

    def delete(self, _id: str, _props: Json) -> None:
        with _without_traceback(), Prism(PrismEndpoint(**json.loads(_props["prism"]))) as prism:
            Operations(prism, Deadline(600)).delete_image(_id)


class BuiltImage(dynamic.Resource, module="gpufleet", name="BuiltImage"):
    def __init__(self, name: str, inputs: Json, opts: pulumi.ResourceOptions) -> None:
        opts.additional_secret_outputs = ["prism"]
        super().__init__(ImageBuilder(), name, inputs, opts)


def _stored(props: Json) -> Json:
    return {key: props[key] for key in ("name", "prism")}


def _address(prism: Any) -> str | None:
    """None while the value is unknown."""
    with contextlib.suppress(ValueError):
        return PrismEndpoint(**json.loads(prism)).url
    return None


def _build_in_worker(props: Json) -> str:
    """Runs the build in a process of its own.

    Pulumi kills its providers without warning. The worker outlives that, sees its input close, and deletes the builder.
    """
    command = [sys.executable, "-m", "gpufleet.nutanix.image.worker"]
    request = {"name": props["name"], "prism": json.loads(props["prism"]), "job": json.loads(props["job"])}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        assert worker.stdin and worker.stdout
        print(json.dumps(request), file=worker.stdin, flush=True)
        for line in worker.stdout:
            match json.loads(line):
                case {"log": text}:
                    print(f"{props['name']}: {text}", flush=True)
                case {"uuid": str(uuid)}:
                    return uuid
                case {"error": message}:
                    raise CloudError(message)
    raise CloudError("the build was killed; the next run removes its builder VM")


@contextlib.contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except CloudError as error:
        fail_dynamic_provider(str(error))
