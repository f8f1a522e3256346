"""Reads the flags of the programs that take `extraArgs`, and what `priority` relies on in the autoscaler's source."""

import json
import re
import subprocess
from pathlib import Path

import typer

from gpufleet.pins import pins
from sandbox import tools

_ROOT = Path(__file__).parent.parent
FLAGS = _ROOT / "components/gpufleet/capi/data/flags.json"
PRIORITY = _ROOT / "tests/snapshots/autoscaler-priority.json"
_TYPES = {"": "bool", "bool": "bool", "duration": "duration", "int": "int", "level": "int", "float": "float"}
# The autoscaler takes these from Kubernetes' libraries, and so its own source does not list them.
_SHARED_FLAGS = {
    "feature-gates": "text",
    "leader-elect": "bool",
    **{f"leader-elect-{name}": "duration" for name in ("lease-duration", "renew-deadline", "retry-period")},
    **{f"leader-elect-resource-{name}": "text" for name in ("lock", "name")},
    "log-flush-frequency": "duration",
    "logging-format": "text",
    "logtostderr": "bool",
    "stderrthreshold": "text",
    "v": "int",
    "vmodule": "text",
}


def record(autoscaler_clone: Path) -> None:
    """AUTOSCALER_CLONE is a git clone of kubernetes/autoscaler. The API server is the sandbox's."""
    flags, priority = api_server_facts(), {}
    for tag in dict.fromkeys(pins().autoscaler_tags.values()):
        source = _Source(autoscaler_clone, tag)
        defined = re.findall(r'(?:flag\.(\w+)|multiStringFlag)\(\s*"([-\w]+)"', source.read("config/flags/flags.go"))
        own = {name: _type(kind or "text") for kind, name in defined}
        flags[f"cluster-autoscaler {tag.rpartition('.')[0]}"] = dict(sorted((own | _SHARED_FLAGS).items()))
        priority[tag] = _priority_facts(source)
    rows = (f" {json.dumps(program)}: {json.dumps(known)}" for program, known in flags.items())
    FLAGS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    PRIORITY.write_text(json.dumps(priority, indent=2) + "\n")


def api_server_facts() -> dict[str, object]:
    usage = subprocess.check_output([tools.KUBERNETES.install() / "bin/kube-apiserver", "--help"], text=True)
    flags = re.findall(r"^ +(?:-\w, )?--([-\w]+) ?(\S*)", usage, re.MULTILINE)
    return {
        "kube-apiserver": {name: _type(kind) for name, kind in sorted(flags) if name not in ("help", "version")},
        "admission plugins": re.findall(r"list of admission plugins: ([\w, ]+)\.", usage)[0].split(", "),
    }


class _Source:
    def __init__(self, clone: Path, tag: str) -> None:
        self._show, self._tag = ["git", "-C", str(clone), "show"], f"cluster-autoscaler-{tag.removeprefix('v')}"

    def read(self, path: str) -> str:
        return subprocess.check_output([*self._show, f"{self._tag}:cluster-autoscaler/{path}"], text=True)

    def find(self, path: str, pattern: str) -> str:
        return str(re.findall(pattern, self.read(path))[0])


def _priority_facts(source: _Source) -> dict[str, object]:
    expander, provider = "expander/priority/priority.go", "cloudprovider/clusterapi/clusterapi"
    option = source.find("config/const.go", r'DefaultMaxNodeProvisionTimeKey = "(.+)"')
    source.find(f"{provider}_nodegroup.go", r"getDurationOption\(.*DefaultMaxNodeProvisionTimeKey\)")
    prefix = source.find(f"{provider}_utils.go", r'Sprintf\("%s(/autoscaling-options-)", getCAPIGroup')
    group = source.find(f"{provider}_controller.go", r'defaultCAPIGroup += "(.+)"')
    return {
        "expander": source.find("expander/expander.go", r'PriorityBasedExpanderName = "(.+)"'),
        "config_map": source.find(expander, r'PriorityConfigMapName = "(.+)"'),
        "key": source.find(expander, r'ConfigMapKey = "(.+)"'),
        "shape": source.find(expander, r"var config (\S+)"),
        "namespace": source.find("config/flags/flags.go", r'flag\.String\("namespace", "([-\w]+)"'),
        "group_id": re.findall(r"r\.(\w+)\(\)", source.find(f"{provider}_unstructured.go", r"ID\(\) string {\s+(.+)")),
        "provision_time": f"{group}{prefix}{option}",
    }


def _type(name: str) -> str:
    return _TYPES.get(name.lower().rstrip("0123456789"), "text")


if __name__ == "__main__":
    typer.run(record)
