"""Where this copy of gpufleet came from. A bare name would install whatever an index has under that name."""

import importlib.metadata
import json
import re
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from gpufleet.starter.errors import StarterError

_ADVICE = "give a wheel, a folder or a git+https URL with --source"


def requirement(extra: str, source: str | None) -> str:
    source = source or _recorded_source()
    try:
        source = source if "://" in source else Path(source).expanduser().resolve().as_uri()
        url = urlsplit(source)
        is_missing = url.scheme == "file" and not Path(url2pathname(url.path)).exists()
    except (RuntimeError, ValueError, OSError):
        raise StarterError(f"that source is neither a path nor a URL; {_ADVICE}") from None
    if not re.fullmatch(r"(git\+)?(file|https|ssh)://[^\s\\]+", source):
        raise StarterError(f"pip could not install from that source; {_ADVICE}")
    # Over https, a user name that stands alone is a token.
    secret = url.password or (url.username if url.scheme.endswith("https") else None)
    if secret and not secret.startswith("${"):
        raise StarterError("the source holds a password, which would be stored in clear text; write ${VARIABLE} for it")
    if is_missing:
        raise StarterError(f"gpufleet cannot be installed from {url.path}, which does not exist; {_ADVICE}")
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
