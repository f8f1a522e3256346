"""Helm repositories on loopback, which the Helm add-on provider takes for the publishers' own."""

import gzip
from collections.abc import Mapping

import yaml

from sandbox import tools
from sandbox.archives import tar
from sandbox.web import Request, Response

_NVIDIA, _TIGERA = "helm.ngc.nvidia.com", "docs.tigera.io"
USERS_HOST = "charts.invalid"
HOSTS = (_NVIDIA, _TIGERA, USERS_HOST)


class ChartRepositories:
    def __init__(self) -> None:
        source = tools.GPU_OPERATOR.install() / "chart"
        operator = {str(file.relative_to(source)): file.read_bytes() for file in source.rglob("*") if file.is_file()}
        # The Go module is from after this release, and its chart has no version of its own.
        self._files = {
            **_repository(f"{_NVIDIA}/nvidia", operator, "v26.7.0"),
            # Calico's chart is in no Go module.
            **_repository(f"{_TIGERA}/calico/charts", _stand_in("tigera-operator"), "v3.31.4", "v3.31.7"),
            **_repository(USERS_HOST, _stand_in("sample"), "1.0.0", "1.1.0"),
        }

    def answer(self, request: Request) -> Response:
        content = self._files.get(request.headers["Host"] + request.path)
        return Response(content) if content else Response(b"", 404)


def _stand_in(name: str) -> dict[str, bytes]:
    """A chart that only keeps its version, and the values that it was given."""
    return {
        "Chart.yaml": f"{{apiVersion: v2, name: {name}}}".encode(),
        "templates/values.yaml": b"{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, "
        b"data: {version: {{ .Chart.Version | quote }}, values: {{ toJson .Values | quote }} }}",
    }


def _repository(address: str, chart: Mapping[str, bytes], *versions: str) -> dict[str, bytes]:
    served, entries = {}, []
    name = (written := yaml.safe_load(chart["Chart.yaml"]))["name"]
    for version in versions:
        metadata, file = written | {"version": version, "appVersion": version}, f"{name}-{version}.tgz"
        files = {**chart, "Chart.yaml": yaml.safe_dump(metadata).encode()}
        served[f"{address}/{file}"] = gzip.compress(tar({f"{name}/{path}": each for path, each in files.items()}))
        entries.append(metadata | {"urls": [file]})
    index = {"apiVersion": "v1", "entries": {name: entries}}
    return served | {f"{address}/index.yaml": yaml.safe_dump(index).encode()}
