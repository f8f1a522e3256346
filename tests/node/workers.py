"""Boots a real guest in place of a stack's one worker."""

import contextlib
import json

from sandbox.compute.user_data import read_user_data
from sandbox.node.guest import Guest
from sandbox.node.kubeadm import prepare_for_joins
from sandbox.processes import wait_for
from tests.e2e.harness import ZONE


@contextlib.contextmanager
def worker_of(stack, folder, forwards, replacements=None, **hardware):
    """`replacements` maps texts in its user data to those that the guest gets instead."""

    def user_data(prefix):
        (name,) = wait_for(prefix, lambda: stack.vms(prefix), 300)
        vm = json.dumps(stack.cloud()["documents"][f"zones/{ZONE}/instances/{name}"])
        for old, new in (replacements or {}).items():
            vm = vm.replace(old, new)
        return name, read_user_data(json.loads(vm))

    worker = user_data("train-gpu")
    prepare_for_joins(user_data("train-control-plane")[1], stack.kubectl().kubeconfig, folder)
    with contextlib.closing(Guest(folder, *worker, forwards, **hardware)) as guest:
        guest.wait_for_cloud_init()
        yield guest
