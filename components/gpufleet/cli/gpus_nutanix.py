import dataclasses
import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.checks.rules import Rule
from gpufleet.cli.loading import FileArgument, Loaded, StackOption, load
from gpufleet.cli.output import JsonFlag, print_json, print_table, say
from gpufleet.nutanix.endpoint import OnPrism, PrismEndpoint
from gpufleet.nutanix.prism.client import Prism
from gpufleet.nutanix.prism.inventory import ANY_HOST, GpuInventory
from gpufleet.nutanix.prism.lookup import Lookup
from gpufleet.values.trees import Json

CaBundleOption = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="PEM certificates to trust, in place of the stack's caBundle."),
]


def nutanix(
    file: FileArgument = None, stack: StackOption = None, ca_bundle: CaBundleOption = None, as_json: JsonFlag = False
) -> None:
    """Show the cards of each Prism Central in the stack, free and used, host by host.

    The password comes from `pulumi config`, or else from NUTANIX_PASSWORD.
    """
    found: list[tuple[str, str, list[GpuInventory]]] = []
    refusals = []
    for endpoint in _endpoints(load(file, stack, secrets=True)):
        if ca_bundle:
            endpoint = dataclasses.replace(endpoint, ca_bundle=ca_bundle.read_text("ascii", "ignore"), insecure=False)
        with Prism(endpoint) as prism:
            lookup = Lookup(prism)
            for element in prism.elements:
                try:
                    found.append((endpoint.url, element.name, lookup.gpu_models(element.ext_id)))
                except CloudError as error:
                    # One that runs ESXi, or an old AOS, refuses the calls about GPUs.
                    refusals.append(f"the GPUs of {element.name} could not be listed: {error}")
    if refusals and not found:
        raise CloudError("; ".join(refusals))
    for refusal in refusals:
        say(f"warning: {refusal}", color="yellow", err=True)
    if as_json:
        print_json({"gpus": [_as_json(url, element, model) for url, element, models in found for model in models]})
        return
    for url, element, models in found:
        say(f"{element} ({url})" + ("" if models else ": no GPUs"), color="cyan")
        if models:
            print_table(["name", ">device id", "mode", "host", ">free", ">used", "held by"], _rows(models))
            say()
            say("To use one, put these lines in a pool:")
            say(f"  prismElement: {json.dumps(element)}")
        for model in models:
            say(f"  gpu: {{name: {json.dumps(model.name)}, count: 1{', mode: vgpu' if model.virtual else ''}}}")
        say()


def _endpoints(loaded: Loaded) -> list[PrismEndpoint]:
    """Each Prism Central of the stack. Only `prism` is checked, since people run this to fill in the other keys."""
    plans = (entry.plan for entry in loaded.fleet.entries)
    endpoints = [plan.prism for plan in plans if isinstance(plan, OnPrism)]
    errors = [problem for problem in loaded.source.report.problems if problem.severity == "error"]
    # This command's own client does check the certificate.
    errors = [problem for problem in errors if problem.rule is not Rule.UNVERIFIED_TLS]
    if any(problem.path[2:3] == ("prism",) or problem.path[0] == "credentials" for problem in errors) or not endpoints:
        loaded.valid()
        raise typer.BadParameter("no entry of this stack has a `prism`; add one with its url and credentials")
    return list({endpoint.url: endpoint for endpoint in endpoints}.values())


def _rows(models: list[GpuInventory]) -> list[list[object]]:
    return [
        [
            model.name,
            model.device_id,
            _mode(model),
            cards.host,
            cards.free if model.counted_by_host or cards.host == ANY_HOST else "",
            "" if cards.host == ANY_HOST else len(cards.holders),
            ", ".join(vm if count == 1 else f"{vm} ({count})" for vm, count in Counter(cards.holders).items()),
        ]
        for model in models
        for cards in model.hosts
    ]


def _as_json(url: str, element: str, model: GpuInventory) -> Json:
    return {
        "prism": url,
        "prismElement": element,
        "name": model.name,
        "deviceId": model.device_id,
        "mode": _mode(model),
        "vendor": model.vendor,
        "free": sum(cards.free for cards in model.hosts),
        "used": sum(len(cards.holders) for cards in model.hosts),
        "hosts": [
            {
                "name": cards.host,
                "free": cards.free if model.counted_by_host else None,
                "used": len(cards.holders),
                "heldBy": cards.holders,
            }
            for cards in model.hosts
            if cards.host != ANY_HOST
        ],
    }


def _mode(model: GpuInventory) -> str:
    return "vgpu" if model.virtual else "passthrough"
