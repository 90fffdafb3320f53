"""No probe stops, breaks or leaves a mark on its target, or touches any other process."""
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from paced import ALLOCATORS, EVERY_AXIS, hot, paced
from rig import build, capture_pid, needs_root, running
from support import BUILD, run

pytestmark = [needs_root, pytest.mark.alone]


def turns_of(process):
    print(file=process.stdin, flush=True)
    return int(process.stdout.readline())


def is_patched(pid):
    """Whether any of its code differs from the files that it came from."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for span, mode, offset, _, inode, *path in map(str.split,
                                                       Path(f"/proc/{pid}/maps").read_text().splitlines()):
            start, end = (int(bound, 16) for bound in span.split("-"))
            if "x" in mode and inode != "0":
                original = Path(path[0]).read_bytes()[int(offset, 16):][:end - start]
                if os.pread(memory.fileno(), len(original), start) != original:
                    return True
    return False


def await_true(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.mark.parametrize("mode, allocator, function, inuse", [
    ("exceptions", "", "new_object", "complete"),
    ("exceptions", ALLOCATORS["jemalloc"], "new_object", "unavailable"),
    ("coroutines", "", "call_malloc", "complete"),
    ("seccomp", "", "call_malloc", "complete"),
])
def test_a_fragile_target_runs_on(tmp_path, mode, allocator, function, inuse):
    fragile = build("fragile", "g++", "-O2", "-o", "{out}", "axes/fragile.cc", "-lseccomp")
    with running(fragile, mode, env={"LD_PRELOAD": allocator}) as process:
        capture = capture_pid(process.pid, tmp_path, "--budget", 100, axes=EVERY_AXIS, hz=97)
        after = turns_of(process)
        await_true(lambda: turns_of(process) > after)
        assert not is_patched(process.pid)
        assert os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WCONTINUED | os.WNOHANG) is None
    objects = capture.total(function, sample_type="alloc_objects")
    assert objects > 0 and capture.total(function, sample_type="alloc_space") == 500 * objects
    assert capture.meta["axes"]["inuse"]["state"] == inuse


def start_capture(pid, budget):
    process = subprocess.Popen([BUILD / "witness", "capture", "--pid", str(pid), "--warmup", "0", "--budget",
                                budget],
                               stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert b"capturing" in process.stderr.readline()
    return process


def test_killing_ptop_in_mid_burst_leaves_no_probe_and_a_twin_never_has_one():
    with (paced(hot("churn", 100000)) as target, paced("churn=100") as twin,
          start_capture(target.process.pid, "20") as witness):
        ptop = int(run("pgrep", "-P", witness.pid).stdout)
        await_true(lambda: not is_patched(target.process.pid))
        await_true(lambda: is_patched(target.process.pid))
        twin_was_patched = is_patched(twin.process.pid)
        os.kill(ptop, signal.SIGKILL)
        assert witness.wait() == 1 and not twin_was_patched
        await_true(lambda: not is_patched(target.process.pid))
        before = target.counts()[1]["churn"][0]
        await_true(lambda: target.counts()[1]["churn"][0] > before)


def test_go_gets_no_uprobe_even_with_cgo():
    """Its stacks move, and a return probe would then kill it."""
    program = build("moving", "go", "build", "-o", "{out}", "axes/moving.go", CGO_ENABLED="1")
    with running(program) as process, start_capture(process.pid, "100") as witness:
        time.sleep(1)
        was_patched = is_patched(process.pid)
        witness.send_signal(signal.SIGINT)
        assert witness.wait() == 0 and not was_patched and process.poll() is None
