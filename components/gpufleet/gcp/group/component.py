from dataclasses import replace
from typing import cast

import pulumi

from gpufleet.checks.rules import Rule
from gpufleet.gcp.group.args import GcpInstanceGroupArgs
from gpufleet.gcp.group.order import STORED_ORDER, declare_order
from gpufleet.gcp.group.plan import GroupPlan
from gpufleet.gcp.group.render import RenderedGroup
from gpufleet.gcp.group.section import SECTION
from gpufleet.gcp.group.updating import STORED_UPDATE, next_update
from gpufleet.gcp.resources import Declared
from gpufleet.machines.guard import declare_guard
from gpufleet.sections.component import Component
from gpufleet.sections.section import Entry
from gpufleet.values.outputs import as_output, when_known
from gpufleet.values.trees import with_value

_ACTION = "update_policy.minimal_action"


class GcpInstanceGroup(Component[GroupPlan, RenderedGroup]):
    """A zonal or regional managed instance group of GPU VMs."""

    self_link: pulumi.Output[str]
    """The group manager's URL."""
    instance_group: pulumi.Output[str]
    """The group's URL, for a load balancer."""

    def __init__(self, name: str, args: GcpInstanceGroupArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(SECTION, name, args, opts)

    def _declare(self, entry: Entry[GroupPlan, RenderedGroup], rendered: RenderedGroup) -> None:
        name, protected = entry.name, entry.plan.protected
        update = next_update(self, entry.plan, rendered.template, entry.place) if rendered.template else None
        if update is not None:
            inputs = with_value(rendered.manager.inputs, _ACTION, as_output(update)["action"])
            rendered = replace(rendered, manager=replace(rendered.manager, inputs=inputs))
        manager = self._manager(name, rendered, protected=protected)
        if update is not None:
            # The next run goes by this, so it is stored only once the group has taken the edit.
            self._stored[STORED_UPDATE] = manager.self_link.apply(lambda _: update)
        declared: list[pulumi.Input[Declared]] = [manager]
        if rendered.autoscaler:
            options = pulumi.ResourceOptions(parent=self)
            if entry.plan.scaling.cpu_utilization is None:
                # The provider sees no change when a CPU target is removed, and keeps it. The description does change.
                options.replace_on_changes, options.delete_before_replace = ["description"], True
            declared.append(rendered.autoscaler.declare(name, options, target=manager.self_link))
        if rendered.order:
            ordered, self._stored[STORED_ORDER] = declare_order(self, name, rendered.order, manager, entry.place)
            declared.append(ordered)
        if rendered.firewall and "target_tags" not in rendered.firewall.inputs and (template := entry.plan.template):
            pulumi.log.warn(
                f"kept back from {name}: its firewall rule admits Google's probes to every VM of the network. With "
                f"`rollout.automatic` on, add {template.own_tag} to the template's `tags`, and wait until every VM has "
                f"it; the run after that narrows the rule [{Rule.KEPT_BACK}]",
                self,
            )
        guarded = when_known(declared, lambda known: cast(list[pulumi.Resource], known))
        declare_guard(self, name, guarded, protected=protected)
        self.self_link = manager.self_link
        self.instance_group = manager.instance_group

    def _manager(self, name: str, rendered: RenderedGroup, *, protected: bool) -> Declared:
        options = pulumi.ResourceOptions(parent=self, protect=protected or None)
        child = pulumi.ResourceOptions(parent=self)
        manager = rendered.manager
        if rendered.health_check:
            link = rendered.health_check.declare(name, child).self_link
            manager = replace(manager, inputs=with_value(manager.inputs, "auto_healing_policies.health_check", link))
        if rendered.firewall:
            options.depends_on = [cast(pulumi.Resource, rendered.firewall.declare(name, child))]
        return manager.declare(name, options)
