"""Renders held pools as they were before the edit, since the file no longer says what that was.

Pulumi's `ignore_changes` keeps the objects that exist. It does nothing for a new zone, which would get the new version
with the old image, nor for the autoscaler's hints, nor for the device plugin's config that the held nodes name.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gpufleet.capi.args import TaintEffect
from gpufleet.capi.baseline import Baseline
from gpufleet.capi.diff.drivers import replaced_driver, with_held_driver
from gpufleet.capi.diff.machine_sets import deployments_by_pool, zone_of
from gpufleet.capi.diff.plugin_configs import config_named_by, with_earlier_configs
from gpufleet.capi.labels import is_synced, joined, split_labels
from gpufleet.capi.node_settings import (
    follows_machine,
    is_stewarded,
    labels_in,
    rolling_part,
    with_in_place_part,
    with_labels,
)
from gpufleet.capi.objects import KubeObject, Manifests, by_kind_and_name
from gpufleet.capi.pool import HINT, Pool
from gpufleet.capi.scaling import SKIPPED_CHECKS
from gpufleet.checks.names import Version, version_in
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.outputs import as_secret, is_output
from gpufleet.values.trees import Json, digest, leaves, list_at, map_at, map_leaves, merged, value_at, with_item

_REFERENCES = ("infrastructureRef", "bootstrap.configRef")
# From this minor on, kubeadm stores the cluster's configuration in a format that an older kubeadm cannot read.
_FIRST_WITH_KUBEADM_V1BETA4 = 31


def keep_held(cluster: Manifests, baseline: Baseline, at: At) -> Manifests:
    """Returns the cluster with each held pool on the version and the templates that it had."""
    if not (held := [pool for pool in cluster.pools if pool.held]):
        return cluster
    name, index = cluster.settings.name, by_kind_and_name(baseline.objects)
    earlier, now = deployments_by_pool(name, baseline.objects), deployments_by_pool(name, cluster.bodies)
    deployments = {item.name: item for item in cluster.objects if item.kind == "MachineDeployment"}
    bodies: dict[KubeObject, Json] = {}
    plugin_configs: set[str] = set()
    in_place: set[str] = set()
    driver = replaced_driver(cluster, baseline)
    for pool in (each for each in held if each.first_name in earlier):
        pool_at = at.move_to(pool.place)
        for body in now.get(pool.first_name, []):
            item = deployments[body["metadata"]["name"]]
            donor = index.get((item.kind, item.name)) or earlier[pool.first_name][0]
            if templates := _templates_of(donor, item, index, pool_at, is_live=baseline.is_live):
                if is_stewarded(body["spec"]["template"]):
                    templates[1] = _with_todays_settings(
                        templates[1], item.after[1].body, driver if pool.gpus else None
                    )
                    in_place.add(item.after[1].logical_name)
                bodies |= _as_before(item, donor, templates, pool, cluster.settings.version, at)
                _check_secrets_stay(templates[1], cluster, index, pool_at)
                plugin_configs.update(filter(None, [config_named_by(templates[1])]))
    cluster = cluster.with_bodies(bodies)
    bootstraps = (item for item in cluster.objects if item.kind == "KubeadmConfigTemplate")
    cluster = cluster.with_objects(
        {item: replace(item, frozen=()) for item in bootstraps if item.logical_name in in_place}
    )
    return with_earlier_configs(cluster, baseline, plugin_configs, overrides=True)


def _with_todays_settings(earlier: Json, rendered: Json, replaced_driver: str | None) -> Json:
    """Returns a held bootstrap template with the labels and taints that change in place, and with its nodes' driver."""
    spec = with_in_place_part(earlier["spec"], rendered["spec"])
    if (labels := labels_in(spec)) is not None:
        spec = with_labels(spec, with_held_driver(labels, labels_in(earlier["spec"]) or {}, replaced_driver))
    return {**earlier, "spec": spec}


def _templates_of(
    donor: Json, item: KubeObject, earlier: Mapping[tuple[str, str], Json], at: At, *, is_live: bool
) -> list[Json] | None:
    """Returns the machine and bootstrap templates that a held MachineDeployment had, or None if one is not known.

    One that has been deleted can be made again only if the file still gives it. Otherwise the file's machine would
    go under the old name, and the pool would have two kinds of node.
    """
    templates = []
    for own, path in zip(item.after, _REFERENCES, strict=True):
        reference = map_at(donor, f"spec.template.spec.{path}")
        key = reference.get("kind", ""), reference.get("name", "")
        if template := earlier.get(key) or (own.body if key == (own.kind, own.name) else None):
            templates.append(template)
            continue
        if is_live and reference != map_at(item.body, f"spec.template.spec.{path}"):
            at.hold_upgrade.error(
                Rule.HOLD,
                f"the {' '.join(key)} of this held pool has been deleted, and the file no longer says what was in it; "
                "put the pool's keys back as its nodes have them, or lift the hold, which replaces the nodes",
            )
        return None
    return templates


