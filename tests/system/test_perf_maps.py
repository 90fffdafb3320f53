"""Names from perf maps and jitdumps, with a JIT that does exactly as it is told."""
import contextlib
import os
import sys
import time
from pathlib import Path

import pytest

from privilege import SERVICE, STRANGER, as_user, children_of, host_fixture  # noqa: F401
from rig import build, capture_command, capturing, needs_root, running
from runtimes import capture_running, places, total_in_order
from support import ON_ARM64

pytestmark = needs_root
REFUSED = "compiled code is not named from the process's perf map or jitdump: "
UNKNOWN = "[unknown]"
COUNT_DOWN = "000400f1e1ffff54c0035fd6" if ON_ARM64 else "48ffcf75fbc3"  # machine code for such a loop


def jit():
    return build("jit", "gcc", "-O1", "-o", "{out}", "jit/jit.c")


def steps(text):
    return [word.replace("\\n", "\n").replace("~", " ") for word in text.split()]


def with_own_tmp(folder, *command, pids=False):
    """The command, with that folder as its /tmp. The program is opened first, since it may lie there."""
    folder.mkdir(exist_ok=True)
    script = 'exec 3<"$1"; shift; mount --bind "$0" /tmp; exec "$@"'
    words = ["/proc/self/fd/3" if word == jit() else word for word in command]
    return ["unshare", "--mount", *(["--pid", "--fork"] if pids else []), "sh", "-c", script, folder, jit(),
            *words]


def callers(capture, work):
    """The names of the compiled frame that called a function, each with its count of samples."""
    found = {}
    for stack, count in capture.stacks().items():
        if work in stack:
            name = stack[stack.index(work) - 1]
            found[name] = found.get(name, 0) + count
    assert sum(found.values()) > 15
    return found


def notes(capture):
    return [note for note in capture.meta.get("notes", []) if " exited " not in note]


@contextlib.contextmanager
def waiting(folder, text, user=0):
    """Starts the JIT, and gives the path at which the test finds its perf map."""
    with running(*with_own_tmp(folder / "tmp", *as_user(user), jit(), *steps(text))) as process:
        process.map = folder / "tmp" / f"perf-{process.pid}.map"
        yield process


def finish(process, folder, pid=None):
    with capturing(pid or process.pid, folder / "capture") as witness:
        print(file=process.stdin, flush=True)
    return witness.result


def capture_steps(folder, text):
    with waiting(folder, text) as process:
        return finish(process, folder)


def test_compiled_frames_lie_in_order_among_native_ones(tmp_path):
    capture = capture_steps(tmp_path, "map load 0 Cart~total ready run 0 0 60 load 1 later run 1 1 60")
    assert (set(callers(capture, "work_0")), set(callers(capture, "work_1"))) == ({"Cart total"}, {"later"})
    assert total_in_order(capture, "_start", "main", "Cart total", "work_0") == capture.total("work_0")
    assert notes(capture) == []


def test_half_a_line_waits_for_its_end(tmp_path):
    capture = capture_steps(tmp_path, r"map quiet 0 write @~who ready run 0 0 300 write le\n run 0 1 60")
    assert set(callers(capture, "work_0")) <= {UNKNOWN, "whole"}
    assert set(callers(capture, "work_1")) == {"whole"}


def test_code_that_a_map_replaces_never_has_the_other_name(tmp_path):
    capture = capture_steps(tmp_path, "map load 0 dead load 0 old ready run 0 0 150 load 0 new run 0 1 150")
    assert set(callers(capture, "work_0")) - {UNKNOWN} == {"old"}
    assert set(callers(capture, "work_1")) - {UNKNOWN} == {"new"}


def test_a_jitdump_tells_exactly_when_code_moved_or_was_replaced(tmp_path):
    turn = "load 0 first run 0 0 8 move 0 1 run 1 1 8 run 0 2 8 load 1 second run 1 3 8 "
    capture = capture_steps(tmp_path, "dump /tmp ready " + 6 * turn)
    assert [set(callers(capture, f"work_{index}")) for index in range(4)] == [
        {"first"}, {"first"}, {UNKNOWN}, {"second"}]
    assert {("first", "shop.toy", 12), ("second", "shop.toy", 12)} <= places(capture)


