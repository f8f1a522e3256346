"""The few read-only Compute Engine calls that live checks make, through Google's own client."""

import json
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from gpufleet.gcp.identities import SCOPES
from gpufleet.inputs.extras import CloudError, import_extra

_TIMEOUT_SECONDS = 20


class UnreachableError(CloudError):
    """No further call is worth trying."""


class Compute:
    """Finds credentials and the endpoint as Pulumi's Google provider does. Lookups return None for a 404."""

    def __init__(self, key: str | None) -> None:
        # Pulumi's provider host has its own copy of this protobuf message, and a process may define it only once.
        if status := sys.modules.get("pulumi.runtime.proto.status_pb2"):
            sys.modules.setdefault("google.rpc.status_pb2", status)
        self._api = import_extra("google.cloud.compute_v1", "gcp")
        self._errors = import_extra("google.api_core.exceptions", "gcp")
        self._auth = import_extra("google.auth", "gcp")
        self._credentials = self._find_credentials(key)
        endpoint = re.sub(r"/compute/v1/?$", "", os.environ.get("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", ""))
        self._options = {"api_endpoint": endpoint} if endpoint else None
        self._client = cache(self._new_client)
        self.get = cache(self._get)

    def instances(self, project: str, zone: str) -> list[Any]:
        client = self._client("Instances")
        return self._call(lambda: list(client.list(project=project, zone=zone, timeout=_TIMEOUT_SECONDS))) or []

    def _get(self, collection: str, method: str = "get", **names: str) -> Any:
        call = getattr(self._client(collection), method)
        return self._call(lambda: call(**names, timeout=_TIMEOUT_SECONDS, retry=None))

    def _new_client(self, collection: str) -> Any:
        return getattr(self._api, f"{collection}Client")(credentials=self._credentials, client_options=self._options)

    def _call(self, request: Callable[[], Any]) -> Any:
        try:
            return request()
        except self._errors.NotFound:
            return None
        except self._errors.Unauthorized:
            raise UnreachableError("Google refused the credentials; log in again") from None
        except self._errors.GoogleAPICallError as error:
            raise CloudError(f"Google answered {error.code}: {error.message.rpartition(': ')[2]}") from None
        except (OSError, self._auth.exceptions.GoogleAuthError) as error:
            raise UnreachableError(f"Google could not be reached ({type(error).__name__})") from None

    def _find_credentials(self, key: str | None) -> Any:
        if not key and (token := os.environ.get("GOOGLE_OAUTH_ACCESS_TOKEN")):
            return import_extra("google.oauth2.credentials", "gcp").Credentials(token)
        try:
            if not (key := key or os.environ.get("GOOGLE_CREDENTIALS")):
                return self._auth.default(scopes=SCOPES)[0]
            info = json.loads(key if key.lstrip().startswith("{") else Path(key).read_bytes())
            return self._auth.load_credentials_from_dict(info, scopes=SCOPES)[0]
        except (OSError, ValueError, self._auth.exceptions.GoogleAuthError):
            raise UnreachableError(
                "no usable Google credentials were found; run `gcloud auth application-default login`"
            ) from None
