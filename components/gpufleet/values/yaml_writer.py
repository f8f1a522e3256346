"""Writes YAML that every parser reads back the same."""

import re
from typing import Any

import yaml

# PyYAML leaves these bare, and Go's parsers then read a number or a boolean.
_AMBIGUOUS = re.compile(r"[-+.0-9][0-9a-fA-FxXoO_.+-]*|[yYnN]")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    style = "|" if "\n" in text else '"' if _AMBIGUOUS.fullmatch(text) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style=style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_multi_representer(str, _represent_text)


def to_yaml(*documents: Any) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=2**20)


def inline(value: Any) -> str:
    """A value on one line, for a file that is otherwise written by hand."""
    return yaml.dump([value], Dumper=_Dumper, default_flow_style=True, sort_keys=False, width=2**20).strip()[1:-1]
