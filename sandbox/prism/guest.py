"""A builder VM's guest: a real SSH server on loopback that takes its keys and users from cloud-init data."""

import contextlib
import email
import io
import socket
import subprocess
import threading
from pathlib import Path
from typing import Any

import paramiko
import yaml
from paramiko.common import AUTH_FAILED, AUTH_SUCCESSFUL, OPEN_SUCCEEDED

from sandbox.prism.jail import Jail
from sandbox.processes import LOOPBACK


class SshGuest(paramiko.ServerInterface):
    def __init__(self, root: Path) -> None:
        self._jail = Jail(root)
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port: int = self._listener.getsockname()[1]
        self._host_key: paramiko.PKey | None = None
        self._users: dict[str, Any] = {}
        self._sessions: list[paramiko.Transport] = []
        self._commands: list[subprocess.Popen[bytes]] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def boot(self, user_data: str, *, has_gpu: bool) -> None:
        self._jail.reset(has_gpu=has_gpu)
        self._users = {}
        for part in email.message_from_string(user_data).walk():
            if part.get_content_type() == "text/cloud-config":
                config = yaml.safe_load(bytes(part.get_payload(decode=True)))
                self._users |= {user["name"]: user for user in config.get("users", [])}
                if "ssh_keys" in config:
                    self._host_key = paramiko.ECDSAKey(file_obj=io.StringIO(config["ssh_keys"]["ecdsa_private"]))

    def halt(self) -> None:
        self._host_key = None
        self._hang_up()

    def disk(self) -> dict[str, bytes]:
        return self._jail.files()

    def close(self) -> None:
        self.halt()
        self._listener.close()

    def get_allowed_auths(self, username: str) -> str:
        return "publickey,password"

    def check_auth_publickey(self, username: str, key: paramiko.PKey) -> int:
        allowed = [line.split()[1] for line in self._users.get(username, {}).get("ssh_authorized_keys", [])]
        return AUTH_SUCCESSFUL if key.get_base64() in allowed else AUTH_FAILED

    def check_auth_password(self, username: str, password: str) -> int:
        return AUTH_SUCCESSFUL if self._users.get(username, {}).get("plain_text_passwd") == password else AUTH_FAILED

    def check_channel_request(self, kind: str, chanid: int) -> int:
        return OPEN_SUCCEEDED

    def check_channel_exec_request(self, channel: paramiko.Channel, command: bytes) -> bool:
        threading.Thread(target=self._execute, args=[channel, command.decode()], daemon=True).start()
        return True

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                if self._host_key is None:
                    connection.close()
                    continue
                self._sessions.append(session := paramiko.Transport(connection))
                session.add_server_key(self._host_key)
                session.start_server(threading.Event(), self)

    def _execute(self, channel: paramiko.Channel, command: str) -> None:
        with self._jail.run(command) as process, contextlib.suppress(OSError, EOFError):
            self._commands.append(process)
            assert process.stdin and process.stdout
            with process.stdin:
                while chunk := channel.recv(65536):
                    process.stdin.write(chunk)
            while chunk := process.stdout.read(65536):
                channel.sendall(chunk)
            channel.send_exit_status(abs(process.wait()))
            channel.close()
        if (reboot := self._jail.root / "run/reboot").exists():
            reboot.rename(reboot.with_name("rebooted"))
            self._hang_up()

    def _hang_up(self) -> None:
        while self._commands:
            self._commands.pop().kill()
        while self._sessions:
            self._sessions.pop().close()
