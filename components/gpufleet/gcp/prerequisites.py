"""What a Google Cloud project must offer before `pulumi up`: enabled APIs, and permissions."""

import contextlib
import json
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gpufleet.checks.cloud_errors import CloudError, import_extra
from gpufleet.gcp.login import EXTRA, LOG_IN, UnreachableError, find_credentials
from gpufleet.sections.prerequisites import Area, Finding, Prerequisite, Verdict
from gpufleet.sections.programs import Plugin
from gpufleet.values.trees import Json, list_at, value_at
from gpufleet.values.wording import listing, shortened

_TIMEOUT_SECONDS = 20
# Google refuses a question about more permissions than this.
_PERMISSIONS_AT_ONCE = 100
# By the variable that moves each one for Pulumi's Google provider.
_SERVICE_USAGE = "GOOGLE_SERVICE_USAGE_CUSTOM_ENDPOINT", "https://serviceusage.googleapis.com/v1/"
_RESOURCE_MANAGER = "GOOGLE_RESOURCE_MANAGER_CUSTOM_ENDPOINT", "https://cloudresourcemanager.googleapis.com/v1/"
_ORG_POLICY = "GOOGLE_ORG_POLICY_CUSTOM_ENDPOINT", "https://orgpolicy.googleapis.com/v2/"
# The older constraint and its managed successor. Either one forbids a key.
_NO_KEYS = ("iam.disableServiceAccountKeyCreation", "iam.managed.disableServiceAccountKeyCreation")
_WITHOUT_A_KEY = "run the management cluster on GKE, and use `capgPrincipals`"


class _RefusedError(CloudError):
    """Google answered, and not with what was asked."""


def through_provider(project: object, api: str, roles: Mapping[str, str]) -> Iterator[Prerequisite]:
    """For an entry that pulumi-gcp makes. `roles` names, for each permission, a predefined role that has it."""
    yield from (EXTRA, Plugin("gcp"))
    if project := project or os.environ.get("GOOGLE_PROJECT"):
        yield ProjectAccess(str(project), api, tuple(roles.items()))


@dataclass(frozen=True)
class ProjectAccess:
    project: str
    api: str
    roles: tuple[tuple[str, str], ...]
    key: str | None = field(default=None, repr=False)
    """Whose permissions these are. Default: this machine's login."""
    area = Area.CLOUD

    def examine(self) -> Iterator[Finding]:
        try:
            credentials = find_credentials(self.key)
            for question in self._examine_api, self._examine_permissions:
                try:
                    yield from question(credentials)
                except _RefusedError as error:
                    yield Finding(self.area, Verdict.UNKNOWN, f"project {self.project}: {error}")
        except UnreachableError as error:
            yield Finding(self.area, Verdict.GAP, str(error), None if self.key else LOG_IN)

    def _examine_api(self, credentials: Any) -> Iterator[Finding]:
        service = f"{self.api}.googleapis.com"
        if _is_enabled(credentials, self.project, service):
            yield Finding(self.area, Verdict.OK, f"{service} is enabled in {self.project}")
        else:
            fix = _enabling(self.project, service)
            yield Finding(self.area, Verdict.GAP, f"{service} is not enabled in {self.project}", fix)

    def _examine_permissions(self, credentials: Any) -> Iterator[Finding]:
        lacking = dict(self.roles)
        for start in range(0, len(self.roles), _PERMISSIONS_AT_ONCE):
            asked = {"permissions": [name for name, _ in self.roles[start : start + _PERMISSIONS_AT_ONCE]]}
            answer = _ask(credentials, _RESOURCE_MANAGER, f"{self.project}:testIamPermissions", asked)
            for name in answer.get("permissions", []):
                lacking.pop(name, None)
        email = getattr(credentials, "service_account_email", None)
        who = email or "your login"
        if lacking:
            member = shlex.quote(f"serviceAccount:{email}") if email else '"user:$(gcloud config get-value account)"'
            grant = f"gcloud projects add-iam-policy-binding {shlex.quote(self.project)} --member={member}"
            fix = " && ".join(f"{grant} --role=roles/{role}" for role in sorted(set(lacking.values())))
            names = shortened(listing(lacking, "and"), 200)
            yield Finding(self.area, Verdict.GAP, f"in {self.project}, {who} lacks {names}", fix)
        elif self.roles:
            yield Finding(self.area, Verdict.OK, f"{who} has the permissions that we ask about in {self.project}")


