"""The builder's guest: getting in over SSH, and running things there as root."""

import contextlib
import io
import json
import shlex
from collections.abc import Callable
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from typing import Any, BinaryIO

from gpufleet.checks.cloud_errors import CloudError, import_extra
from gpufleet.nutanix.image.deadline import Deadline, StoppedError
from gpufleet.values.trees import Json

_BUILD_USER = "gpufleet-build"
_CHUNK = 32 * 1024


class Guest:
    def __init__(self, ssh: Json, deadline: Deadline, log: Callable[[str], None]) -> None:
        self._paramiko = import_extra("paramiko", "nutanix")
        self._ssh, self._deadline, self._log = ssh, deadline, log
        self.username: str = ssh.get("username", _BUILD_USER)
        self.own_account = "username" not in ssh
        self._host_key = self._paramiko.ECDSAKey.generate()
        self._login_key = self._paramiko.ECDSAKey.generate() if self.own_account else self._given_key()
        self._client: Any = None
        self._address = ""

    def user_data(self, users_own: str | None) -> str:
        """cloud-init data that lets us in, and gives the guest a host key by which we will know it."""
        private = io.StringIO()
        self._host_key.write_private_key(private)
        config: Json = {
            "merge_how": "dict(no_replace,recurse_list)+list(append)",
            "ssh_keys": {"ecdsa_private": private.getvalue(), "ecdsa_public": _public(self._host_key)},
        }
        if self.own_account:
            account = {"name": _BUILD_USER, "sudo": "ALL=(ALL) NOPASSWD:ALL", "shell": "/bin/bash"}
            config["users"] = [account | {"ssh_authorized_keys": [_public(self._login_key)]}]
        message = MIMEMultipart()
        for part in filter(None, [users_own, f"#cloud-config\n{json.dumps(config)}"]):
            message.attach(MIMEText(part, "x-shellscript" if part.startswith("#!") else "cloud-config", "utf-8"))
        return message.as_string()

    def connect(self, find_address: Callable[[], str | None]) -> None:
        last_failure = "it has no IP address"

        def attempt() -> Any:
            nonlocal last_failure
            try:
                return self._open(address) if (address := find_address()) else None
            except (OSError, EOFError, self._paramiko.SSHException) as error:
                last_failure = str(error) or type(error).__name__
                return None

        try:
            self._client = self._deadline.at_most(self._ssh["timeout_seconds"]).until("waiting for SSH", attempt)
        except StoppedError as error:
            raise StoppedError(f"{error} ({last_failure})") from None

    def run_script(self, doing: str, script: bytes, *arguments: str) -> None:
        # From a file, so that a command which reads its input cannot swallow the rest of the script.
        # On RHEL, sudo's path lacks /usr/local/bin, where containerd is.
        wrapper = (
            'export PATH="$PATH:/usr/local/sbin:/usr/local/bin"; '
            'f=$(mktemp -p /root) && cat >"$f" && chmod +x "$f" && "$f" "$@" </dev/null; s=$?; rm -f "$f"; exit $s'
        )
        shebang = b"" if script.startswith(b"#!") else b"#!/bin/bash\nset -eo pipefail\n"
        self._execute(doing, ["sh", "-c", wrapper, "sh", *arguments], io.BytesIO(shebang + script))

    def upload(self, doing: str, content: BinaryIO, path: str) -> None:
        self._execute(doing, ["sh", "-c", 'mkdir -p "$(dirname "$1")" && cat >"$1"', "sh", path], content)

    def reboot(self) -> None:
        with contextlib.suppress(CloudError):  # the connection may drop before the command returns
            self.run_script("rebooting", b"systemctl reboot\n")
        transport = self._client.get_transport()
        self._deadline.until("rebooting", lambda: None if transport.is_active() else True)
        self.connect(lambda: self._address)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _open(self, address: str) -> Any:
        client, port = self._paramiko.SSHClient(), self._ssh["port"]
        client.get_host_keys().add(
            address if port == 22 else f"[{address}]:{port}", self._host_key.get_name(), self._host_key
        )
        password = self._ssh.get("password")
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(client.close)
            client.connect(
                address,
                port,
                self.username,
                password,
                pkey=self._login_key,
                allow_agent=not (password or self._login_key),
                look_for_keys=False,
                timeout=10,
            )
            on_failure.pop_all()
        client.get_transport().set_keepalive(15)
        self._address = address
        return client

    def _execute(self, doing: str, command: list[str], content: BinaryIO) -> None:
        try:
            channel = self._client.get_transport().open_session(timeout=60)
            channel.set_combine_stderr(True)
            channel.settimeout(60)
            channel.exec_command(shlex.join(["sudo", "-n", *command]))
            # A command that fails early stops reading. Its output then says why.
            with contextlib.suppress(OSError):
                while chunk := content.read(_CHUNK):
                    self._deadline.check(doing)
                    channel.sendall(chunk)
            channel.shutdown_write()
            self._stream(doing, channel)
            status = channel.recv_exit_status()
        except (OSError, EOFError, self._paramiko.SSHException) as error:
            raise CloudError(f"the SSH connection broke while {doing} ({type(error).__name__})") from None
        if status:
            raise CloudError(f"{doing} failed with exit status {status}")

    def _stream(self, doing: str, channel: Any) -> None:
        channel.settimeout(0.5)
        pending = b""
        while True:
            self._deadline.check(doing)
            try:
                chunk = channel.recv(_CHUNK)
            except TimeoutError:
                continue
            *lines, pending = (pending + chunk).split(b"\n")
            if pending and (not chunk or len(pending) > _CHUNK):
                lines, pending = [*lines, pending], b""
            for line in lines:
                self._log(line.decode(errors="replace").rstrip("\r").rpartition("\r")[2])
            if not chunk:
                return

    def _given_key(self) -> Any:
        if "private_key" not in self._ssh:
            return None
        for kind in self._paramiko.Ed25519Key, self._paramiko.ECDSAKey, self._paramiko.RSAKey:
            with contextlib.suppress(self._paramiko.SSHException, ValueError):
                return kind.from_private_key(io.StringIO(self._ssh["private_key"]))
        raise CloudError("the SSH private key cannot be read; give an Ed25519, ECDSA or RSA key with no passphrase")


def _public(key: Any) -> str:
    return f"{key.get_name()} {key.get_base64()}"
