"""Things in a cloud that two entries, or two live clusters, can fight over."""

from dataclasses import dataclass

from gpufleet.checks.waivers import Waivers


@dataclass(frozen=True)
class Claim:
    """Something that only one entry can have, and that goes when the entry does."""

    subject: str
    fix: str
    """What to tell the user if another entry has it."""

    def refusal(self, user: str) -> str:
        return f"removing this deletes {self.subject}, which {user} still uses; put it back, and remove that one first"


@dataclass(frozen=True)
class Use:
    """Something that an entry needs, and that must therefore outlive it."""

    subject: str
    waivers: Waivers

    def warning(self, maker: str) -> str:
        return (
            f"{self.subject} was made for {maker}, and is deleted with it, NAT first; "
            "use a network that no cluster made"
        )
