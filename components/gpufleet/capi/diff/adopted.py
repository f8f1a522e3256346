"""Fills in what the file of an adopted cluster leaves to its live objects."""

from collections.abc import Callable

from gpufleet.capi.baseline import Baseline
from gpufleet.capi.infrastructure import Infrastructure
from gpufleet.capi.inline_secrets import AS_LIVE, filled_from, has_marker
from gpufleet.capi.objects import ADOPTED, KubeObject, Manifests
from gpufleet.capi.plain_objects import content_of, plain, with_server_set
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.trees import Json, value_at, with_item


def with_inline_secrets(cluster: Manifests, baseline: Baseline, at: At, wrap: Callable[[str], object]) -> Manifests:
    """Fills in each marker from the live object or, for a new template, from the one that it replaces."""
    users = {each: item for item in cluster.objects if item.rolling for each in item.after if each.is_template}
    bodies = {}
    for item in (each for each in cluster.objects if has_marker(each.body)):
        source = _live(item, baseline) or _replaced_by(item, users.get(item), baseline)
        bodies[item] = filled_from(source, item.body, wrap)
        if has_marker(bodies[item]):
            at.adopt.error(
                Rule.ADOPT,
                f"no live {item.kind} has a value for an {AS_LIVE} of {item.logical_name}; keep every marker of a list "
                "as `import` wrote it, or replace them all. A file can take a Secret, with `contentFrom`",
            )
    return cluster.with_bodies(bodies)


def with_server_set_fields(cluster: Manifests, baseline: Baseline) -> Manifests:
    """Declares an adopted object's server-set fields as they are live, so that none is ever pruned."""
    bodies = {}
    for item in cluster.objects:
        live = _live(item, baseline)
        if live and (item.kind, item.name) in baseline.adopted:
            body = as_live(item.body, live, cluster.settings.infrastructure)
            bodies[item] = with_item(body, ("metadata", "annotations", ADOPTED), "true")
    return cluster.with_bodies(bodies)


def as_live(body: Json, live: Json, provider: Infrastructure) -> Json:
    """Returns our body for an object, with the fields that the server and the controllers gave the live one."""
    return dict(with_server_set(body, content_of(live), plain(live, provider.filled, provider.often_written)))


def _live(item: KubeObject, baseline: Baseline) -> Json | None:
    return baseline.find(item.kind, item.name) if isinstance(item.name, str) else None


def _replaced_by(template: KubeObject, user: KubeObject | None, baseline: Baseline) -> Json | None:
    if not user:
        return None
    live = _live(user, baseline)
    for path in user.rolling:
        reference = value_at(live, f"{path}.configRef") or value_at(live, path)
        if value_at(reference, "kind") == template.kind:
            return baseline.find(template.kind, reference["name"])
    return None
