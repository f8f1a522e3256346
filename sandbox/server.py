"""The sandbox's one long-lived process, which owns every other."""

import json
import signal
import threading
from pathlib import Path

import psutil

from sandbox import charts, redirect, stand_in_class
from sandbox.apiserver import Api, ApiServers, start_etcd
from sandbox.compute.api import ComputeApi
from sandbox.compute.guests import Guests
from sandbox.controllers import register_webhooks, start_controllers
from sandbox.handle import CONTEXT, Sandbox
from sandbox.pki import issue_certificates, key_pem, new_key
from sandbox.processes import Processes, free_port
from sandbox.python_pods import PythonPods
from sandbox.web import Proxy, Request, Response, Server

_TICK_SECONDS = 0.3
# The ServiceAccount plugin waits on a controller that does not run in the management cluster.
_MANAGEMENT_FLAGS = {"authorization-mode": "RBAC", "disable-admission-plugins": "ServiceAccount"}


def serve(folder: Path, owner: int | None = None) -> None:
    """Runs until it is signalled, or until the process `owner` ends."""
    stop = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())
    processes = Processes(folder / "logs")
    try:
        guests = _start(folder, processes)
        while not stop.wait(_TICK_SECONDS) and (owner is None or psutil.pid_exists(owner)):
            guests.advance()
    finally:
        processes.stop_all()


def _start(folder: Path, processes: Processes) -> Guests:
    certificates = issue_certificates(folder / "pki", hosts=charts.HOSTS)
    servers = ApiServers(processes, start_etcd(processes, folder, certificates), certificates)
    management = servers.start("management", free_port(), certificates, _MANAGEMENT_FLAGS)
    compute, webhook = ComputeApi(), redirect.Redirect(management, issue_certificates(folder / "external-etcd"))

    def answer(request: Request) -> Response:
        if request.path == redirect.PATH:
            return Response(webhook.review(request.body, f"{web.url}/compute/v1/"))
        return compute.answer(request)

    web = Server(answer, certificates)
    me = psutil.Process()
    sandbox = Sandbox(
        folder, me.pid, me.create_time(), management, Api(web.url, compute.token, str(certificates.authority))
    )
    google_key = {
        "type": "service_account",
        "client_email": "capg@sandbox.invalid",
        "private_key": key_pem(new_key()),
        "token_uri": f"{web.url}/token",
    }
    sandbox.google_key.write_text(json.dumps(google_key))
    sandbox.kubeconfig.write_text(json.dumps(management.kubeconfig(CONTEXT)))
    own_kubeconfig = folder / "controllers.kubeconfig"
    own_kubeconfig.write_text(json.dumps(management.own_kubeconfig()))
    register_webhooks(management, redirect.registration(), web.url, certificates)
    stand_in_class.install_kinds(management)
    repositories = Proxy(charts.ChartRepositories().answer, certificates)
    start_controllers(processes, management, own_kubeconfig, certificates, sandbox.google_key, repositories)
    stand_in_class.install_class(management, "default")
    PythonPods(management, processes, folder / "pods")
    sandbox.save()
    return Guests(compute, servers, folder)
