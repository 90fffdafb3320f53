"""Runs `witness run` as an ordinary user, on a privilege.Host.

    agent = Agent(host, hub_url, bootstrap_token, ca_file).start()
    agent.expect("connected to")

With a Node, it and its services have a PID namespace of their own.
"""
import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import time
from pathlib import Path

from privilege import AGENT, ENVIRONMENT, SERVICE, as_user, children_of, eventually


class Node:
    """A PID namespace, which ends with the test."""

    def __init__(self, host):
        self.host = host
        keeper = host.start("unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c",
                            "echo ready; exec env --ignore-signal=CHLD sleep infinity", user=0)
        self.enter = ["nsenter", "--target", children_of(keeper.pid)[0], "--pid", "--mount"]

    def start(self, *command):
        """Returns the PID, as seen from outside."""
        process = self.host.start(*self.enter, *as_user(SERVICE), *command, user=0, ready=False)
        [pid] = eventually(lambda: children_of(process.pid))
        eventually(lambda: Path(f"/proc/{pid}/exe").resolve() == Path(command[0]).resolve())
        return pid


class Agent:
    """Settings are in `env`, where None unsets one, and may be changed between starts."""

    def __init__(self, host, url=None, token=None, ca_file=None, tenant="acme", name=None, node=None, **env):
        self.host, self.node, self.name = host, node, name or f"node-{secrets.token_hex(3)}"
        self.folder, self.log_path = host.root / "home" / self.name, host.root / f"{self.name}.log"
        self.process, self.pid, self.read_to = None, None, 0
        if ca_file:
            ca_file = host.install(ca_file, f"{self.name}-ca.pem", mode=0o644)
        self.env = {"RUNNER_TENANT": tenant, "RUNNER_INSTANCE_ID": self.name, "RUNNER_ENROLL_URL": url,
                    "RUNNER_TUNNEL_URL": url and url.replace("http", "ws", 1),
                    "RUNNER_BOOTSTRAP_TOKEN": token, "RUNNER_IDENTITY_DIR": self.folder,
                    "RUNNER_CA_FILE": ca_file, **env}
        host.cleanup.callback(self.kill)

    def start(self, *privileges, user=AGENT, wrapper=()):
        """Returns at once. `privileges` are options for setpriv."""
        command = [*(self.node.enter if self.node else []),
                   *self.host.enter(user, *privileges, wrapper=wrapper), self.host.witness, "run"]
        env = {**ENVIRONMENT, **{name: str(value) for name, value in self.env.items() if value is not None}}
        with self.log_path.open("ab") as log:
            self.read_to = log.tell()
            self.process = subprocess.Popen([str(word) for word in command], env=env, cwd="/", stderr=log,
                                            stdin=subprocess.DEVNULL, stdout=log, start_new_session=True)
        self.pid = eventually(lambda: children_of(self.process.pid))[0] if self.node else self.process.pid
        return self

    @property
    def log(self):
        return self.log_path.read_text()

    def expect(self, text, seconds=60):
        """Waits for a line with that text, after the last one expected since the start, and returns it."""
        deadline = time.monotonic() + seconds
        while True:
            has_ended, log = self.process.poll() is not None, self.log_path.read_bytes()
            at = log.find(text.encode(), self.read_to)
            if at >= 0 and (end := log.find(b"\n", at)) >= 0:
                self.read_to = end + 1
                return log[log.rfind(b"\n", 0, at) + 1:end].decode().removeprefix("witness: ")
            assert not has_ended and time.monotonic() < deadline, f"no '{text}' in:\n{self.log}"
            time.sleep(0.01)

    def last_words(self):
        """Waits for it to fail."""
        assert self.process.wait(60) == 1, self.log
        return self.log.splitlines()[-1].removeprefix("witness: ")

    def signal(self, number):
        os.kill(self.pid, number)

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        if self.process and self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                self.signal(signal.SIGKILL)
            self.process.wait()

    def children(self):
        """Those of every thread: ptop's monitor, or a comparison."""
        found = []
        for task in Path(f"/proc/{self.pid}/task").glob("*"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found += map(int, (task / "children").read_text().split())
        return found

    def spooled(self):
        """The files of the results that wait for the hub, by request id."""
        return {path.name[17:]: path for path in sorted((self.folder / "results").glob("0*-*"))}


def start_sleeper(host, folder="apps"):
    """A process with the host's workload name that never wakes."""
    sleeper = host.start(host.install(shutil.which("sleep"), f"{folder}/{host.name}"), 600, ready=False)
    eventually(lambda: f"({host.name}) S" in Path(f"/proc/{sleeper.pid}/stat").read_text())
    return sleeper


def use_stand_in(host, capture="start(); finish_all()", find="target()"):
    """Puts a script in ptop's place, so that a capture takes no time. See standin.py."""
    for module in ("standin.py", "profile_files.py"):
        shutil.copy(Path(__file__).with_name(module), host.root / "bin")
        (host.root / "bin" / module).chmod(0o644)
    script = host.root / "stand-in"
    script.write_text(f"""#!/usr/bin/python3 -BS
from standin import *
def finish_all(work=USUAL, ending=ON_TIME):
    close(); axis(work)
    for number in range(1, 9):
        commit(0, UNAVAILABLE, "a stand-in", number)
    end(ending)
kind = receive()[1]
if kind == CHECK:
    send(PROBE, "cpu-clock", 1, ""); send(PROBE, "heap", 0, "no uprobes"); end()
elif kind == CAPTURE:
    {capture}
else:
    {find}; end()
""")
    script.chmod(0o755)
    script.rename(host.ptop)
