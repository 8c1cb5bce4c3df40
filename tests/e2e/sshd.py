"""A real sshd on loopback, with keys, configuration and a home that the test owns."""

import os
import pwd
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import need


def await_true(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def descendants(pid):
    """Maps each process below `pid` to its name."""
    found = {}
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            for child in listing.read_text().split():
                found[int(child)] = Path(f"/proc/{child}/comm").read_text().strip()
                found.update(descendants(child))
        except OSError:
            pass
    return found


class Sshd:
    """`env` makes Warpline reach it as "far". Its login script chatters, and then runs the
    command with the shell that the file `shell` names, after sourcing `profile`."""

    def __init__(self, folder):
        need("ssh", "ssh-keygen")
        self.program = shutil.which("sshd", path="/usr/sbin:/sbin:" + os.environ["PATH"])
        if not self.program:
            pytest.skip("sshd is not installed")
        self.folder, self.home = folder, folder / "far home"
        self.shell, self.profile = folder / "shell", folder / "profile"
        self.log = folder / "sshd.log"
        self.env = {"WARPLINE_SSH": f"ssh -F {folder}/ssh_config"}

    def reset(self):
        self.shell.write_text("/bin/sh")
        self.profile.write_text("")

    def logins(self):
        return self.log.read_text().count("Accepted publickey")

    def __enter__(self):
        folder = self.folder
        self.home.mkdir()
        self.reset()
        for key in "host_key", "user_key":
            subprocess.run(
                ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True
            )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        kept = [name for name in os.environ if name.endswith("SAN_OPTIONS") or name == "PATH"]
        (folder / "login").write_text(
            "".join(f'export {name}="{os.environ[name]}"\n' for name in kept)
            + f"export HOME='{self.home}'; unset XDG_CACHE_HOME; cd; . {self.profile}\n"
            + f'printf "Welcome"; exec "$(cat {self.shell})" -c "$SSH_ORIGINAL_COMMAND"\n'
        )
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user_key.pub\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\n"
            "MaxSessions 1\nDisableForwarding yes\nPermitTTY no\n"
            f"SetEnv HOME={folder}\nForceCommand exec /bin/sh {folder}/login\n"
        )
        (folder / "known_hosts").write_text("far " + (folder / "host_key.pub").read_text())
        (folder / "ssh_config").write_text(
            f"Host *\nHostName 127.0.0.1\nPort {port}\nUser {pwd.getpwuid(os.getuid()).pw_name}\n"
            f"IdentityFile {folder}/user_key\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {folder}/known_hosts\nHostKeyAlias far\nUpdateHostKeys no\n"
            "KexAlgorithms curve25519-sha256\nRequestTTY force\nRemoteCommand false\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # its service would make it
        self.log.touch()
        self.process = subprocess.Popen(
            [self.program, "-D", "-f", folder / "sshd_config", "-E", self.log],
            stdin=subprocess.DEVNULL,
        )
        await_true(lambda: "listening" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.wait()
