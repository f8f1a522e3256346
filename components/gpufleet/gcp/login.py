"""Finds Google credentials as Pulumi's Google provider does."""

import json
import os
from pathlib import Path
from typing import Any

from gpufleet.checks.cloud_errors import CloudError, import_extra
from gpufleet.gcp.service_accounts import SCOPES

LOG_IN = "gcloud auth application-default login"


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