def _as_before(
    item: KubeObject, donor: Json, templates: list[Json], pool: Pool, version: Version | None, at: At
) -> dict[KubeObject, Json]:
    """A MachineDeployment and its two templates. `donor` is its earlier self or, for a new zone, another zone's."""

    def moved(tree: Any) -> Any:
        old, new = zone_of(donor), zone_of(item.body)
        return map_leaves(tree, lambda leaf: _in_zone(leaf, old, new) if isinstance(leaf, str) else leaf)

    bodies: dict[KubeObject, Json] = {}
    is_new_zone = donor["metadata"]["name"] != item.name
    for own, template in zip(item.after, templates, strict=True):
        spec = moved(template["spec"])
        hashed = rolling_part(spec) if own.kind == "KubeadmConfigTemplate" and pool.is_stewarded else spec
        if any(map(is_output, leaves(own.body["spec"]))):
            # An Output in the file may be a secret, which the live template holds in clear.
            hashed, spec = template["metadata"]["name"], as_secret(spec)
        name = f"{item.name}-{digest(hashed)}" if is_new_zone else template["metadata"]["name"]
        bodies[own] = {**own.body, "metadata": {**own.body["metadata"], "name": name}, "spec": spec}
    machine, bootstrap = ({"name": body["metadata"]["name"]} for body in bodies.values())
    kept_version = value_at(donor, "spec.template.spec.version")
    kept = {"version": kept_version, "infrastructureRef": machine, "bootstrap": {"configRef": bootstrap}}
    hints, old_hints = _hints(item.body), moved(_hints(donor))
    is_behind = any(own.body["spec"] != body["spec"] for own, body in bodies.items())
    if hints and not old_hints and is_behind:
        at.move_to(pool.place).autoscaling.error(
            Rule.HOLD,
            "the autoscaler would be told of the machine in the file, and would get the held one; "
            "lift `holdUpgrade` first, or put the machine back as it runs",
        )
    annotations: Json = (
        dict.fromkeys(hints) | _with_todays_labels(old_hints, pool, hints) if hints and old_hints else {}
    )
    if _can_join(version_in(str(kept_version)), version):
        annotations[SKIPPED_CHECKS] = "KubeadmVersionSkew"
    body = merged(item.body, {"metadata": {"annotations": annotations}, "spec": {"template": {"spec": kept}}})
    bodies[item] = with_item(body, ("spec", "rollout", "after"), value_at(donor, "spec.rollout.after"))
    return bodies


def _check_secrets_stay(bootstrap: Json, manifests: Manifests, earlier: Mapping[tuple[str, str], Json], at: At) -> None:
    """A held pool's new nodes still boot from its old files, some of which are in our Secrets."""
    for file in list_at(bootstrap, "spec.template.spec.files"):
        name = str(value_at(file, "contentFrom.secret.name"))
        if ("Secret", name) in earlier and name not in manifests.names_of("Secret"):
            at.hold_upgrade.error(
                Rule.HOLD,
                "this pool's new nodes could not boot, since they need the logins that `registries` had; "
                "lift the hold, or leave the registries that have a login as they were",
            )


def _in_zone(text: str, old: str, new: str) -> str:
    """A zone appears in a machine's links and in its labels. An image's name that happens to hold it must stay."""
    return text.replace(f"/zones/{old}/", f"/zones/{new}/").replace(f"/zone={old}", f"/zone={new}")


def _can_join(held: Version | None, cluster: Version | None) -> bool:
    """Whether to let a pool grow though it is a minor version behind, which Cluster API blocks by default."""
    return bool(held and cluster and held.minor + 1 == cluster.minor != _FIRST_WITH_KUBEADM_V1BETA4)


def _hints(deployment: Json) -> Json:
    return {key: value for key, value in map_at(deployment, "metadata.annotations").items() if key.startswith(HINT)}


def _with_todays_labels(hints: Json, pool: Pool, rendered: Json) -> Json:
    """Returns the hints for a held pool, whose labels and taints still change in place. `rendered` are the file's."""
    earlier, todays = (split_labels(side.get(f"{HINT}/labels", "")) for side in (hints, rendered))
    if not pool.is_stewarded:
        kept = {key: value for key, value in earlier.items() if not is_synced(key)}
        return hints | {f"{HINT}/labels": joined(kept | pool.synced_labels)}
    # Apart from the pool's own, these labels describe the machine.
    of_machine = (todays.keys() - pool.labels.keys()) | set(filter(follows_machine, earlier))
    labels = {key: value for key, value in earlier.items() if key in of_machine}
    labels |= {key: value for key, value in pool.labels.items() if not follows_machine(key)}
    evicting = f":{TaintEffect.NO_EXECUTE}"
    taints = [str(taint) for taint in pool.taints if not str(taint).endswith(evicting)]
    taints += [text for text in hints.get(f"{HINT}/taints", "").split(",") if text.endswith(evicting)]
    return hints | {f"{HINT}/labels": joined(labels), f"{HINT}/taints": ",".join(sorted(taints)) or None}
