"""The few Compute Engine calls that we make ourselves, through Google's own client."""

import os
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from gpufleet.checks.cloud_errors import CloudError, Silence, import_extra
from gpufleet.gcp.login import UnreachableError, find_credentials
from gpufleet.pulumi_internals import share_status_message

_TIMEOUT_SECONDS = 15
_OPERATION_SECONDS = 120


class Compute:
    """Finds credentials and the endpoint as Pulumi's Google provider does. Lookups return None for a 404."""

    def __init__(self, key: str | None) -> None:
        share_status_message()
        self._api = import_extra("google.cloud.compute_v1", "gcp")
        self._errors = import_extra("google.api_core.exceptions", "gcp")
        self._auth = import_extra("google.auth", "gcp")
        self._credentials = find_credentials(key)
        endpoint = re.sub(r"/compute/v1/?$", "", os.environ.get("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", ""))
        self._options = {"api_endpoint": endpoint} if endpoint else None
        self._client = cache(self._new_client)
        self.get, self.instances, self.zones = cache(self._get), cache(self._instances), cache(self._zones)

    def listing(self, collection: str, **names: str) -> list[Any]:
        call = self._client(collection).list
        found: list[Any] = []
        token: dict[str, str] = {}
        # The client's own pager would retry each later page for ten minutes.
        while page := self._call(partial(call, {**names, **token}, timeout=_TIMEOUT_SECONDS, retry=None)):
            found += page.items
            if not page.next_page_token:
                break
            token = {"page_token": page.next_page_token}
        return found

    def change(self, collection: str, method: str, **names: str) -> None:
        """Returns once the operation has ended."""
        call = getattr(self._client(collection), method)
        self._call(lambda: call(**names, timeout=_TIMEOUT_SECONDS).result(timeout=_OPERATION_SECONDS))

    def _instances(self, project: str, zone: str) -> list[Any]:
        return self.listing("Instances", project=project, zone=zone)

    def _zones(self, project: str, region: str) -> list[str]:
        return [zone.name for zone in self.listing("Zones", project=project) if zone.region.endswith(f"/{region}")]

    def _get(self, collection: str, method: str = "get", **names: str) -> Any:
        call = getattr(self._client(collection), method)
        return self._call(lambda: call(**names, timeout=_TIMEOUT_SECONDS, retry=None))

    def _new_client(self, collection: str) -> Any:
        return getattr(self._api, f"{collection}Client")(credentials=self._credentials, client_options=self._options)

    def _call(self, request: Callable[[], Any]) -> Any:
        try:
            answer = request()
        except self._errors.NotFound:
            answer = None
        except self._errors.RetryError:
            raise UnreachableError("Google kept answering that it is unavailable; try again") from None
        except (self._errors.Unauthorized, self._auth.exceptions.RefreshError):
            raise UnreachableError("Google refused the credentials; log in again") from None
        except self._errors.GoogleAPICallError as error:
            Silence.end()
            raise CloudError(f"Google answered {error.code}: {error.message.rpartition(': ')[2]}") from None
        except import_extra("google.protobuf.json_format", "gcp").ParseError:
            raise UnreachableError("Google's answer is not JSON; check any proxy before it") from None
        except (OSError, self._auth.exceptions.GoogleAuthError) as error:
            raise UnreachableError(f"Google could not be reached ({type(error).__name__})") from None
        Silence.end()
        return answer
