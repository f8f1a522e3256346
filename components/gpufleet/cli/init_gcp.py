from typing import Annotated

import typer

from gpufleet.cli.gpus_gcp import short_names, wanted_gpus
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
from gpufleet.gcp.offers import offers_of
from gpufleet.starter.errors import StarterError
from gpufleet.starter.gcp import GcpAnswers
from gpufleet.starter.project import Choices, cluster_name
from gpufleet.values.wording import listing, quoted


def gcp(
    folder: FolderArgument,
    project: Annotated[str | None, typer.Option(help="The project's id.")] = None,
    gpu: Annotated[str | None, typer.Option(help="A GPU type. Default: l4.", autocompletion=short_names)] = None,
    count: Annotated[int | None, typer.Option(min=1, help="GPUs in the machine. Default: the fewest.")] = None,
    region: Annotated[str | None, typer.Option(help="Default: us-central1.")] = None,
    access: Annotated[bool, typer.Option(help="Make the accounts, or leave that to you.")] = True,
    name: NameOption = None,
    trial: TrialFlag = False,
    context: ContextOption = None,
    stack: NewStackOption = "dev",
    source: SourceOption = None,
    yes: YesFlag = False,
) -> None:
    """Write a Pulumi project with a GPU cluster on Google Cloud."""
    ask = Questions(takes_defaults=yes)
    choices = Choices(context, cluster_name(name, folder), is_trial=trial)
    answers = GcpAnswers(ask.answer("project", project), choices, makes_accounts=access)
    ((model, accelerator),) = wanted_gpus(ask.answer("gpu", gpu, short_names, "l4"), count)
    offers = [offer for offer in offers_of(model, accelerator) if count in (None, offer.hardware.gpu_count)]
    regions = sorted({offer.region for offer in offers})
    region = ask.answer("region", region, lambda: regions, "us-central1").lower()
    if region not in regions:
        fix = f"use {listing(regions)}" if regions else "use another --gpu"
        raise StarterError(f"Google lists no {model.name} in a region {quoted(region)}; {fix}")
    finish(folder, stack, answers.starter([offer for offer in offers if offer.region == region]), "gcp", source)
