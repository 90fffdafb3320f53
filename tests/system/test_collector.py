"""witness trusts nothing that ptop says: a capture is whole, or there is none."""
import json
import signal
import time
from pathlib import Path

import pytest

from capture_support import (capture, capture_json, complaints, history, memory_cgroup,  # noqa: F401
                             stand_in_fixture)
from rig import needs_root
from standin import capturing
from support import run

CHUNK = "send(PROFILE, 0, bytes(32768))"
MISBEHAVIOUR = {
    "oversize frame": ("start(); close(); os.write(3, bytes([1, PROFILE]) + bytes(60000))",
                       "sent a malformed frame"),
    "oversize chunk": ("start(); close(); send(PROFILE, 0, bytes(32769))", "sent a malformed frame"),
    "cut frame": ("start(); close(); send(AXIS, 0, COMPLETE)", "sent a malformed frame"),
    "descriptor": ("target(); send_descriptor()", "sent a malformed frame"),
    "other version": ("os.write(3, bytes([2, TARGET]))", "speaks another protocol version"),
    "no target": ("send(STARTED)", "sent a frame out of order"),
    "repeated start": ("start(); send(STARTED)", "sent a frame out of order"),
    "early probe": ("target(); send(PROBE, 'p', 1, '')", "sent a frame out of order"),
    "late probe": ("start(); gauges(); send(PROBE, 'p', 1, '')", "sent a frame out of order"),
    "no gauges": ("start(); axis(); end()", "sent a frame out of order"),
    "repeated gauges": ("start(); gauges(); finish()", "sent a frame out of order"),
    "cut gauges": ("start(); send(GAUGES, [0] * 10)", "sent a malformed frame"),
    "over full coverage": ("start(); close(); send(AXIS, 0, UNAVAILABLE, [0] * 3, 10**6 + 1, [0], '')",
                           "sent a malformed frame"),
    "unasked axis": ("start(); close(); commit(0, UNAVAILABLE, number=1)", "repeated an axis, or sent one"),
    "repeated axis": ("start(); close(); axis(); axis(); end()", "repeated an axis"),
    "repeated end": ("start(); finish(); end()", "sent a frame out of order"),
    "uncommitted": ("start(); close(); send(PROFILE, 0, profile()); end()", "ended with an axis unfinished"),
    "no profile": ("start(); close(); commit(9); end()", "gave an axis a state"),
    "cut profile": ("start(); close(); send(PROFILE, 0, profile()[:-9])\n"
                    "commit(9); end()",
                    "sent a profile that cannot be read"),
    "no end": ("start(); close(); axis()", "exited with status 0 before it finished"),
    "bad exit": ("start(); finish(); sys.exit('oh \\x1b[2J\\nmore')", "exited with status 1: oh \\x1b[2J"),
    "killed": ("start(); close(); axis(); os.kill(os.getpid(), 9)",
               "was killed by SIGKILL before it finished"),
    "endless chunks": (f"start(); close()\nwhile True: {CHUNK}", "sent a profile of over 64 MiB"),
    "endless crumbs": ("start(); close()\nwhile True: send(PROFILE, 0, b'')", "sent too many fragments"),
    "endless probes": ("start()\nwhile True: send(PROBE, 'p', 1, '')", "sent too many probes"),
    "endless notes": ("start()\nwhile True: send(NOTE, 'note')", "sent too many notes"),
    "endless progress": ("start()\nwhile True: send(PROGRESS, [1])", "sent too many progress reports"),
    "endless stderr": ("start()\nwhile True: os.write(2, bytes(4096))", "wrote over 1 MiB to stderr"),
}
OOM = "collector (ptop) was killed by SIGKILL — OOM kill recorded in the container cgroup"
HOG = "bytearray(b'x') * 2**28"


@pytest.mark.parametrize("case", MISBEHAVIOUR)
def test_a_misbehaving_ptop_fails_in_flat_memory_and_nothing_is_kept(ptop, case):
    script, message = MISBEHAVIOUR[case]
    ptop.script(f"Path('{ptop.folder}/pid').write_text(str(os.getpid()))\n{script}")
    data_limit = (160 if case == "endless chunks" else 24) * 2**20

    done = run("prlimit", f"--data={data_limit}",
               *ptop.command("--version", "v1", "--out", ptop.out, "--json"), status=1)

    [complaint] = [line for line in complaints(done) if line != "note"]
    assert complaint.startswith(f"collector (ptop) {message}") and "OOM" not in complaint
    assert done.stdout == "" and not ptop.out.exists() and history(ptop) == []
    assert not Path("/proc", (ptop.folder / "pid").read_text()).exists()