def test_a_jitdump_is_preferred(tmp_path):
    with waiting(tmp_path, r"map dump /tmp load 0 dumped write @~mapped\n ready run 0 0 60") as process:
        assert set(callers(finish(process, tmp_path), "work_0")) == {"dumped"}


@pytest.mark.parametrize("start", ["map", "dump /tmp"])
def test_a_container_has_its_own_pid_and_tmp(tmp_path, start):
    words = steps(f"{start} load 0 inside ready run 0 0 60")
    with running(*with_own_tmp(tmp_path / "tmp", jit(), *words, pids=True)) as process:
        capture = finish(process, tmp_path, *children_of(process.pid))
    assert os.listdir(tmp_path / "tmp") in (["perf-1.map"], ["jit-1.dump"])
    assert set(callers(capture, "work_0")) == {"inside"}


def test_a_command_is_named_though_its_map_comes_late(tmp_path):
    command = with_own_tmp(tmp_path, jit(), *steps("quiet 1 run 1 1 40 map load 0 late run 0 0 200"))
    found = callers(capture_command(tmp_path / "capture", *command), "work_0")
    assert found["late"] > 0.6 * sum(found.values())


def test_an_interpreter_that_is_read_wins_over_its_map(tmp_path):
    script = tmp_path / "mapped.py"
    script.write_text(f"""
import ctypes, mmap, os
page = mmap.mmap(-1, 4096, prot=7)
page.write(bytes.fromhex("{COUNT_DOWN}"))
address = ctypes.addressof(ctypes.c_char.from_buffer(page))
with open(f"/tmp/perf-{{os.getpid()}}.map", "w") as file:
    print(f"{{address:x}} 10 from_the_map", file=file)
def serve():
    while True:
        ctypes.CFUNCTYPE(None, ctypes.c_long)(address)(1000000)
print(flush=True)
serve()
""")
    command = with_own_tmp(tmp_path, sys.executable, "/tmp/mapped.py")
    capture = capture_running(command, tmp_path / "capture", 0.1)
    assert (capture.share("serve") > 0.9, capture.total("from_the_map")) == (True, 0)


def keep(path):
    pass


def give_away(path):
    os.chown(path, STRANGER, STRANGER)


def hide(path):
    os.chown(path, 0, 0)
    path.chmod(0o600)


def link_again(path):
    os.link(path, path.with_name("second"))


def point_elsewhere(path):
    path.symlink_to(path.rename(path.parent.with_name("outside")))


def make_fifo(path):
    path.unlink()
    os.mkfifo(path)
    os.chown(path, SERVICE, SERVICE)


def inflate(path):
    os.truncate(path, 256 * 2**20 + 1)


def backdate(path):
    os.utime(path, (time.time() - 600,) * 2)


@pytest.mark.parametrize("change, reason", [
    (keep, None),
    (give_away, "it does not belong to the process's user"),
    (hide, "the process's user may not read it, or ptop's security policy forbids it"),
    (link_again, "it has more than one link"),
    (point_elsewhere, "it is not a regular file"),
    (make_fifo, "it is not a regular file"),
    (inflate, "it is over 256 MiB, or there are too many names to keep"),
    (backdate, "it is older than the process"),
], ids=lambda value: getattr(value, "__name__", ""))
def test_only_the_processs_own_map_is_believed(tmp_path, change, reason):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp").chmod(0o1777)
    with waiting(tmp_path, "map load 0 canary ready run 0 0 40", user=SERVICE) as process:
        change(process.map)
        capture = finish(process, tmp_path)
    assert set(callers(capture, "work_0")) == {UNKNOWN if reason else "canary"}
    assert notes(capture) == ([REFUSED + reason] if reason else [])


def test_another_users_map_is_read_without_root(host):
    process = host.start(host.install(jit()), *steps("map load 0 theirs ready run 0 0 100000"), umask=0o077)
    try:
        print(file=process.stdin, flush=True)
        assert set(callers(host.capture("--workload", host.name), "work_0")) == {"theirs"}
    finally:
        Path(f"/tmp/perf-{process.pid}.map").unlink()
