"""Cluster API marks all of a node's cloud-init data as a Jinja template, in which users' text must stay text."""

import re
from typing import Any

from gpufleet.values.outputs import is_output

KINDS = ("KubeadmConfigTemplate", "KubeadmControlPlane")


def jinja_literal(tree: Any) -> Any:
    """`{{`, `{%` and `{#` as text, in keys and values. This form has no quotes for YAML to escape on the way."""
    if isinstance(tree, dict):
        return {jinja_literal(key): jinja_literal(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return list(map(jinja_literal, tree))
    if is_output(tree):
        return tree.apply(jinja_literal)
    return re.sub(r"\{(?=[{%#])", "{% raw %}{{% endraw %}", tree) if isinstance(tree, str) else tree
