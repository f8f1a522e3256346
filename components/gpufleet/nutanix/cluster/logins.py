"""Keeps the workload cluster's copies of the Prism login current.

CAREN makes them at creation and before an upgrade only. After a rotation, the cloud controller and CSI would go on
with the old password, and could lock the account.
"""

import base64
from collections.abc import Mapping, Sequence

from gpufleet.capi.addons import resource_set
from gpufleet.capi.objects import KubeObject, Renderer
from gpufleet.nutanix.cluster.adoption import ADDON_SECRET, CSI_SECRET, PRISM_SECRET
from gpufleet.values.outputs import when_known
from gpufleet.values.trees import Json, value_at
from gpufleet.values.yaml_writer import to_yaml

# By our Secret's role: the add-on that is given it, and the namespace and name of CAREN's copy.
_COPIES = {
    PRISM_SECRET: ("addons.ccm", "kube-system", "nutanix-ccm-credentials"),
    ADDON_SECRET: ("addons.ccm", "kube-system", "nutanix-ccm-credentials"),
    CSI_SECRET: ("addons.csi.providers.nutanix", "ntnx-system", "nutanix-csi-credentials"),
}


def render_login_copies(render: Renderer, contents: Mapping[str, Json], config: Json) -> Sequence[KubeObject]:
    """`config` is CAREN's final variable. An add-on that a patch gave another Secret keeps that one."""
    copies = {
        role: contents[role]
        for role, (addon, _, _) in _COPIES.items()
        if role in contents
        and value_at(config, f"{addon}.credentials.secretRef.name") == f"{render.settings.name}-{role}"
    }
    return resource_set(render, "prism-login", when_known(copies, _manifest), secret=True) if copies else []


def _manifest(copies: Mapping[str, Mapping[str, str]]) -> str:
    objects: list[Json] = []
    for role, content in copies.items():
        _, namespace, name = _COPIES[role]
        if namespace != "kube-system":
            objects.append({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        data = {key: base64.b64encode(text.encode()).decode() for key, text in content.items()}
        metadata = {"name": name, "namespace": namespace}
        objects.append({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
    return "---\n".join(map(to_yaml, objects))