def test_the_text_of_failed_is_the_one_message(ptop):
    ptop.script("send(FAILED, 'no such thing'); sys.exit('noise')")
    assert complaints(capture(ptop, status=1)) == ["no such thing"]


def test_ptop_inherits_no_environment_and_no_descriptor(ptop):
    ptop.script("start(); environment = Path('/proc/self/environ').read_text()\n"
                "send(NOTE, repr((environment, os.path.exists('/dev/fd/9')))); finish()")
    done = run("sh", "-c", 'exec "$@" 9</dev/null', "sh", *ptop.command("--json"))
    assert json.loads(done.stdout)["notes"] == ["('', False)"]


@needs_root
def test_ptop_inherits_no_ambient_capability(ptop):
    ambient = ["setpriv", "--inh-caps=+bpf", "--ambient-caps=+bpf"]
    ptop.script("start(); send(NOTE, Path('/proc/self/status').read_text().split('CapAmb:')[1].split()[0])\n"
                "finish()")
    assert "CapAmb:\t0000008000000000" in run(*ambient, "cat", "/proc/self/status").stdout
    assert json.loads(run(*ambient, *ptop.command("--json")).stdout)["notes"] == ["0" * 16]


def test_closed_stdio_and_an_ignored_sigchld_do_no_harm(ptop):
    run("sh", "-c", 'exec env --ignore-signal=CHLD "$@" <&- >&- 2>&-', "sh",
        *ptop.command("--version", "v1"))
    assert [entry["axes"]["cpu"]["samples"] for entry in history(ptop)] == [4000]


def test_ptop_is_found_in_libexec_and_never_on_the_path(ptop):
    for folder in ("bin", "libexec/witness"):
        (ptop.folder / folder).mkdir(parents=True)
    ptop.witness = Path(ptop.witness).rename(ptop.folder / "bin" / "witness")
    [complaint] = complaints(capture(ptop, status=1, cwd=ptop.folder, env={"PATH": str(ptop.folder)}))
    assert complaint.startswith(f"cannot find ptop in {ptop.folder}/bin or in")

    (ptop.folder / "ptop").rename(ptop.folder / "libexec/witness/ptop")
    assert capture_json(ptop)["workload"] == "shop"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_what_was_measured(ptop, number):
    ptop.script("start(); await_stop(); finish(ending=BY_STOP)")
    with capturing(ptop.command("--version", "v1")) as process:
        process.send_signal(number)
        assert process.wait(60) == 0
    assert [entry["ended"] for entry in history(ptop)] == ["stopped"]


def test_a_second_interrupt_discards_the_capture(ptop):
    ptop.script("start(); await_stop(); receive()")
    with capturing(ptop.command("--version", "v1")) as process:
        while process.poll() is None:
            process.send_signal(signal.SIGINT)
            time.sleep(0.05)
        assert process.returncode == 1
        assert process.stderr.read().endswith("witness: interrupted again; the capture was discarded\n")
    assert history(ptop) == []


def test_an_interrupt_in_the_warmup_measures_nothing(ptop):
    ptop.script("target(); os.kill(os.getppid(), 2); receive()")
    assert complaints(capture(ptop, status=1)) == [
        "interrupted before the window opened; nothing was measured"]


@needs_root
def test_an_oom_kill_is_claimed_only_when_the_counter_rose(ptop, cgroup):
    worker = "start()\nif not os.fork(): {}\nos.wait(); send(FAILED, 'the worker died'); sys.exit(128 + 9)"

    for script in (f"start(); {HOG}", worker.format(HOG)):
        ptop.script(script)
        [complaint] = complaints(run(*cgroup, *ptop.command(), status=1))
        assert complaint.startswith(OOM + " (memory limit 48 MiB, ")

    ptop.script(worker.format("os.kill(os.getpid(), 9)"))
    assert complaints(run(*cgroup, *ptop.command(), status=1)) == ["the worker died"]
