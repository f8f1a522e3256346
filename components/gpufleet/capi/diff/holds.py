"""Renders held pools as they were before the edit, since the file no longer says what that was.

Pulumi's `ignore_changes` keeps the objects that exist. It does nothing for a new zone, which would get the new version
with the old image, nor for the autoscaler's hints, nor for the device plugin's config that the held nodes name.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from gpufleet.capi import gpu_operator
from gpufleet.capi.addons import values_of, values_template
from gpufleet.capi.diff.edits import Before
from gpufleet.capi.diff.machine_sets import deployments_by_pool, zone_of
from gpufleet.capi.labels import is_synced, joined, split_labels
from gpufleet.capi.objects import KubeObject, Manifests, by_kind_and_name
from gpufleet.capi.pool import HINT, Pool
from gpufleet.checks.names import Version, version_in
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nvidia.operator import with_plugin_configs
from gpufleet.nvidia.sharing import PLUGIN_CONFIG_LABEL
from gpufleet.values.outputs import as_secret, is_output, when_known
from gpufleet.values.trees import Json, digest, leaves, list_at, map_at, map_leaves, merged, value_at

_REFERENCES = ("infrastructureRef", "bootstrap.configRef")
_SKIPPED_CHECKS = "machineset.cluster.x-k8s.io/skip-preflight-checks"
# From this minor on, kubeadm stores the cluster's configuration in a format that an older kubeadm cannot read.
_FIRST_WITH_KUBEADM_V1BETA4 = 31


def keep_held(manifests: Manifests, before: Before, at: At) -> Manifests:
    if not (held := [pool for pool in manifests.pools if pool.held]):
        return manifests
    name, index = manifests.settings.name, by_kind_and_name(before.objects)
    earlier, now = deployments_by_pool(name, before.objects), deployments_by_pool(name, manifests.bodies)
    deployments = {item.name: item for item in manifests.objects if item.kind == "MachineDeployment"}
    bodies: dict[KubeObject, Json] = {}
    plugin_configs: set[str] = set()
    for pool in (each for each in held if each.first_name in earlier):
        for body in now.get(pool.first_name, []):
            item = deployments[body["metadata"]["name"]]
            donor = index.get((item.kind, item.name)) or earlier[pool.first_name][0]
            references = (map_at(donor, f"spec.template.spec.{path}") for path in _REFERENCES)
            templates = [index.get((each.get("kind", ""), each.get("name", ""))) for each in references]
            if machine_and_bootstrap := all(templates) and list(filter(None, templates)):
                bodies |= _as_before(item, donor, machine_and_bootstrap, pool, manifests.settings.version, at)
                _check_secrets_stay(machine_and_bootstrap[1], manifests, index, at.move_to(pool.place))
                plugin_configs.update(_plugin_configs_named(machine_and_bootstrap[1]))
    return manifests.with_bodies(bodies | dict(_keeping_plugin_configs(manifests, index, plugin_configs)))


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
        hashed = spec
        if any(map(is_output, leaves(own.body["spec"]))):
            # An Output in the file may be a secret, which the live template holds in clear.
            hashed, spec = template["metadata"]["name"], as_secret(spec)
        name = f"{item.name}-{digest(hashed)}" if is_new_zone else template["metadata"]["name"]
        bodies[own] = {**own.body, "metadata": {**own.body["metadata"], "name": name}, "spec": spec}
    machine, bootstrap = ({"name": body["metadata"]["name"]} for body in bodies.values())
    kept_version = value_at(donor, "spec.template.spec.version")
    kept = {"version": kept_version, "infrastructureRef": machine, "bootstrap": {"configRef": bootstrap}}
    rollout = {"after": value_at(donor, "spec.rollout.after")}
    hints, old_hints = _hints(item.body), moved(_hints(donor))
    is_behind = any(own.body["spec"] != body["spec"] for own, body in bodies.items())
    if hints and not old_hints and is_behind:
        at.move_to(pool.place).autoscaling.error(
            Rule.HOLD,
            "the autoscaler would be told of the machine in the file, and would get the held one; "
            "lift `holdUpgrade` first, or put the machine back as it runs",
        )
    annotations: Json = dict.fromkeys(hints) | _with_synced_labels(old_hints, pool) if hints and old_hints else {}
    if _can_join(version_in(str(kept_version)), version):
        annotations[_SKIPPED_CHECKS] = "KubeadmVersionSkew"
    bodies[item] = merged(
        item.body, {"metadata": {"annotations": annotations}, "spec": {"template": {"spec": kept}, "rollout": rollout}}
    )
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


def _with_synced_labels(hints: Json, pool: Pool) -> Json:
    """The labels that Cluster API copies to a Node change in place, so a hold does not keep those."""
    kept = {key: value for key, value in split_labels(hints.get(f"{HINT}/labels", "")).items() if not is_synced(key)}
    return hints | {f"{HINT}/labels": joined(kept | pool.synced_labels)}


def _plugin_configs_named(bootstrap: Json) -> Iterator[str]:
    for flag in list_at(bootstrap, "spec.template.spec.joinConfiguration.nodeRegistration.kubeletExtraArgs"):
        if value_at(flag, "name") == "node-labels":
            yield from filter(None, [split_labels(str(flag.get("value"))).get(PLUGIN_CONFIG_LABEL)])


def _keeping_plugin_configs(
    manifests: Manifests, earlier: Mapping[tuple[str, str], Json], names: set[str]
) -> Iterator[tuple[KubeObject, Json]]:
    key = ("HelmChartProxy", f"{manifests.settings.name}-{gpu_operator.CHART}")
    configs = map_at(values_of(earlier.get(key, {})), "devicePlugin.config.data")
    kept = {name: configs[name] for name in sorted(names) if name in configs}

    def with_kept(proxy: Json) -> object:
        values = values_of(proxy)
        return values_template(with_plugin_configs(values, kept)) if values else value_at(proxy, "spec.valuesTemplate")

    for item in manifests.objects:
        if kept and item.kind == key[0] and item.name == key[1]:
            yield item, merged(item.body, {"spec": {"valuesTemplate": when_known(item.body, with_kept)}})
