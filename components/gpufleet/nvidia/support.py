"""Whether each GPU node can have a driver: its card, system and sharing, with the driver and the chart.

These rules read the chart's final values, so a setting is judged the same whether a key or a chart value gave it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.checks.waivers import Waivers
from gpufleet.nvidia.driver import NVIDIAS_REPOSITORY, check_repository, check_version, is_version
from gpufleet.nvidia.facts import chart_needed_for, default_branch_of, facts, release, toolkit_needed_for
from gpufleet.nvidia.operator import CONFIG_SOURCE, env_of
from gpufleet.nvidia.sharing import NodeGpus
from gpufleet.nvidia.systems import NodeSystem, System
from gpufleet.pins import pins
from gpufleet.values.outputs import is_output
from gpufleet.values.trees import Json, value_at
from gpufleet.values.wording import listing

# A driver build has been seen to run out of memory with this much (NVIDIA/gpu-operator issue 570).
_TOO_LITTLE_MIB = 4096
# The A and B series of vGPU profiles are for applications and desktops.
_PROFILE_WITHOUT_CUDA = re.compile(r"-[0-9]+([AB])[0-9]?$")


@dataclass(frozen=True)
class GpuNode:
    """A node of one GPU pool."""

    pool: str
    gpus: NodeGpus
    system: NodeSystem
    kernel_flavor: str
    memory_mib: int | None
    memory_at: At
    waivers: Waivers
    at: At
    boots_stock_image: bool = False
    """Whether it boots the newest public image of its system, whose kernel we then know."""


@dataclass(frozen=True)
class Installation:
    """The operator as it will be installed."""

    chart_version: str
    values: Json
    own_values: Json
    """The part of `values` that the user wrote as chart values."""
    at: At
    """The cluster."""
    pool_at: At | None = None
    """The pool whose own driver is being judged, if it is not the cluster's."""

    @property
    def version_at(self) -> At:
        """Where the driver's version is written."""
        return self.pool_at.driver.version if self.pool_at else self.place_of("version", self.at.driver.version)

    def driver(self, key: str, default: Any = None) -> Any:
        """One of the chart's `driver` values, or None if it is not known until `up`."""
        value = value_at(self.values, f"driver.{key}", default)
        return None if is_output(value) else value

    def is_overridden(self, key: str) -> bool:
        own = self.own_values.get("driver")
        return isinstance(own, dict) and key in own

    def place_of(self, key: str, otherwise: At) -> At:
        return self.at.addons.gpu_operator.values["driver"][key] if self.is_overridden(key) else otherwise

    @property
    def uses_nvidias_images(self) -> bool:
        """Whether our facts about driver images apply. In a repository of the user's own, any tag may exist."""
        return bool(self.driver("repository", NVIDIAS_REPOSITORY) == NVIDIAS_REPOSITORY)

    @property
    def chart_at(self) -> At:
        return self.at.addons.gpu_operator.version


def check_support(installation: Installation, nodes: Sequence[GpuNode], own_drivers: Mapping[str, str]) -> None:
    """Reports each node that could not have its driver. `own_drivers` has the version of each pool that states one."""
    _check_toolkit(installation)
    for node in nodes:
        _check_mig_profiles(installation, node)
        _check_mps(installation, node)
    if not installation.driver("enabled", True):
        return
    _check_license(installation)
    _check_one_system(installation, nodes)
    _check_driver(installation, _driver_version(installation), [node for node in nodes if node.pool not in own_drivers])
    for node in nodes:
        if (version := own_drivers.get(node.pool)) is not None:
            own = replace(installation, pool_at=node.at)
            check_version(version, own.version_at, own_images=not own.uses_nvidias_images)
            _check_driver(own, version if is_version(version) else None, [node])


def _check_driver(installation: Installation, version: str | None, nodes: Sequence[GpuNode]) -> None:
    if version:
        _check_branch(version, nodes, installation)
    for node in nodes:
        _check_kernel_modules(installation, node)
        _check_driver_image(installation, version, node)
        _check_stock_kernel(installation, version, node)
        _check_memory(installation, node)


def check_cuda(node: GpuNode) -> None:
    if profile := _PROFILE_WITHOUT_CUDA.search(node.gpus.cards.name):
        message = f"{node.gpus.cards.name} is of the {profile[1]} series, which has no CUDA; use a Q or C profile"
        node.waivers.doubt(node.at.gpu.name, Rule.VGPU_PROFILE, message)


