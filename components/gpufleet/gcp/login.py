"""Finds Google credentials as Pulumi's Google provider does."""

import json
import os
from pathlib import Path
from typing import Any

from gpufleet.checks.cloud_errors import CloudError, import_extra
from gpufleet.checks.credentials import Encrypted
from gpufleet.gcp.service_accounts import SCOPES
from gpufleet.sections.prerequisites import Extra

EXTRA = Extra("gcp", "google.cloud.compute_v1")
LOG_IN = "gcloud auth application-default login"
_VARIABLES = ("GOOGLE_OAUTH_ACCESS_TOKEN", "GOOGLE_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS")


class UnreachableError(CloudError):
    """No further call is worth trying."""


def find_credentials(key: str | None) -> Any:
    auth = import_extra("google.auth", "gcp")
    if not key and (token := os.environ.get("GOOGLE_OAUTH_ACCESS_TOKEN")):
        return import_extra("google.oauth2.credentials", "gcp").Credentials(token)
    try:
        if not (key := key or os.environ.get("GOOGLE_CREDENTIALS")):
            return auth.default(scopes=SCOPES)[0]
        info = json.loads(key if key.lstrip().startswith("{") else Path(key).read_bytes())
        return auth.load_credentials_from_dict(info, scopes=SCOPES)[0]
    except (OSError, ValueError, auth.exceptions.GoogleAuthError):
        raise UnreachableError(f"no usable Google credentials were found; run `{LOG_IN}`") from None


def has_login(key: object) -> bool:
    """Whether there is a client and a login to ask Google with. `key` is an entry's own, if it has one.

    This only looks at files and variables. Google's own search would wait 12 seconds for a metadata server.
    """
    if not EXTRA.is_installed:
        return False
    if (isinstance(key, str) and not isinstance(key, Encrypted)) or any(map(os.environ.get, _VARIABLES)):
        return True
    folder = import_extra("google.auth._cloud_sdk", "gcp").get_config_path()
    if Path(folder, "application_default_credentials.json").is_file():
        return True
    return bool(import_extra("google.auth.compute_engine", "gcp").detect_gce_residency_linux())
