"""The identity that VMs run as."""

import re

from gpufleet.checks.report import At
from gpufleet.checks.rules import Rule
from gpufleet.values.wording import quoted

# With this scope, IAM alone decides what a service account may do.
SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def service_account_email(text: str, at: At) -> str:
    if text != "default" and not re.fullmatch(r"[\w.+-]{1,64}@[\w.:-]{1,200}\.gserviceaccount\.com", text):
        # A key pasted here by mistake must not be repeated.
        given = "this" if "{" in text else quoted(text)
        at.error(Rule.SERVICE_ACCOUNT, f"{given} is not a service account; write NAME@PROJECT.iam.gserviceaccount.com")
    return text
