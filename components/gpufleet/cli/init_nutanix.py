import contextlib
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from gpufleet.checks.report import Report
from gpufleet.cli.init import (
    ContextOption,
    FolderArgument,
    NameOption,
    NewStackOption,
    Questions,
    SourceOption,
    TrialFlag,
    YesFlag,
    finish,
)
from gpufleet.nutanix.args import PrismArgs
from gpufleet.nutanix.endpoint import PrismEndpoint, resolve_endpoint
from gpufleet.nutanix.prism.client import Prism, UntrustedError
from gpufleet.nutanix.prism.inventory import GpuInventory
from gpufleet.nutanix.prism.lookup import Lookup
from gpufleet.pins import pins
from gpufleet.starter.errors import StarterError
from gpufleet.starter.nutanix import NutanixAnswers
from gpufleet.starter.project import Choices, cluster_name

_VERSION = re.compile(r"(?<![0-9.])1\.[0-9]{2}\.[0-9]+")


def nutanix(
    folder: FolderArgument,
    url: Annotated[str | None, typer.Option(help="Prism Central's address.")] = None,
    ca_bundle: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="PEM certificates.")] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Check no certificate. The one that Prism ships with needs this.")
    ] = False,
    username: Annotated[str | None, typer.Option(help="Default: admin.")] = None,
    addon_username: Annotated[str, typer.Option(help="The user whose login goes into the cluster.")] = "k8s-addons",
    prism_element: Annotated[str | None, typer.Option(help="Where the machines run.")] = None,
    subnet: Annotated[str | None, typer.Option(help="The machines' subnet.")] = None,
    image: Annotated[str | None, typer.Option(help="A node image, with its Kubernetes version in its name.")] = None,
    gpu: Annotated[str | None, typer.Option(help="A card to pass through, as Prism names it.")] = None,
    endpoint: Annotated[str | None, typer.Option(help="A free address for the Kubernetes API.")] = None,
    name: NameOption = None,
    trial: TrialFlag = False,
    context: ContextOption = None,
    stack: NewStackOption = "dev",
    source: SourceOption = None,
    yes: YesFlag = False,
) -> None:
    """Write a Pulumi project with a GPU cluster on Nutanix.

    Prism is asked only for what no flag gives. Its password comes from NUTANIX_PASSWORD or a prompt, and is not stored.
    """
    if insecure and ca_bundle:
        raise StarterError("--insecure would ignore --ca-bundle; give one of the two")
    ask = Questions(takes_defaults=yes)
    url, username = ask.answer("url", url), ask.answer("username", username, default="admin")
    bundle = ca_bundle.read_text("ascii", "ignore") if ca_bundle else None
    with _naming_flags(), contextlib.ExitStack() as cleanup:

        @cache
        def prism() -> Prism:
            return cleanup.enter_context(Prism(_endpoint(url, username, bundle, ask, insecure=insecure)))

        def cards() -> list[GpuInventory]:
            lookup = Lookup(prism(), counts_cards=False)
            return [each for each in lookup.gpu_models(lookup.element(element).ext_id) if not each.virtual]

        def subnets() -> list[str]:
            lookup = Lookup(prism())
            return [each.name for each in lookup.subnets_of(lookup.element(element))]

        element = ask.answer("prism-element", prism_element, lambda: (each.name for each in prism().elements))
        subnet = ask.answer("subnet", subnet, subnets)
        image = ask.answer("image", image, lambda: filter(_VERSION.search, prism().image_names()))
        gpu = ask.answer("gpu", gpu, lambda: (each.name for each in cards()))
    if not (version := _VERSION.search(image)):
        raise StarterError(
            "CAREN needs an image with its Kubernetes version in its name, "
            f"like ubuntu-2404-kube-{pins().kubernetes_version}"
        )
    answers = NutanixAnswers(
        choices=Choices(context, cluster_name(name, folder), is_trial=trial),
        url=url,
        ca_bundle=bundle,
        insecure=insecure,
        username=username,
        addon_username=addon_username,
        prism_element=element,
        subnet=subnet,
        image=image,
        kubernetes_version=f"v{version[0]}",
        gpu=gpu,
        endpoint=ask.answer("endpoint", endpoint),
    )
    finish(folder, stack, answers.starter(), "nutanix", source)


@contextlib.contextmanager
def _naming_flags() -> Iterator[None]:
    """Rewords a refused certificate, whose message names the keys of a stack file that does not exist yet."""
    try:
        yield
    except UntrustedError as error:
        message = str(error).replace("`caBundle`", "--ca-bundle").replace("set `insecure`", "give --insecure")
        raise StarterError(message) from None


def _endpoint(url: str, username: str, bundle: str | None, ask: Questions, *, insecure: bool) -> PrismEndpoint:
    if not (password := os.environ.get("NUTANIX_PASSWORD")) and ask.takes_defaults:
        raise StarterError("give --prism-element, --subnet, --image and --gpu, or set NUTANIX_PASSWORD to ask Prism")
    password = password or str(typer.prompt("password, to ask Prism what it has", hide_input=True))
    args = PrismArgs(url=url, credentials={"username": username, "password": password}, insecure=insecure)
    report = Report()
    if bundle:
        args["ca_bundle"] = bundle
    endpoint = resolve_endpoint(args, report.root.prism)
    if report.failed:
        raise StarterError(report.problems[0].summary)
    return endpoint
