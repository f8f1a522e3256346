"""Runs one build in a process of its own: a request as a line of JSON in, events as lines of JSON out."""

import contextlib
import functools
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable

import psutil

from gpufleet.checks.cloud_errors import CloudError
from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.nutanix.image.build import ImageBuild, import_once
from gpufleet.nutanix.image.job import BuildJob
from gpufleet.nutanix.prism.client import Prism
from gpufleet.pulumi_internals import engine_process
from gpufleet.values.wording import printable


def main() -> None:
    request = json.loads(sys.stdin.readline())
    job, builder = BuildJob.from_json(request["job"])
    secrets = [request["prism"]["password"], job.build.ssh.get("password") if job.build else None]
    # Paramiko logs a traceback for each login that it tries while the guest is still booting.
    logging.getLogger("paramiko").setLevel(logging.CRITICAL)

    def emit(kind: str, text: str) -> None:
        for secret in filter(None, secrets) if kind != "uuid" else ():
            text = text.replace(secret, "[secret]")
        with contextlib.suppress(OSError):  # Pulumi is gone, and the clean-up must go on
            os.write(1, json.dumps({kind: printable(text.expandtabs())}).encode() + b"\n")

    try:
        interrupted = _watch_for_interrupts()
        with Prism(PrismEndpoint(**request["prism"])) as prism:
            name, log = request["name"], functools.partial(emit, "log")
            if job.build:
                emit("uuid", ImageBuild(prism, name, job, builder, interrupted, log).run())
            else:
                emit("uuid", import_once(prism, name, job, interrupted, log))
    except (CloudError, OSError) as error:
        emit("error", str(error))


def _watch_for_interrupts() -> threading.Event:
    interrupted = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: interrupted.set())

    def interrupt_after(wait: Callable[[], object]) -> None:
        def watch() -> None:
            wait()
            interrupted.set()

        threading.Thread(target=watch, daemon=True).start()

    interrupt_after(lambda: os.read(0, 1))
    with contextlib.suppress(OSError, psutil.Error):
        # A terminal's Ctrl-C never reaches a provider's process group, and Pulumi kills that group outright. In the
        # engine's own group, we hear the first Ctrl-C and survive the second.
        engine = engine_process()
        os.setpgid(0, os.getpgid(engine.pid))
        interrupt_after(engine.wait)
    return interrupted


if __name__ == "__main__":
    main()
