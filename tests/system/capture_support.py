"""What the tests of capture, history, push, doctor and install share."""
import json
import os
from pathlib import Path

import pytest

from standin import StandIn
from support import BUILD, run

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture(name="ptop")
def stand_in_fixture(tmp_path):
    return StandIn(tmp_path, BUILD / "witness")


@pytest.fixture(name="cgroup")
def memory_cgroup():
    """A new cgroup with 48 MiB, and the words that run a command in it."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "memory" in own:
        parent = Path("/sys/fs/cgroup/memory" + own["memory"])
        limits = {"memory.limit_in_bytes": "48M", "memory.swappiness": "0"}
    else:
        parent, limits = Path("/sys/fs/cgroup"), {"memory.max": "48M", "memory.swap.max": "0"}
    folder = parent / f"witness-test-{os.getpid()}"
    folder.mkdir()
    try:
        for name, value in limits.items():
            (folder / name).write_text(value)
        yield ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', folder]
    finally:
        folder.rmdir()


def capture(ptop, *options, **settings):
    return run(*ptop.command(*options), **settings)


def capture_json(ptop, *options, **settings):
    return json.loads(capture(ptop, "--json", *options, **settings).stdout)


def history(ptop):
    return json.loads(run(ptop.witness, "history", "--state-dir", ptop.state, "--json").stdout)


def complaints(done):
    """What witness said on stderr, apart from announcing the window."""
    return [line.removeprefix("witness: ") for line in done.stderr.splitlines()
            if not line.startswith("witness: capturing ")]


def privately(script, *arguments, **settings):
    """Runs a shell script in a mount namespace of its own."""
    return run("unshare", "--mount", "--propagation", "private", "sh", "-ec", script, "sh", *arguments,
               **settings)