def _driver_version(installation: Installation) -> str | None:
    """The driver version to judge, or None if it is unknown or malformed."""
    at = installation.at.driver
    if installation.is_overridden("repository") and isinstance(repository := installation.driver("repository"), str):
        check_repository(repository, installation.place_of("repository", at.repository))
    version = installation.driver("version", default_branch_of(installation.chart_version))
    if version is None or str(version).startswith("sha256:"):
        return None
    if installation.is_overridden("version") and installation.uses_nvidias_images:
        check_version(str(version), installation.place_of("version", at.version))
    return str(version) if is_version(str(version)) else None


def _check_branch(version: str, nodes: Sequence[GpuNode], installation: Installation) -> None:
    cards = list({node.gpus.cards.name: node.gpus.cards.card for node in nodes}.values())
    unserved = [card for card in cards if not card.supports(release(version)[0])]
    if not unserved:
        return
    newest, at = max(cards, key=lambda card: card.first_branch), installation.at.driver
    if stranded := [card for card in cards if card.last_branch and card.last_branch < newest.first_branch]:
        at.error(
            Rule.DRIVER_MIX,
            f"no driver serves both {stranded[0].name} ({stranded[0].branches}) and {newest.name} "
            f"({newest.branches}); give one of the pools a `driver.version` of its own, or use `source: image`",
        )
    else:
        needs = listing((f"{card.name} needs {card.branches}" for card in unserved), "and")
        installation.version_at.error(
            Rule.DRIVER, f"driver {version} cannot run every card: {needs}; set a version that can"
        )


def _check_kernel_modules(installation: Installation, node: GpuNode) -> None:
    card = node.gpus.cards.card
    if chart := chart_needed_for("chooses_kernel_modules", installation.chart_version):
        key, fix = "useOpenKernelModules", f"use chart {chart} or later, which chooses for each node"
        kind = "open" if installation.driver(key) else "proprietary"
    else:
        key, fix = "kernelModuleType", "remove this, and each node chooses for itself"
        kind = installation.driver(key)
    if card.modules and kind in ("open", "proprietary") and kind != card.modules:
        message = f"{card.name} runs only with the {card.modules} kernel modules, and would get the {kind} ones; {fix}"
        node.waivers.refuse(installation.place_of(key, installation.chart_at), Rule.KERNEL_MODULES, message)


def _check_driver_image(installation: Installation, version: str | None, node: GpuNode) -> None:
    system = node.system.system
    if system is None:
        node.at.os.warn(
            Rule.OS,
            "the image's name does not say which system it holds, so it is not known whether NVIDIA has a driver "
            "for it; set `os`, such as ubuntu-24.04",
        )
    elif version and installation.uses_nvidias_images:
        report = node.waivers.refuse if node.system.stated else node.waivers.doubt
        if fault := system.why_no_image(version, node.gpus.cards.card):
            report(node.system.at, Rule.DRIVER_IMAGE, fault)
        elif fault := _why_no_such_tag(installation, version, system, node.kernel_flavor):
            node.waivers.doubt(installation.version_at, Rule.DRIVER_IMAGE, fault)
        elif system.family == "rocky" and (chart := chart_needed_for("rocky", installation.chart_version)):
            report(
                installation.chart_at,
                Rule.CHART_VERSION,
                f"this chart finds no driver for {system}; use {chart} or later",
            )


def _check_stock_kernel(installation: Installation, version: str | None, node: GpuNode) -> None:
    system = node.system.system
    if not (node.boots_stock_image and system and version) or installation.driver("usePrecompiled"):
        return
    if kernel := system.stock_kernel_too_new_for(version):
        node.waivers.doubt(
            installation.version_at,
            Rule.DRIVER_KERNEL,
            f"{version} does not build on Linux {kernel}, which the stock {system} of pool {node.pool} boots, so new "
            f"nodes would offer no GPU; use {pins().driver_version}, or an `image` with an older kernel",
        )


def _why_no_such_tag(installation: Installation, version: str, system: System, kernel_flavor: str) -> str | None:
    is_branch = "." not in version
    if not installation.driver("usePrecompiled"):
        if "-" in version:
            return f"NVIDIA publishes no image tagged {version}; set `driver.repository` to where yours is"
        # With no version at all, the chart supplies a whole one.
        if is_branch and installation.driver("version") is not None:
            return f"{version} is a branch, and NVIDIA's images are tagged by release; write it like 580.178.04"
        return None
    if system.family != "ubuntu" or kernel_flavor not in facts("systems")["precompiled_kernels"]:
        return f"NVIDIA precompiles no driver for the {kernel_flavor} kernel of {system}; remove usePrecompiled"
    return None if is_branch else f"precompiled images are tagged by branch; write {release(version)[0]}"


