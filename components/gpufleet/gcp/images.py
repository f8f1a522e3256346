"""Image references, in the one spelling that Google stores, so that no diff keeps coming back."""

import re

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.gcp.hardware import Hardware
from gpufleet.values.wording import quoted

_NAME = r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?"
# A legacy project id starts with its domain and a colon.
PROJECT = r"([a-z0-9.-]{1,63}:)?[a-z][-a-z0-9]{0,28}[a-z0-9]"
_FULL = re.compile(rf"(projects/(?P<project>{PROJECT})/)?(global/images/)?(?P<image>(family/)?{_NAME})")
_SHORTHAND = re.compile(rf"(?P<project>{PROJECT})/(?P<name>{_NAME})")


def image_path(text: str, project: str | None, hardware: Hardware, at: At) -> str:
    """`projects/P/global/images/...`. With no project known, a bare name stays bare for the provider to find."""
    text = re.sub(r"^https://[^/]+/compute/\w+/", "", text.strip())
    if match := _FULL.fullmatch(text):
        project = match["project"] or project
        path = f"projects/{project}/global/images/{match['image']}" if project else text
    elif match := _SHORTHAND.fullmatch(text):
        dated = re.search(r"[0-9]{8}", match["name"])
        path = f"projects/{match['project']}/global/images/{'' if dated else 'family/'}{match['name']}"
        at.warn(Rule.IMAGE, f"{text} could be an image or a family, and is read as {path}; write it in full")
    else:
        at.reject(Rule.IMAGE, f"{quoted(text)} is not an image; write projects/PROJECT/global/images/NAME")
        return text
    stated = {"arm64": "arm64", "aarch64": "arm64", "amd64": "amd64", "x86": "amd64"}
    archs = {stated[word] for word in path.rpartition("/")[2].split("-") if word in stated}
    if archs and hardware.shape and hardware.series.arch not in archs:
        at.error(
            Rule.IMAGE, f"{hardware.machine_type} cannot boot this image; use one built for {hardware.series.arch}"
        )
    return path


def resolve_project(text: str, at: At) -> str:
    if not re.fullmatch(PROJECT, text):
        at.reject(Rule.PROJECT, f"{quoted(text)} is not a project id; use the lower-case id, not the name or number")
    return text
