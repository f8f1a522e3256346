"""What a cluster is billed for: its machines as they are after patches, its load balancer, and NAT."""

import math
from collections.abc import Iterator

from gpufleet.capi.diff.machine_sets import machine_sets_of
from gpufleet.capi.objects import Manifests
from gpufleet.gcp.cluster.plan import ClusterPlan
from gpufleet.gcp.costs import vm_lines
from gpufleet.gcp.prices import EXTERNAL_IP, FORWARDING_RULE, MOST_VMS_BILLED_FOR_NAT, NAT, network_part
from gpufleet.gcp.vm_requests import of_capg_machine
from gpufleet.machines.sizes import NONE, ONE, Size
from gpufleet.sections.costs import Billed, CostLine

# An address has 64,512 ports, and we give each VM 1,024.
_VMS_FOR_EACH_NAT_ADDRESS = 63


def cluster_lines(plan: ClusterPlan, manifests: Manifests) -> Iterator[CostLine]:
    entry, region = plan.settings.entry, plan.region
    planned = {f"pool {each.pool.first_name}": each.machine.hardware for each in plan.pools}
    behind_nat = [NONE]
    for machines in machine_sets_of(manifests):
        request = of_capg_machine(next(iter(machines.specs.values())))
        hardware = planned.get(machines.key or "", plan.control_plane.machine.hardware)
        yield from vm_lines(machines.name, request, hardware, region, machines.size)
        behind_nat += [] if request.public_ips else [machines.size]

    def line(what: str, description: str, part: str, size: Size) -> CostLine:
        return CostLine(f"{entry} ({what})", description, None, size, [network_part(part, region)], kind=Billed.NETWORK)

    yield line("load balancer", "forwarding rule", FORWARDING_RULE, ONE)
    if (vms := Size.total(behind_nat)).max:
        yield line(
            "NAT",
            "gateway, for each VM",
            NAT,
            Size(min(vms.min, MOST_VMS_BILLED_FOR_NAT), min(vms.max, MOST_VMS_BILLED_FOR_NAT)),
        )
        if plan.vpc.is_new:
            fewest, most = (math.ceil(each / _VMS_FOR_EACH_NAT_ADDRESS) for each in (vms.min, vms.max))
            addresses = Size(fewest, most)
            yield line("NAT addresses", "external IP", EXTERNAL_IP, addresses)
