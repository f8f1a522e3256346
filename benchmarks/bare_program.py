"""The baseline: the same objects, from ready-made dicts, with no checks and no order."""

import json
from pathlib import Path

import pulumi
import pulumi_kubernetes as kubernetes

provider = kubernetes.Provider("management", context=pulumi.Config("kubernetes").require("context"))
for number, body in enumerate(json.loads(Path("objects.json").read_text())["items"]):
    name, options = f"object-{number}", pulumi.ResourceOptions(provider=provider)
    api_version, kind = body.pop("apiVersion"), body.pop("kind")
    if api_version in ("v1", "apps/v1", "rbac.authorization.k8s.io/v1"):
        group = getattr(kubernetes, "core" if api_version == "v1" else api_version.replace("/", ".").partition(".")[0])
        arguments = {"role_ref" if key == "roleRef" else key: value for key, value in body.items()}
        getattr(group.v1, kind)(name, opts=options, **arguments)
    else:
        kubernetes.apiextensions.CustomResource(name, api_version, kind, opts=options, **body)
