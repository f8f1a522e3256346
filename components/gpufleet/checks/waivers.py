"""Lets a user past a rule that rests on dated facts or on a guess."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gpufleet.checks.report import At, Place
from gpufleet.checks.rules import Lifted, Rule
from gpufleet.values.wording import quoted, suggestion


@dataclass(frozen=True)
class Waivers:
    rules: Sequence[Rule]
    place: Place | None = None
    """The machine whose `allow` these are, if it may lift problems that are reported elsewhere."""

    def refuse(self, at: At, rule: Rule, message: str, hint: str = "") -> None:
        """Reports what cannot work according to our dated facts: an error, or a warning if `allow` names the rule."""
        if rule in self.rules:
            at.warn(rule, message)
        else:
            at.error(rule, message + at.about_our_keys(hint))

    def doubt(self, at: At, rule: Rule, message: str) -> None:
        """Reports what is only likely to fail: an error that names the `allow` which lifts it."""
        hint = allow_hint(rule)
        if self.place and at.place.path[: len(self.place.path)] != self.place.path:
            hint += f" in {'.'.join(map(str, self.place.path))}"
        self.refuse(at, rule, message, hint)


def allow_hint(rule: Rule) -> str:
    return f". If you know better, set `allow: [{rule}]`"


def allowed_rules(written: Sequence[str], scopes: Collection[Lifted], at: At) -> list[Rule]:
    """The rules that a machine's `allow` names. `scopes` are the kinds of machine that it is."""
    known = {rule.value: rule for rule in Rule if rule.lifted in scopes}
    names = [name.lower() for name in written]
    for index, name in enumerate(names):
        if name not in known:
            at[index].error(Rule.ALLOW, f"{quoted(name)} is not a rule that can be lifted; {suggestion(name, known)}")
    return [known[name] for name in names if name in known]
