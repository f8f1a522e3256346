"""The login that goes into the workload cluster, where whoever may read a Secret in kube-system can use it."""

from dataclasses import replace

from gpufleet.capi.objects import Manifests
from gpufleet.checks.credentials import Encrypted, require
from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.nutanix.cluster.adoption import ADDON_SECRET, PRISM_SECRET
from gpufleet.nutanix.cluster.args import ClusterPrismArgs
from gpufleet.nutanix.endpoint import PrismEndpoint


def resolve_addon_login(args: ClusterPrismArgs, prism: PrismEndpoint, at: At) -> PrismEndpoint | None:
    """Returns Prism Central with the add-ons' own login, or None if the file gives none."""
    if "addon_credentials" not in args:
        return None
    login = require(args["addon_credentials"], at.addon_credentials, "username", "password")
    name = login["username"]
    if isinstance(name, str) and not isinstance(name, Encrypted) and name == prism.username:
        at.addon_credentials.error(Rule.CREDENTIALS, "this is the user that makes and deletes VMs; give another")
    return replace(prism, username=name, password=login["password"])


def check_shared_login(cluster: Manifests, at: At, *, is_new: bool) -> None:
    """Refuses a new cluster whose add-ons would get CAPX's login. One that runs has had it, and is only warned."""
    secrets = {name.removeprefix(f"{cluster.settings.name}-") for name in cluster.names_of("Secret")}
    if PRISM_SECRET not in secrets or ADDON_SECRET in secrets:
        return
    problem = "the login that deletes VMs is copied into the cluster, where its administrators can read it"
    fix = "name a second login in `prism.addonCredentials`"
    if is_new:
        cluster.settings.waivers.doubt(at.prism, Rule.SHARED_LOGIN, f"{problem}; {fix}")
    elif Rule.SHARED_LOGIN not in cluster.settings.waivers.rules:
        at.prism.warn(Rule.SHARED_LOGIN, f"{problem}, so a new cluster is refused; {fix}, which replaces no node")
