"""Helm repositories on loopback, which the Helm add-on provider takes for the publishers' own."""

import gzip
from collections.abc import Mapping

import yaml

from sandbox import tools
from sandbox.archives import tar
from sandbox.web import Request, Response

_NVIDIA, _TIGERA = "helm.ngc.nvidia.com", "docs.tigera.io"
HOSTS = (_NVIDIA, _TIGERA)
# Calico's chart is in no Go module. This one installs nothing, and keeps the values that it was given.
_CALICO_STAND_IN = {
    "Chart.yaml": b"{apiVersion: v2, name: tigera-operator}",
    "templates/values.yaml": b"{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, "
    b"data: {values: {{ toJson .Values | quote }} }}",
}


class ChartRepositories:
    def __init__(self) -> None:
        source = tools.GPU_OPERATOR.install() / "chart"
        operator = {str(file.relative_to(source)): file.read_bytes() for file in source.rglob("*") if file.is_file()}
        # The Go module is from after this release, and its chart has no version of its own.
        self._files = {
            **_repository(f"{_NVIDIA}/nvidia", operator, "v26.7.0"),
            **_repository(f"{_TIGERA}/calico/charts", _CALICO_STAND_IN, "v3.31.4"),
        }

    def answer(self, request: Request) -> Response:
        content = self._files.get(request.headers["Host"] + request.path)
        return Response(content) if content else Response(b"", 404)


def _repository(address: str, chart: Mapping[str, bytes], version: str) -> dict[str, bytes]:
    metadata = yaml.safe_load(chart["Chart.yaml"]) | {"version": version, "appVersion": version}
    name, files = metadata["name"], {**chart, "Chart.yaml": yaml.safe_dump(metadata).encode()}
    packed = gzip.compress(tar({f"{name}/{path}": content for path, content in files.items()}))
    file = f"{name}-{version}.tgz"
    index = {"apiVersion": "v1", "entries": {name: [metadata | {"urls": [file]}]}}
    return {f"{address}/index.yaml": yaml.safe_dump(index).encode(), f"{address}/{file}": packed}
