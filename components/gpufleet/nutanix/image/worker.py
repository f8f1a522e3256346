"""Runs one build in a process of its own: a request as a line of JSON in, events as lines of JSON out."""

import contextlib
import json
import os
import signal
import sys
import threading
from collections.abc import Callable

from gpufleet.inputs.extras import CloudError, import_extra
from gpufleet.inputs.wording import printable
from gpufleet.nutanix.endpoint import PrismEndpoint
from gpufleet.nutanix.image.build import ImageBuild
from gpufleet.nutanix.prism.client import Prism


def main() -> None:
    request = json.loads(sys.stdin.readline())
    secrets = [request["prism"]["password"], request["job"]["ssh"].get("password")]

    def emit(kind: str, text: str) -> None:
        for secret in filter(None, secrets) if kind != "uuid" else ():
            text = text.replace(secret, "[secret]")
        with contextlib.suppress(OSError):  # Pulumi is gone, and the clean-up must go on
            os.write(1, json.dumps({kind: printable(text.expandtabs())}).encode() + b"\n")

    try:
        interrupted = _watch_for_interrupts()
        with Prism(PrismEndpoint(**request["prism"])) as prism:
            build = ImageBuild(prism, request["name"], request["job"], interrupted, lambda text: emit("log", text))
            emit("uuid", build.run())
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
    psutil = import_extra("psutil", "nutanix")
    with contextlib.suppress(OSError, psutil.Error):
        # Pulumi starts each provider in a process group of its own, which a terminal's Ctrl-C never reaches and
        # which Pulumi kills outright. In Pulumi's own group, we hear the first Ctrl-C and survive the second.
        engine = psutil.Process(psutil.Process(os.getpgrp()).ppid())
        os.setpgid(0, os.getpgid(engine.pid))
        interrupt_after(engine.wait)
    return interrupted


if __name__ == "__main__":
    main()
