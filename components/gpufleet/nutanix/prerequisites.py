"""What this machine needs for an entry on Nutanix. The live check tries the login."""

from collections.abc import Iterator, Mapping

from gpufleet.sections.prerequisites import Extra, Prerequisite
from gpufleet.sections.programs import Plugin


def prism_client(plan: object, settings: Mapping[str, object]) -> Iterator[Prerequisite]:
    yield Extra("nutanix", "ntnx_vmm_py_client")


def prism_client_and_plugin(plan: object, settings: Mapping[str, object]) -> Iterator[Prerequisite]:
    yield from (*prism_client(plan, settings), Plugin("nutanix"))
