"""Runs the steward: `python -m gpufleet.steward NAMESPACE CLUSTER KUBECONFIG HEARTBEAT`."""

import logging
import signal
import sys
import time
from pathlib import Path

from gpufleet.steward.api import Api
from gpufleet.steward.passes import Steward

_PAUSE_SECONDS = 5


def main(namespace: str, cluster: str, kubeconfig: str, heartbeat: str) -> None:
    """Makes a pass every few seconds. The file `heartbeat` exists while passes succeed, for the readiness probe."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    # The first process of a container ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    steward = Steward(namespace, cluster)
    while True:
        try:
            steward.run_once(Api.of_this_pod(), Api.from_kubeconfig(Path(kubeconfig)))
            Path(heartbeat).touch()
        # A new cluster's API takes minutes to answer, and any API may be away for a while.
        except OSError as error:
            logging.warning("this pass failed: %s", error)
            Path(heartbeat).unlink(missing_ok=True)
        time.sleep(_PAUSE_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
