"""Where this copy of gpufleet came from. A bare name would install whatever an index has under that name."""

import importlib.metadata
import json
import re
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from gpufleet.starter.project import StarterError

_ADVICE = "give a wheel, a folder or a git+https URL with --source"


def requirement(extra: str, source: str | None) -> str:
    source = source or _recorded_source()
    if "://" not in source:
        source = Path(source).expanduser().resolve().as_uri()
    if not re.fullmatch(r"(git\+)?(file|https|ssh)://[^\s\\]+", source):
        raise StarterError(f"pip could not install from that source; {_ADVICE}")
    if re.match(r"[\w+]+://[^/]*:(?!\$\{)[^/]*@", source):
        raise StarterError("the source holds a password, which would be stored in clear text; write ${VARIABLE} for it")
    if source.startswith("file:") and not (path := Path(url2pathname(urlsplit(source).path))).exists():
        raise StarterError(f"gpufleet cannot be installed from {path}, which does not exist; {_ADVICE}")
    return f"gpufleet[{extra}] @ {source}"


def _recorded_source() -> str:
    """Installers record it as PEP 610 lays out."""
    if not (text := importlib.metadata.distribution("gpufleet").read_text("direct_url.json")):
        raise StarterError(f"this copy does not record where it was installed from; {_ADVICE}")
    record = json.loads(text)
    url: str = record["url"]
    if checkout := record.get("vcs_info"):
        url = f"{checkout['vcs']}+{url}@{checkout['commit_id']}"
    return url + (f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else "")
