"""Building fixtures, running them, and reading what a capture made of them."""
import contextlib
import fcntl
import hashlib
import json
import os
import select
import signal
import subprocess
from collections import Counter

import pytest

from support import BUILD, FIXTURES, SLOWNESS, run, witness

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="real captures need root; `make test` uses sudo")


def build(name, *command, **env):
    """Returns the path of a fixture, which `command` builds unless it is there already.

    The command runs in tests/fixtures, and {out} in it stands for that path.
    """
    digest = hashlib.sha256(repr((command, env)).encode())
    for folder in sorted({(FIXTURES / word).parent for word in map(str, command) if is_source(word)}):
        for source in sorted(path for path in folder.iterdir() if path.is_file()):
            digest.update(source.read_bytes())
    return compile_fixture(BUILD / "fixtures" / digest.hexdigest()[:12] / name, command, env)


@contextlib.contextmanager
def made_by_one(path):
    """Yields whether the path is missing, and keeps tests that run side by side from both making it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield not path.exists()
    finally:
        os.close(folder)


def compile_fixture(program, command, env):
    with made_by_one(program) as is_missing:
        if is_missing:
            run(*(str(word).replace("{out}", str(program)) for word in command), cwd=FIXTURES, timeout=600,
                env={**os.environ, **env})
    return program


def is_source(word):
    return "/" in word and not word.startswith(("/", "-")) and (FIXTURES / word).is_file()


@contextlib.contextmanager
def running(*command, ready=True, **options):
    """Runs a fixture in a process group of its own, and waits for its first line unless told not to."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True, start_new_session=True, **options) as process:
        try:
            if ready:
                assert select.select([process.stdout], [], [], 60)[0], f"{command} never said it was ready"
                process.greeting = process.stdout.readline()
                assert process.greeting, f"{command} ended before it was ready"
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Capture:
    """A capture folder."""

    def __init__(self, folder):
        self.folder = folder
        self.meta = json.loads((folder / "capture.json").read_text())

    def stacks(self, sample_type="samples"):
        """Values by stack, a tuple of names from the root."""
        lines = witness("report", self.folder, "--folded", "--type", sample_type).stdout.splitlines()
        totals = Counter()
        for stack, value in (line.rsplit(" ", 1) for line in lines):
            totals[tuple(stack.split(";"))] += int(value)
        return totals

    def total(self, *functions, sample_type="samples"):
        """The sum over stacks that have all of these functions."""
        return sum(value for stack, value in self.stacks(sample_type).items() if set(functions) <= set(stack))

    def share(self, *functions, sample_type="samples"):
        return self.total(*functions, sample_type=sample_type) / self.total(sample_type=sample_type)


def capture_pid(pid, folder, *options, seconds=1, axes="cpu", hz=997):
    witness("capture", "--pid", pid, "--duration", seconds, "--warmup", 0, "--axes", axes, "--hz", hz,
            "--out", folder, *options, timeout=seconds + 120)
    return Capture(folder)


@contextlib.contextmanager
def capturing(pid, folder, axes="cpu", hz=997):
    """Enters once the window is open, and leaves when the target has exited. `result` is then its Capture."""
    command = (BUILD / "witness", "capture", "--pid", pid, "--duration", 100, "--warmup", 0, "--axes", axes,
               "--hz", hz, "--budget", SLOWNESS, "--out", folder)
    with subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                          text=True) as process:
        try:
            assert any("capturing" in line for line in process.stderr), "the window never opened"
            yield process
            errors = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == 0, errors
    process.result = Capture(folder)


def capture_command(folder, *command, axes="cpu", hz=997):
    witness("capture", "--axes", axes, "--hz", hz, "--out", folder, "--", *command)
    return Capture(folder)