@dataclass(frozen=True)
class EnabledByRun:
    """An API that `pulumi up` enables by itself. Until then Google answers no question about quota or images."""

    project: str
    api: str
    area = Area.CLOUD

    def examine(self) -> Iterator[Finding]:
        service = f"{self.api}.googleapis.com"
        # The entry that enables it reports a login or a permission that is missing.
        with contextlib.suppress(UnreachableError, _RefusedError):
            if not _is_enabled(find_credentials(None), self.project, service):
                text = (
                    f"{service} is not enabled in {self.project}, so its GPU quota cannot be seen, and a new project "
                    "has none. `pulumi up` would make a control plane before it found that out"
                )
                yield Finding(self.area, Verdict.GAP, text, _enabling(self.project, service))


@dataclass(frozen=True)
class KeysAllowed:
    """That no policy of the organisation forbids keys for service accounts, which no permission overrides."""

    project: str
    area = Area.CLOUD

    def examine(self) -> Iterator[Finding]:
        try:
            credentials = find_credentials(None)
            enforced = [name for name in _NO_KEYS if self._is_enforced(credentials, name)]
        except UnreachableError:
            return
        except _RefusedError as error:
            text = (
                f"`capgKey` needs a key, which organisations made since May 2024 forbid, and the policy of "
                f"{self.project} could not be read ({error}); {_WITHOUT_A_KEY}"
            )
            fix = " && ".join(self._gcloud("describe", name, "--effective") for name in _NO_KEYS)
            yield Finding(self.area, Verdict.UNKNOWN, text, fix)
            return
        if not enforced:
            yield Finding(self.area, Verdict.OK, f"no policy forbids a key in {self.project}")
        for name in enforced:
            text = (
                f"the policy {name} forbids the key that `capgKey` asks for; have an administrator of the "
                f"organisation make this exception, or {_WITHOUT_A_KEY}"
            )
            policy = {"name": f"projects/{self.project}/policies/{name}", "spec": {"rules": [{"enforce": False}]}}
            write = f"printf %s {shlex.quote(json.dumps(policy))} > policy.json"
            yield Finding(self.area, Verdict.GAP, text, f"{write} && {self._gcloud('set-policy', 'policy.json')}")

    def _is_enforced(self, credentials: Any, constraint: str) -> bool:
        policy = _ask(credentials, _ORG_POLICY, f"{self.project}/policies/{constraint}:getEffectivePolicy")
        return any(rule.get("enforce") for rule in list_at(policy, "spec.rules"))

    def _gcloud(self, *arguments: str) -> str:
        return shlex.join(["gcloud", "org-policies", *arguments, f"--project={self.project}"])


def _is_enabled(credentials: Any, project: str, service: str) -> bool:
    return _ask(credentials, _SERVICE_USAGE, f"{project}/services/{service}").get("state") == "ENABLED"


def _enabling(project: str, service: str) -> str:
    return shlex.join(["gcloud", "services", "enable", service, f"--project={project}"])


def _ask(credentials: Any, endpoint: tuple[str, str], path: str, body: Json | None = None) -> Json:
    errors = import_extra("google.auth.exceptions", "gcp")
    url = f"{os.environ.get(*endpoint)}projects/{path}"
    try:
        with import_extra("google.auth.transport.requests", "gcp").AuthorizedSession(credentials) as session:
            response = session.request("POST" if body else "GET", url, json=body, timeout=_TIMEOUT_SECONDS)
        answer = dict(response.json())
    except errors.RefreshError:
        raise UnreachableError("Google refused the credentials") from None
    except (OSError, ValueError, errors.GoogleAuthError) as error:
        raise CloudError(f"Google could not be reached ({type(error).__name__})") from None
    if not response.ok:
        raise _RefusedError(f"Google answered {response.status_code}: {value_at(answer, 'error.message')}")
    return answer