def _check_one_system(installation: Installation, nodes: Sequence[GpuNode]) -> None:
    chart = chart_needed_for("driver_for_each_system", installation.chart_version)
    if installation.driver("nvidiaDriverCRD.enabled") and not chart:
        return
    known = [node for node in nodes if node.system.system]
    fix = f"chart {chart} or later" if chart else "leave the chart value driver.nvidiaDriverCRD on"
    for node in known:
        if node.system.system != known[0].system.system:
            node.waivers.doubt(
                node.system.at,
                Rule.OS_MIX,
                f"pool {node.pool} runs {node.system.system} and pool {known[0].pool} runs {known[0].system.system}, "
                f"but the operator gives every node one system's driver; use one system, or {fix}",
            )


def _check_memory(installation: Installation, node: GpuNode) -> None:
    if node.memory_mib and node.memory_mib <= _TOO_LITTLE_MIB and not installation.driver("usePrecompiled"):
        node.waivers.doubt(
            node.memory_at,
            Rule.NODE_MEMORY,
            f"building the driver can run out of memory in {node.memory_mib / 1024:g} GiB; give the node 8 GiB or more",
        )


def _check_license(installation: Installation) -> None:
    chart = chart_needed_for("license_in_secret", installation.chart_version)
    if (
        chart
        and installation.driver("licensingConfig.secretName")
        and not installation.driver("licensingConfig.configMapName")
    ):
        installation.chart_at.error(
            Rule.CHART_VERSION,
            f"chart {installation.chart_version} ignores the Secret that `driver.licenseCredentials` makes, so the "
            f"GPUs would run unlicensed; use {chart} or later",
        )


def _check_mps(installation: Installation, node: GpuNode) -> None:
    if not node.gpus.mps_config:
        return
    if chart := chart_needed_for("mps", installation.chart_version):
        node.waivers.refuse(installation.chart_at, Rule.CHART_VERSION, f"this chart has no MPS; use {chart} or later")
    if value_at(installation.values, "mig.strategy") == "mixed":
        node.at.sharing.mps.error(
            Rule.SHARING, "the device plugin will not start with MPS and the chart value mig.strategy mixed; keep one"
        )


def _check_mig_profiles(installation: Installation, node: GpuNode) -> None:
    card = node.gpus.cards.card
    has_own_profiles = value_at(installation.values, "migManager.config.name")
    if (
        node.gpus.mig_profile
        and not has_own_profiles
        and release(installation.chart_version) < release(card.first_mig_chart)
    ):
        message = f"this chart has no MIG profiles for {card.name}; use {card.first_mig_chart} or later"
        node.waivers.doubt(installation.chart_at, Rule.CHART_VERSION, message)


def _check_toolkit(installation: Installation) -> None:
    values, version = installation.values, installation.chart_version
    pinned = value_at(values, "toolkit.version")
    is_pinned = isinstance(pinned, str) and bool(re.match(r"v[0-9]", pinned))

    def needed_for(ability: str) -> str | None:
        return toolkit_needed_for(ability, pinned) if is_pinned else chart_needed_for(ability, version)

    is_off = value_at(values, "toolkit.enabled") is False or value_at(values, "cdi.nriPluginEnabled") is True
    if is_off or needed_for("drop_in_config"):
        return
    at = installation.at.addons.gpu_operator.values["toolkit"]
    source = env_of(values, "toolkit").get(CONFIG_SOURCE)
    if isinstance(source, str) and not source.startswith("file"):
        at["env"].warn(
            Rule.TOOLKIT,
            f"unless {CONFIG_SOURCE} is file, the toolkit stops containerd 2.3 on an image whose config is of an "
            "older version, as image-builder's is; remove it",
        )
    elif newer := needed_for("complete_drop_in_config"):
        (at["version"] if is_pinned else installation.chart_at).warn(
            Rule.TOOLKIT,
            "this toolkit breaks containerd unless the image's config.toml states runc's runtime_type, "
            f"as image-builder's does; use {newer} or later",
        )
