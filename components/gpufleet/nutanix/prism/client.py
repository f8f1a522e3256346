"""Prism Central's v4 API: connecting, paging, filtering, and errors that say what is wrong."""

import contextlib
import itertools
import json
import logging
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from gpufleet.inputs.credentials import Encrypted
from gpufleet.inputs.extras import CloudError, import_extra
from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.nutanix.machine import is_uuid

_PAGE_SIZE = 100
_CONNECT_TIMEOUT_MS, _READ_TIMEOUT_MS = 10_000, 60_000


class NotFoundError(CloudError):
    """Prism answered 404."""


class TransientError(CloudError):
    """The same request may work later."""


class Prism:
    """Use it in a `with` block. Each client takes a second or two to import, so each loads on first use."""

    def __init__(self, endpoint: PrismEndpoint) -> None:
        self._endpoint = endpoint
        self._cleanup = contextlib.ExitStack()
        self._clients: dict[str, Any] = {}

    def __enter__(self) -> "Prism":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @staticmethod
    def package(namespace: str) -> Any:
        return import_extra(f"ntnx_{namespace}_py_client", "nutanix")

    def api(self, namespace: str, name: str) -> Any:
        if namespace not in self._clients:
            self._clients[namespace] = self._connect(self.package(namespace))
        return getattr(self.package(namespace), name)(api_client=self._clients[namespace])

    def call(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):
                response = method(*args, **kwargs)
        # Each client package has exception classes of its own, and lets urllib3's through as well.
        except Exception as error:
            raise self._explained(error) from None
        if isinstance(getattr(response, "data", b""), bytes):
            raise CloudError(f"{self._endpoint.url} did not answer as Prism Central does; check the URL")
        return response

    def every(self, method: Callable[..., Any], *args: Any, **query: Any) -> Iterator[Any]:
        seen = 0
        for page in itertools.count():
            response = self.call(method, *args, _page=page, _limit=_PAGE_SIZE, **query)
            yield from response.data or []
            seen += len(response.data or [])
            if not response.data or seen >= response.metadata.total_available_results:
                return

    @cached_property
    def elements(self) -> list[Any]:
        clusters = self.every(self.api("clustermgmt", "ClustersApi").list_clusters)
        return [one for one in clusters if "PRISM_CENTRAL" not in (getattr(one.config, "cluster_function", None) or [])]

    @cached_property
    def subnets(self) -> list[Any]:
        return list(self.every(self.api("networking", "SubnetsApi").list_subnets))

    def images(self, name_or_uuid: str) -> list[Any]:
        images = self.api("vmm", "ImagesApi")
        if not is_uuid(name_or_uuid):
            return list(self.every(images.list_images, _filter=_equals("name", name_or_uuid)))
        try:
            return [self.call(images.get_image_by_id, name_or_uuid).data]
        except NotFoundError:
            return []

    def vms(self, name: str | None = None) -> list[Any]:
        query = {"_filter": _equals("name", name)} if name else {}
        return list(self.every(self.api("vmm", "VmApi").list_vms, **query))

    def _connect(self, package: Any) -> Any:
        endpoint, config = self._endpoint, package.Configuration()
        config.host, config.port = endpoint.host, endpoint.port
        config.username = _readable(endpoint.username, "NUTANIX_USERNAME")
        config.password = _readable(endpoint.password, "NUTANIX_PASSWORD")
        config.verify_ssl = not endpoint.insecure
        config.connect_timeout, config.read_timeout = _CONNECT_TIMEOUT_MS, _READ_TIMEOUT_MS
        config.max_retry_attempts, config.backoff_factor = 4, 0.5
        if endpoint.ca_bundle:
            bundle = self._cleanup.enter_context(tempfile.NamedTemporaryFile("w", suffix=".pem"))  # noqa: SIM115
            bundle.write(endpoint.ca_bundle)
            bundle.flush()
            config.root_ca_certificate_file = bundle.name
        # The client logs every request to the terminal.
        logging.getLogger(package.__name__).setLevel(logging.CRITICAL)
        return package.ApiClient(configuration=config)

    def _explained(self, error: Exception) -> CloudError:
        url, status = self._endpoint.url, getattr(error, "status", None)
        if status == 401:
            return CloudError(f"{url} refused the login; check the user name and password")
        if status == 403:
            return CloudError(f"{url} accepted the login, but the user lacks a permission; give it a wider role")
        if status:
            kind = NotFoundError if status == 404 else TransientError if status == 429 or status >= 500 else CloudError
            return kind(f"{url} answered {status}: {_message_in(getattr(error, 'body', None))}")
        if "CERTIFICATE_VERIFY_FAILED" in str(error) or "doesn't match" in str(error):
            return CloudError(f"the certificate of {url} is not trusted; give its authority as `caBundle`")
        cause = type(getattr(error, "reason", None) or error).__name__
        return TransientError(f"{url} could not be reached ({cause}); check the URL and your network")


def _readable(value: object, variable: str) -> object:
    """The command line cannot always decrypt a stack's secrets, and must not try a login with the stand-in."""
    if not isinstance(value, Encrypted):
        return value
    if variable not in os.environ:
        raise CloudError(f"the login is encrypted, and `pulumi config` could not read it; log in, or set {variable}")
    return os.environ[variable]


def _equals(field: str, text: str) -> str:
    """An OData filter, in which a quote is written twice."""
    return f"{field} eq '" + text.replace("'", "''") + "'"


def _message_in(body: str | None) -> str:
    try:
        return "; ".join(error["message"] for error in json.loads(body or "")["data"]["error"])
    except (ValueError, LookupError, TypeError):
        return "no reason given"
