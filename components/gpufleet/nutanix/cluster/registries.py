"""Registries as CAREN takes them: a URL, and a Secret with the login and the authority."""

import re
from collections.abc import Collection, Sequence

from gpufleet.capi.registries import Registry
from gpufleet.checks.credentials import CredentialsArgs
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.values.trees import Json

# The hosts whose logins CAREN's credential providers can fetch by themselves.
_CLOUD_REGISTRY = re.compile(
    r"[^.]+\.dkr\.ecr(-fips)?\.[^.]+\.(amazonaws\.(com|cn)|c2s\.ic\.gov|sc2s\.sgov\.gov)"
    r"|container\.cloud\.google\.com|([^.]+\.)?gcr\.io|[^.]+\.pkg\.dev|[^.]+\.azurecr\.[^.:]+"
)
_ALLOW_HINT = ". To keep it as it is, set `controlPlane.allow` to [cluster-class]"


def check_registries(
    registries: Sequence[Registry], waivers: Waivers, at: At, *, replaced: bool, secrets: Collection[str] = ()
) -> None:
    """`replaced` is true if a patch gives CAREN another list. `secrets` are the roles of those that exist."""
    logins: dict[str, CredentialsArgs] = {}
    for registry in registries:
        login_at = at.move_to(registry.place).credentials
        if not replaced and (lost := _what_caren_drops(registry, logins)):
            waivers.refuse(at.move_to(registry.place), Rule.CLUSTER_CLASS, lost, _ALLOW_HINT)
        if login := registry.credentials:
            login_at.checked(login["username"], _no_template)
            login_at.checked(login["password"], _no_template)
        elif not (
            replaced
            or secret_role(registry) in secrets
            or registry.is_mirror
            or registry.authority is not None
            or _CLOUD_REGISTRY.fullmatch(registry.url.authority)
        ):
            login_at.error(
                Rule.REGISTRY,
                "CAREN makes no machine while a registry lacks a login; add one, or remove the entry, since a public "
                "registry needs none",
            )


def check_mirror(registries: Sequence[Registry], at: At) -> None:
    """CAREN sends every pull to the mirror first, unless the registry's authority gives it a folder of its own."""
    mirror = next((registry for registry in registries if registry.is_mirror), None)
    for registry in registries if mirror else ():
        if registry.credentials and not (registry.is_mirror or registry.through_mirror or registry.authority):
            at.move_to(registry.place).error(
                Rule.REGISTRY,
                "CAREN would offer this login to the mirror; give this registry its `caBundle`, which makes nodes go "
                "to it directly, or set `throughMirror: true` if the mirror may have the login",
            )


def _what_caren_drops(registry: Registry, logins: dict[str, CredentialsArgs]) -> str | None:
    """`logins` has the login of each host so far."""
    host, login = registry.url.authority, registry.credentials
    if login and _CLOUD_REGISTRY.fullmatch(host):
        return "CAREN ignores a login for a public cloud's registry; remove this, and give Pods `imagePullSecrets`"
    if login and logins.setdefault(host, login) != login:
        return f"CAREN keeps one login for each host; use one for all of {host}"
    if registry.url.scheme == "http" and not registry.is_mirror and login:
        return "CAREN sets containerd up for plain HTTP only for a mirror; use https, with a `caBundle`"
    return None


def secret_role(registry: Registry) -> str:
    """A Secret with other keys gets another name, since server-side apply never removes a key of its stringData."""
    return registry.slug + ("-credentials" if registry.credentials else "") + ("-ca" if registry.authority else "")


def secret_content(registry: Registry) -> Json:
    login = registry.credentials
    content: Json = {"username": login["username"], "password": login["password"]} if login else {}
    return content | ({"ca.crt": registry.authority} if registry.authority else {})


def _no_template(text: str, at: At) -> None:
    if re.search(r"\{[{%#]", text):
        at.error(Rule.CREDENTIALS, "CAREN writes this login into a Jinja template; use one without {{, {% or {#")
