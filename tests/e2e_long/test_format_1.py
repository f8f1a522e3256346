"""A stack that format 1's own code made, taken over by today's."""

from tests.e2e import upgrades
from tests.e2e.harness import shared
from tests.releases import FORMAT_1


@shared
def stack(new_stack):
    return upgrades.released_stack(new_stack, FORMAT_1, holdUpgrade=True)


def test_the_upgrade_replaces_no_worker_and_ends_no_job(stack):
    # Format 1's record keeps the stack's first name.
    stack.pulumi("stack", "rename", "renamed")
    stack.file = stack.file.with_name("Pulumi.renamed.yaml")
    upgrades.assert_upgrade_harms_nothing(stack)


def test_new_nodes_have_the_limited_scopes_and_renew_rolls_only_its_pool(stack):
    upgrades.assert_new_nodes_are_mended_and_renew_rolls_one_pool(stack)


def test_protection_holds_until_it_is_lifted(stack):
    before = stack.objects(), stack.vms()
    assert "set-deletionProtection-false" in stack.destroy(ok=False).output
    assert (stack.objects(), stack.vms()) == before
    stack.edit_gcp(deletionProtection=False)
    stack.up()
    stack.destroy()
    stack.assert_nothing_left()
