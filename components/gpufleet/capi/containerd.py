"""Sets a node up for its registries, for a provider that has no ClusterClass.

The node's containerd must read /etc/containerd/certs.d, as image-builder's does.
"""

import base64
import json
from collections.abc import Collection, Sequence

from gpufleet.capi.node_setup import NodeSetup, node_file
from gpufleet.capi.objects import KubeObject, Renderer
from gpufleet.capi.registries import Registry
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.outputs import Text, when_known
from gpufleet.values.trees import Json, digest

_HOSTS = "/etc/containerd/certs.d"
# The kubelet looks here for logins, with no flag or restart.
_KUBELETS_LOGINS = "/var/lib/kubelet/config.json"
_NAMES_OF_DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")
# A cloud allows 256 KiB of user data, and the rest of it needs room too.
_MOST_CERTIFICATE_CHARACTERS = 100_000


def check_registries(registries: Sequence[Registry], at: At) -> None:
    def without_colon(name: str, at: At) -> None:
        if ":" in name:
            at.error(Rule.CREDENTIALS, "a registry's user name cannot hold ':'; put the rest in `password`")

    by_prefix: dict[str, Registry] = {}
    for registry in registries:
        if registry.credentials:
            at.move_to(registry.place).credentials.checked(registry.credentials["username"], without_colon)
        if (first := by_prefix.setdefault(_image_prefix(registry), registry)) is not registry:
            at.move_to(registry.place).url.error(Rule.REGISTRY, f"this is {first.text} again; keep one")
    if sum(len(each.authority or "") for each in registries) > _MOST_CERTIFICATE_CHARACTERS:
        at.error(Rule.LIMIT, "these bundles would not fit in a VM's user data; give only your own authorities' chains")


def render_registries(render: Renderer, registries: Sequence[Registry]) -> tuple[list[KubeObject], NodeSetup]:
    """The Secret that holds the logins, if there are any, and the files of a node."""
    public: Json = files_past_the_mirror(registries)
    private: Json = {}
    authorities = {each.url.authority for each in registries if each.authority}
    for registry in registries:
        folder = f"{_HOSTS}/{registry.url.authority}"
        if registry.authority:
            public[f"{folder}/ca.crt"] = registry.authority
        elif registry.url.scheme == "http":
            public[f"{folder}/hosts.toml"] = f'server = "http://{registry.url.authority}"\n'
        if registry.is_mirror:
            (private if registry.credentials else public)[f"{_HOSTS}/_default/hosts.toml"] = _mirror_config(
                registry, authorities
            )
    if logins := {_image_prefix(each): _basic_login(each) for each in registries if each.credentials}:
        private[_KUBELETS_LOGINS] = when_known(logins, _docker_config)
    files = [node_file(path, content) for path, content in public.items()]
    if not private:
        return [], NodeSetup(files)
    # The name follows which registries have a login, so that a new one rolls the nodes, and a new password does not.
    version = digest([[str(each.url), each.is_mirror] for each in registries if each.credentials])
    keys = {path: path.rpartition("/")[2] for path in private}
    secret = render.secret(f"registry-logins-{version}", {keys[path]: content for path, content in private.items()})
    files += [
        {"path": path, "permissions": "0600", "contentFrom": {"secret": {"name": secret.name, "key": key}}}
        for path, key in keys.items()
    ]
    return [secret], NodeSetup(files)


def files_past_the_mirror(registries: Sequence[Registry]) -> dict[str, str]:
    """Returns, by path, the files that make containerd go straight to each listed registry.

    It asks the mirror for every host that has no folder of its own, and gives it that pull's login if it asks for one.
    """
    if not any(registry.is_mirror for registry in registries):
        return {}
    has_folder = {each.url.authority for each in registries if each.authority or each.url.scheme == "http"}
    files = {}
    for registry in registries:
        host = _image_prefix(registry).partition("/")[0]
        if not (registry.is_mirror or registry.through_mirror or host in has_folder):
            server = "registry-1.docker.io" if host == "docker.io" else host
            files[f"{_HOSTS}/{host}/hosts.toml"] = f'server = "https://{server}"\n'
    return files


def _image_prefix(registry: Registry) -> str:
    host = "docker.io" if registry.url.authority in _NAMES_OF_DOCKER_HUB else registry.url.authority
    return host + ("" if registry.url.path in ("/v1", "/v2") else registry.url.path)


def _basic_login(registry: Registry) -> Text:
    """In base64, which also keeps a password from being read as Jinja, JSON or TOML."""
    assert registry.credentials
    pair = [registry.credentials["username"], registry.credentials["password"]]
    return when_known(pair, lambda known: base64.b64encode(":".join(known).encode()).decode())


def _docker_config(logins: Json) -> str:
    return json.dumps({"auths": {prefix: {"auth": login} for prefix, login in logins.items()}})


def _mirror_config(mirror: Registry, hosts_with_authority: Collection[str]) -> Text:
    """containerd tries this host first, and then the image's own. The login goes to the mirror alone."""
    url = mirror.url
    table = f'host."{url.scheme}://{url.authority}/v2{url.path}"'
    config = f'[{table}]\ncapabilities = ["pull", "resolve"]\noverride_path = true\n'
    if url.authority in hosts_with_authority:
        config += f'ca = "{_HOSTS}/{url.authority}/ca.crt"\n'
    if not mirror.credentials:
        return config
    return when_known(
        _basic_login(mirror), lambda login: f'{config}[{table}.header]\nAuthorization = "Basic {login}"\n'
    )
