"""Whether VMs fit on hosts, given that all of one VM's cards must be on one host."""

import heapq
from collections.abc import Sequence

# The search keeps this many of the best partial placements, so that its time stays linear in the VMs.
# The first of them is the best-fit placement, which is exact whenever each size divides the larger ones.
_PLACEMENTS_KEPT = 64


def fits(vms: Sequence[int], free: Sequence[int]) -> bool:
    """`vms` holds each VM's card count, and `free` each host's."""
    if sum(vms) > sum(free):
        return False
    # A placement says how many hosts have n cards left, for n from the most down to 0.
    most = max(free, default=0)
    placements = {tuple(free.count(left) for left in range(most, -1, -1))}
    for cards in sorted((cards for cards in vms if cards > 1), reverse=True):
        following = set()
        for hosts in placements:
            for index in range(most - cards + 1):
                if hosts[index]:
                    moved = list(hosts)
                    moved[index] -= 1
                    moved[index + cards] += 1
                    following.add(tuple(moved))
        placements = set(heapq.nlargest(_PLACEMENTS_KEPT, following))
    return bool(placements)
