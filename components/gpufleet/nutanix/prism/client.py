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
from types import SimpleNamespace
from typing import Any

from gpufleet.checks.cloud_errors import CloudError, Silence, import_extra
from gpufleet.checks.credentials import Encrypted
from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.nutanix.machine import is_uuid
from gpufleet.values.trees import Json

_PAGE_SIZE = 100
_CONNECT_TIMEOUT_MS, _READ_TIMEOUT_MS = 10_000, 60_000


class NotFoundError(CloudError):
    """Prism answered 404."""


class TransientError(CloudError):
    """The same request may work later."""


class StaleError(CloudError):
    """The entity changed after its ETag was read."""


class UntrustedError(CloudError):
    """Prism's certificate did not pass."""


class WrongNameError(UntrustedError):
    """Prism's certificate is for another name than the one that we call it by, which no authority can mend."""


class Prism:
    """A Prism Central, for use in a `with` block. Each API client takes seconds to import, so it loads on first use."""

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
        except ValueError as error:
            # The client converts each field of an answer to its type, and no retry mends one that does not fit.
            raise CloudError(f"Nutanix's client cannot work with {self._endpoint.url}: {error}") from None
        except Exception as error:
            # Each client package has exception classes of its own, and lets urllib3's through. Any other is our bug.
            if not isinstance(error, OSError) and not type(error).__module__.startswith(("ntnx_", "urllib3")):
                raise
            raise self._explained(error) from None
        Silence.end()
        if isinstance(getattr(response, "data", b""), bytes):
            raise self._not_prism()
        return response

    def every(self, method: Callable[..., Any], *args: Any, **query: Any) -> Iterator[Any]:
        seen = 0
        for page in itertools.count():
            try:
                response = self.call(method, *args, _page=page, _limit=_PAGE_SIZE, **query)
            except NotFoundError as error:
                # The clients go down only to API v4.2, and an older Prism has nothing at those paths.
                raise CloudError(f"{error}; gpufleet needs Prism Central 7.5 or later") from None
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

    @cached_property
    def storage_containers(self) -> list[Any]:
        return list(self.every(self.api("clustermgmt", "StorageContainersApi").list_storage_containers))

    @cached_property
    def projects(self) -> list[Any]:
        """From the v3 API, as CAPX reads them: v4 lists projects only on the newest Prism Central."""
        found: list[Any] = []
        while True:
            query = {"kind": "project", "offset": len(found), "length": _PAGE_SIZE}
            page = self._post_to_v3("projects/list", query)
            entities = page.get("entities") or []
            found += [
                SimpleNamespace(name=each["status"]["name"], ext_id=each["metadata"]["uuid"]) for each in entities
            ]
            if not entities or len(found) >= page["metadata"]["total_matches"]:
                return found

    def categories(self, key: str) -> list[Any]:
        return list(self.every(self.api("prism", "CategoriesApi").list_categories, _filter=_equals("key", key)))

    def images(self, name_or_uuid: str) -> list[Any]:
        images = self.api("vmm", "ImagesApi")
        if not is_uuid(name_or_uuid):
            return list(self.every(images.list_images, _filter=_equals("name", name_or_uuid)))
        try:
            return [self.call(images.get_image_by_id, name_or_uuid).data]
        except NotFoundError:
            return []

    def image_names(self) -> list[str]:
        return [each.name for each in self.every(self.api("vmm", "ImagesApi").list_images)]

    def vms(self, name: str) -> list[Any]:
        return list(self.every(self.api("vmm", "VmApi").list_vms, _filter=_equals("name", name)))

    def vm_names_starting(self, prefix: str) -> list[str]:
        """Returns the names of the VMs, on any Prism Element, that start with this text."""
        query = {"_filter": f"startswith(name, {_quoted(prefix)})", "_select": "extId,name"}
        return [vm.name for vm in self.every(self.api("vmm", "VmApi").list_vms, **query)]

    def gpu_holders(self, element_id: str) -> list[Any]:
        """The VMs of one Prism Element, with no more of each than says which cards it holds."""
        query = {"_filter": _equals("cluster/extId", element_id), "_select": "extId,name,gpus,host/extId,powerState"}
        return list(self.every(self.api("vmm", "VmApi").list_vms, **query))

    def check_certificate(self) -> None:
        """Sends no login. It is needless after any other call, each of which checks the certificate too."""
        from gpufleet.nutanix.prism import plain_https

        if self._clients or self._endpoint.insecure:
            return
        try:
            plain_https.knock(self._endpoint, _CONNECT_TIMEOUT_MS / 1000)
        except plain_https.FAULTS as error:
            raise self._explained(error) from None

    def _post_to_v3(self, path: str, body: Json) -> Any:
        from gpufleet.nutanix.prism import plain_https

        login, timeout = self._login, _CONNECT_TIMEOUT_MS / 1000
        try:
            return json.loads(plain_https.post(self._endpoint, login, f"/api/nutanix/v3/{path}", body, timeout))
        except plain_https.FAULTS as error:
            raise self._explained(error) from None
        except ValueError:
            raise self._not_prism() from None

    def _not_prism(self) -> CloudError:
        return CloudError(f"{self._endpoint.url} did not answer as Prism Central does; check the URL")

    @property
    def _login(self) -> tuple[str, str]:
        endpoint = self._endpoint
        return _login_part(endpoint.username, "NUTANIX_USERNAME"), _login_part(endpoint.password, "NUTANIX_PASSWORD")

    def _connect(self, package: Any) -> Any:
        endpoint, config = self._endpoint, package.Configuration()
        config.host, config.port = endpoint.host, endpoint.port
        config.username, config.password = self._login
        config.verify_ssl = not endpoint.insecure
        config.connect_timeout, config.read_timeout = _CONNECT_TIMEOUT_MS, _READ_TIMEOUT_MS
        config.max_retry_attempts, config.backoff_factor = 4, 0.5
        if endpoint.ca_bundle:
            bundle = self._cleanup.enter_context(tempfile.NamedTemporaryFile("w", suffix=".pem"))  # noqa: SIM115
            bundle.write(endpoint.ca_bundle)
            bundle.flush()
            config.root_ca_certificate_file = bundle.name
        # The client logs every request to the terminal.
        logger = logging.getLogger(package.__name__)
        self._cleanup.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        return package.ApiClient(configuration=config)

    def _explained(self, error: Exception) -> CloudError:
        url, status = self._endpoint.url, getattr(error, "status", None)
        if status == 401:
            return CloudError(f"{url} refused the login; check the user name and password")
        if status == 403:
            return CloudError(f"{url} accepted the login, but the user lacks a permission; give it a wider role")
        if status:
            kinds = {404: NotFoundError, 412: StaleError, 429: TransientError}
            kind = kinds.get(status, TransientError if status >= 500 else CloudError)
            return kind(f"{url} answered {status}: {_message_in(getattr(error, 'body', None))}")
        if "doesn't match" in str(error) or " mismatch" in str(error):
            return WrongNameError(
                f"the certificate of {url} is for another name, as the one that Prism ships with is; use the name "
                "that it has, give Prism a certificate for this one, or set `insecure` to check none"
            )
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return UntrustedError(
                f"the certificate of {url} is not trusted; give its authority as `caBundle`, "
                "or set `insecure` to check none"
            )
        cause = type(getattr(error, "reason", None) or error).__name__
        return TransientError(f"{url} could not be reached ({cause}); check the URL and your network")


def _login_part(value: object, variable: str) -> str:
    """A user name or password, as the client must be given it to send UTF-8, since it encodes them as Latin-1.

    The command line cannot always decrypt a stack's secrets, and must not try a login with the stand-in.
    """
    if isinstance(value, Encrypted):
        if variable not in os.environ:
            raise CloudError(
                f"the login is encrypted, and `pulumi config` could not read it; log in, or set {variable}"
            )
        value = os.environ[variable]
    return str(value).encode().decode("latin-1")


def _equals(field: str, text: str) -> str:
    return f"{field} eq {_quoted(text)}"


def _quoted(text: str) -> str:
    """Text in an OData filter, in which a quote is written twice."""
    return "'" + text.replace("'", "''") + "'"


def _message_in(body: str | None) -> str:
    try:
        errors = json.loads(body or "")["data"]["error"]
        # A request that breaks the schema gets an object, where any other gets a list.
        listed = errors["validationErrorMessages"] if isinstance(errors, dict) else errors
        return "; ".join(": ".join(filter(None, [each.get("attributePath"), each["message"]])) for each in listed)
    except (ValueError, LookupError, TypeError):
        return "no reason given"
