"""The fenced snippets of the manual."""

import re

from tests.samples import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def snippets(language=None):
    return [
        (page.name, match[2])
        for page in PAGES
        for match in re.finditer(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
        if language in (None, match[1])
    ]
