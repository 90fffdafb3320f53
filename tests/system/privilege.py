"""A host on which Witness is installed as a package would install it, for tests with three real users.

Its /etc and /var/log are folders of its own, mounted in a private mount namespace for each command.
"""
import contextlib
import gzip
import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import rig
import wire
from protobuf_reader import fields
from support import BUILD, run

AGENT, SERVICE, STRANGER, WITNESS_GROUP = 61001, 61002, 61003, 61010
CAPABILITIES = ["bpf", "perfmon", "sys_ptrace", "dac_read_search", "sys_admin"]
LIST = "/etc/witness/targets.json"
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


def as_user(uid, *options):
    groups = ["--groups", WITNESS_GROUP] if uid == AGENT else ["--clear-groups"]
    return ["setpriv", "--reuid", uid, "--regid", uid, *groups, *options] if uid else []


def actor(hot="hot", *flags):
    return rig.build("actor", "gcc", "-O2", "-g", f"-DHOT={hot}", *flags, "-o", "{out}", "privilege/actor.c")


def eventually(condition, seconds=30):
    """For what the kernel gives no event for."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def status_of(pid):
    return dict(re.findall(r"^(\w+):\s*(.*)$", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE))


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def has_ended(pid):
    try:
        return status_of(pid)["State"].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def descriptors_of(pid):
    links = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links[int(link.name)] = os.readlink(link)
    return links


def bpf_objects_of(pid):
    """Such as ("prog", "17")."""
    held = set()
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            held.update(re.findall(r"^(prog|map|link)_id:\s*(\d+)", info.read_text(), re.MULTILINE))
    return held


def wait_until_unloaded(objects):
    assert {kind for kind, _ in objects} == {"prog", "map", "link"}

    def loaded(kind):
        listing = run("bpftool", kind, "show", status=None, env=ENVIRONMENT).stdout
        return {(kind, number) for number in re.findall(r"^(\d+):", listing, re.MULTILINE)}

    eventually(lambda: not any(objects & loaded(kind) for kind in ("link", "prog", "map")))


def wait_for_window(agent):
    line = agent.stderr.readline()
    assert line.startswith("witness: capturing "), line


def collector_of(witness_pid):
    """The monitor and the worker. A command is forked before them."""
    monitor = children_of(witness_pid)[-1]
    return monitor, children_of(monitor)[0]


def pprof_rows(packed, wanted):
    """The bytes or numbers of one top-level field of a gzipped pprof."""
    return fields(gzip.decompress(packed)).get(wanted, [])


def busy_functions(packed):
    """Whose samples a profile holds: each build of the actor has its own hot function."""
    return {text.decode() for text in pprof_rows(packed, 6) if re.fullmatch(rb"hot(_[a-z]+)?", text)}


def captured_functions(capture):
    return busy_functions((capture.folder / "cpu.pb.gz").read_bytes())


class Host:
    def __init__(self, root, cleanup):
        self.root, self.cleanup = root, cleanup
        # Other processes on this machine must not match by chance.
        self.name = f"svc-{secrets.token_hex(3)}"
        self.witness, self.ptop = root / "bin" / "witness", root / "bin" / "ptop"
        self.out = root / "home" / "capture"
        self.mounts = [f"mount --bind {root}/etc /etc", f"mount --bind {root}/log /var/log",
                       f"mount --bind -o suid {root}/bin {root}/bin"]
        for folder in ("", "bin", "etc", "etc/witness", "log", "apps", "home"):
            (root / folder).mkdir(exist_ok=True)
            (root / folder).chmod(0o755)
        os.chown(root / "home", AGENT, AGENT)
        shutil.copy("/etc/ld.so.cache", root / "etc")
        self.install(BUILD / "witness", "bin/witness")
        self.install(BUILD / "ptop", "bin/ptop", mode=0o750, group=WITNESS_GROUP)
        self.grant(CAPABILITIES)
        self.allow({})

    def install(self, program, place=None, mode=0o755, owner=0, group=0):
        path = self.root / (place or f"apps/{self.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(program, path)
        os.chown(path, owner, group)
        path.chmod(mode)
        return path

    def grant(self, capabilities):
        run("setcap", ",".join(f"cap_{name}" for name in capabilities) + "=p", self.ptop, env=ENVIRONMENT)

    def allow(self, *entries):
        """Each entry is for the host's own workload name, unless it gives another."""
        path = self.root / LIST[1:]
        path.write_text(json.dumps({"targets": [{"workload": self.name, **entry} for entry in entries]}))
        path.chmod(0o644)

    def start(self, *command, user=SERVICE, **options):
        """Runs a process until the test ends, and waits for its first line."""
        return self.cleanup.enter_context(rig.running(*as_user(user), *command, **options))

    def start_service(self, *steps, hot="hot", **options):
        return self.start(self.install(actor(hot)), *(steps or ("ready", "spin")), **options)

    def enter(self, user=AGENT, *privileges, wrapper=()):
        """The words that run a command on this host, in the same process."""
        script = " && ".join([*self.mounts, 'exec "$@"'])
        return ["unshare", "--mount", "sh", "-c", script, "-", *wrapper, *as_user(user, *privileges)]

    def run(self, *arguments, user=AGENT, privileges=(), wrapper=(), env=None, **options):
        return run(*self.enter(user, *privileges, wrapper=wrapper), self.witness, *arguments, cwd="/",
                   env={**ENVIRONMENT, "HOME": str(self.root / "home"), **(env or {})}, **options)

    def capture_arguments(self, *target, axes=("--axes", "cpu")):
        window = [] if "--" in target else ["--warmup", 0, "--duration", 1]
        return ["capture", *axes, "--hz", 997, "--out", self.out, *window, *target]

    def capture(self, *target, **options):
        """Through the real witness."""
        self.run(*self.capture_arguments(*target), **options)
        return rig.Capture(self.out)

    def start_witness(self, *target, inside=()):
        return self.start(*inside, *self.enter(), self.witness, *self.capture_arguments(*target), user=0,
                          ready=False, stderr=subprocess.PIPE, env=ENVIRONMENT, cwd="/")

    def connect(self, user=AGENT, env=None, **options):
        """To ptop, as a stand-in for witness."""
        return self.cleanup.enter_context(wire.Conversation(*self.enter(user), self.ptop,
                                                            env={**ENVIRONMENT, **(env or {})}, **options))

    def ask(self, user=AGENT, **request):
        """By default, for a short capture of the host's workload."""
        kind = "pid" if "pid" in request else "workload"
        return self.connect(user).ask(**{"kind": kind, "workload": self.name, "allowlist": LIST,
                                         "duration_ms": 150, **request})

    def open_window(self, **request):
        return self.ask(duration_ms=60000, **request).read_until(wire.STARTED)

    def answer(self, **request):
        conversation = self.ask(**request)
        assert conversation.finish() == 0, conversation.failure
        return conversation

    def refusal(self, **request):
        conversation = self.ask(**request)
        assert (conversation.finish(), conversation.types) == (1, [wire.FAILED])
        return conversation.failure


@pytest.fixture(name="host")
def host_fixture():
    if os.geteuid() != 0:
        pytest.skip("changing users needs root; `make test` uses sudo")
    with tempfile.TemporaryDirectory(prefix="witness-") as root, contextlib.ExitStack() as cleanup:
        yield Host(Path(root), cleanup)


@pytest.fixture(name="cgroup")
def cgroup_fixture(host):
    """Makes cgroups under one of the test's own, and returns their paths as /proc shows them."""
    mount = Path(run("findmnt", "-n", "-f", "-t", "cgroup2", "-o", "TARGET").stdout.strip())

    def make(path):
        folder = mount
        for part in (host.name, *path.split("/")):
            folder /= part
            if not folder.exists():
                folder.mkdir()
                host.cleanup.callback(folder.rmdir)
        return f"/{host.name}/{path}", lambda: (folder / "cgroup.procs").write_text("0")
    return make
