"""The alloc, inuse and lock axes of Go, read from the runtime's own records."""
import os
import re
import shutil
import signal
import socket
from collections import Counter
from pathlib import Path

import pytest

from capture_support import privately
from privilege import children_of, descriptors_of, host_fixture  # noqa: F401
from rig import Capture, build, capture_command, capturing, needs_root, running
from support import BUILD, run

pytestmark = [needs_root, pytest.mark.alone]

MIB = 1 << 20
AXES = "alloc,inuse,lock"
BUILDS = {"plain": [], "stripped": ["-ldflags=-s -w"], "pie": ["-buildmode=pie", "-ldflags=-s -w"]}
TAKE = ("runtime.goexit", "runtime.main", "main.main", "main.take")
CHURN = (*TAKE, "main.churn", "main.alsoInlined", "main.inlined")
HOLD = (*TAKE, "main.contend", "main.hold", "sync.(*Mutex).Unlock")
NO_FRACTION = ("goroutines wait for a lock without parking a thread, and the Go program keeps no record of "
               "it; call runtime.SetMutexProfileFraction(100) in it")
NO_PROFILING = ("memory profiling is off in the Go program; import net/http/pprof or call pprof.Lookup, so "
                "that the linker keeps it, and do not set runtime.MemProfileRate to 0")
UNKNOWN_LAYOUT = "the Go runtime's records are not laid out as in any release that ptop knows"


@pytest.fixture(scope="module", params=["debian", "newest"])
def go(request):
    return "/usr/bin/go" if request.param == "debian" else os.environ.get("GO_NEWEST") or pytest.skip(
        "GO_NEWEST names no recent Go; `make test` fetches one with micromamba")


def build_go(go, *sources, kind="plain"):
    return build("records", go, "build", "-o", "{out}", *BUILDS[kind],
                 *(f"go_records/{name}.go" for name in sources or ["records"]), CGO_ENABLED="0")


def take(target, steps):
    """Returns how long the fixture has waited for its mutex so far."""
    print(steps, file=target.stdin, flush=True)
    return int(target.stdout.readline())


def capture_steps(target, folder, steps, axes=AXES):
    with capturing(target.pid, folder, axes=axes, hz=97) as witness:
        waited_ns = steps and take(target, steps)
        witness.send_signal(signal.SIGINT)
    witness.result.waited_ns = waited_ns
    return witness.result


def outcome(capture, axis):
    report = capture.meta["axes"][axis]
    return report["state"], report.get("reason")


def traces(profile, sample_type, *options):
    """Values by stack, as `go tool pprof` reads them."""
    text = run("/usr/bin/go", "tool", "pprof", "-traces", "-symbolize=none", f"-sample_index={sample_type}",
               "-unit=ns" if sample_type == "delay" else "-unit=B", *options, profile).stdout
    totals = Counter()
    for trace in re.split(r"-+\+-+\n", text)[1:-1]:
        value, *names = re.sub(r"(?m)^ *\w+: .*\n| \(inline\)", "", trace).split()
        totals[tuple(reversed(names))] += float(value.rstrip("Bns"))
    return totals


@pytest.fixture(scope="module")
def known(go, tmp_path_factory):
    """Each kind of step is taken before the window too, where it must not count."""
    folder = tmp_path_factory.mktemp("known")
    with running(build_go(go), "rate=65536", "fraction=1", "leak=40", "churn=100", "contend=30", "collect",
                 "save", cwd=folder) as target:
        for name in ("allocs", "mutex"):
            (folder / f"{name}.pb.gz").rename(folder / f"{name}.before")
        capture = capture_steps(target, folder / "out", "leak=80 churn=200 large=200 recurse=200 contend=100 "
                                "idle=100 nap=300 collect", axes=f"{AXES},offcpu,syscall")
        capture.waited_ns -= int(target.greeting)
        take(target, "save")
        target.stdin.close()
        capture.target_status = target.wait(60)
    return capture


def test_the_axes_are_complete_and_the_target_is_unharmed(known):
    assert [outcome(known, axis) for axis in AXES.split(",")] == [("complete", None)] * 3
    assert known.target_status == 0


def test_allocations_have_their_function_and_their_true_size(known):
    space, objects = known.stacks("alloc_space"), known.stacks("alloc_objects")
    assert space[CHURN] == pytest.approx(200 * MIB, rel=0.1)
    assert objects[CHURN] == pytest.approx(200 * 1024, rel=0.1)
    assert space[(*TAKE, "main.leak")] == pytest.approx(80 * MIB, rel=0.1)
    assert objects[(*TAKE, "main.large")] == pytest.approx(200, abs=1)


def test_the_effective_samples_are_the_runtimes(known):
    expected = 200 * 16 + 80 * 16 * 0.632 + 200 + 64
    assert known.meta["axes"]["alloc"]["effective_samples"] == pytest.approx(expected, rel=0.1)


def test_a_leak_is_in_use_and_garbage_is_not(known):
    in_use = known.stacks("inuse_space")
    assert in_use.pop((*TAKE, "main.leak")) == pytest.approx(80 * MIB, rel=0.1)
    assert sum(in_use.values()) < 2 * MIB


def test_a_stack_cut_at_the_runtimes_limit_says_so(known):
    [stack] = [stack for stack in known.stacks("alloc_space") if stack[-2:] == ("main.recurse", "main.large")]
    assert stack[0] == "[truncated]" and set(stack[1:-1]) == {"main.recurse"}
    assert known.meta["axes"]["alloc"]["truncated"] == 64


def test_contention_is_a_lock_and_an_idle_wait_is_not(known):
    delay = known.stacks("delay")
    assert delay[HOLD] == pytest.approx(known.waited_ns, rel=0.1)
    assert sum(value for stack, value in delay.items() if "main.idle" in stack) < 10e6


@pytest.mark.parametrize("name, sample_type, functions", [
    ("allocs", "alloc_space", {"main.churn", "main.leak"}), ("mutex", "delay", {"main.hold"})])
def test_names_and_totals_are_those_of_gos_own_profile(known, name, sample_type, functions):
    def chosen(stacks):
        # Go's pprof leaves out the root, and charges the runtime's own locks to whoever runs.
        return {stack[stack.index("runtime.main"):]: value for stack, value in stacks.items()
                if functions & set(stack) and not stack[-1].startswith("runtime.") and value > 1e6}

    folder = known.folder.parent
    theirs = traces(folder / f"{name}.pb.gz", sample_type, "-base", folder / f"{name}.before")
    assert len(chosen(theirs)) == len(functions)
    assert chosen(known.stacks(sample_type)) == pytest.approx(chosen(theirs), rel=0.005)


@pytest.mark.parametrize("axis, sample_type", [("offcpu", "off_cpu"), ("syscall", "calls")])
def test_the_probes_stacks_of_go_threads_are_complete(known, axis, sample_type):
    assert known.meta["axes"][axis]["truncated"] <= known.meta["axes"][axis]["samples"] / 100
    assert any(stack[:6] == (*TAKE, "main.nap", "syscall.Nanosleep") for stack in known.stacks(sample_type))


@pytest.mark.parametrize("kind", ["stripped", "pie"])
def test_other_builds_give_the_same_at_the_default_rate_and_a_fraction(go, kind, tmp_path):
    with running(build_go(go, kind=kind), "fraction=2") as target:
        capture = capture_steps(target, tmp_path / "out", "large=600 contend=300")
    assert capture.stacks("alloc_space")[(*TAKE, "main.large")] == pytest.approx(600 * MIB, rel=0.1)
    assert capture.stacks("delay")[HOLD] == pytest.approx(capture.waited_ns, rel=0.35)
    assert 100 < capture.meta["axes"]["lock"]["effective_samples"]


def test_without_a_fraction_or_a_collection_only_alloc_is_given(go, tmp_path):
    with running(build_go(go), env={**os.environ, "GOGC": "off"}) as target:
        capture = capture_steps(target, tmp_path / "out", "large=100 contend=5")
    assert capture.stacks("alloc_space")[(*TAKE, "main.large")] == pytest.approx(100 * MIB, rel=0.2)
    assert outcome(capture, "lock") == ("unavailable", NO_FRACTION)
    assert outcome(capture, "inuse") == (
        "unavailable", "Go published no garbage collection of the window's blocks, so a leak cannot be told "
        "from garbage; capture for longer")


@pytest.mark.parametrize("command, expected", [
    (lambda go: [build_go(go, "unprofiled")], ("unavailable", NO_PROFILING)),
    (lambda go: [build_go(go), "rate=0"], ("unavailable", NO_PROFILING)),
    (lambda go: [build_go(go, "unprofiled", "mend")], ("complete", None))], ids=["linker", "user", "mended"])
def test_memory_profiling_must_be_on(go, command, expected, tmp_path):
    with running(*command(go)) as target:
        capture = capture_steps(target, tmp_path / "out", None, axes=f"cpu,{AXES}")
    assert outcome(capture, "alloc") == outcome(capture, "inuse") == expected


def test_a_rate_that_changes_makes_the_axis_partial(tmp_path):
    with running(build_go("/usr/bin/go")) as target:
        capture = capture_steps(target, tmp_path / "out", "fraction=1 contend=5")
    assert outcome(capture, "lock") == (
        "partial", "the Go program changed its sampling rate during the window")


def test_an_unknown_runtime_is_not_guessed_at(tmp_path):
    program = Path(shutil.copy(build_go("/usr/bin/go"), tmp_path))
    program.write_bytes(program.read_bytes().replace(b"runtime.stkbucket\0", b"runtime.stkbasket\0"))
    with running(program, "fraction=1") as target:
        capture = capture_steps(target, tmp_path / "out", "large=10", axes=f"cpu,{AXES}")
    assert [outcome(capture, axis) for axis in AXES.split(",")] == [("unavailable", UNKNOWN_LAYOUT)] * 3


def test_a_command_keeps_its_last_reading(go, tmp_path):
    script = f"exec {build_go(go)} large=600 idle=600 </dev/null"
    capture = capture_command(tmp_path / "out", "sh", "-c", script, axes="alloc")
    assert capture.stacks("alloc_space")[(*TAKE, "main.large")] == pytest.approx(600 * MIB, rel=0.1)
    report = capture.meta["axes"]["alloc"]
    assert 0.4 < report["coverage"] < 1
    assert report["state"] == ("complete" if report["coverage"] >= 0.95 else "partial")
    assert report["state"] == "complete" or "records vanish when it exits" in report["reason"]


def test_a_mixed_target_says_which_side_is_left_out(tmp_path):
    script = f"{build_go('/usr/bin/go')} large=100 idle=300 </dev/null; sleep 0.1"
    capture = capture_command(tmp_path / "out", "sh", "-c", script, axes=AXES)
    assert outcome(capture, "lock") == ("partial", f"the Go processes are left out: {NO_FRACTION}")
    assert capture.stacks("alloc_space")[(*TAKE, "main.large")] == pytest.approx(100 * MIB, rel=0.2)


@pytest.mark.parametrize("axes, is_lent", [("cpu,offcpu", False), ("lock", True)])
def test_the_worker_holds_the_memory_read_only_and_only_when_it_is_needed(axes, is_lent, tmp_path):
    with running(build_go("/usr/bin/go"), "fraction=1") as target:
        with capturing(target.pid, tmp_path / "out", axes=axes) as witness:
            [monitor] = children_of(witness.pid)
            [worker] = children_of(monitor)
            held = [(link, os.lstat(f"/proc/{worker}/fd/{fd}").st_mode & 0o600)
                    for fd, link in descriptors_of(worker).items() if link.startswith("/proc/")]
            witness.send_signal(signal.SIGINT)
    assert held == [(f"/proc/{target.pid}/mem", 0o400)] * is_lent


def test_another_users_service_is_read_without_root(host):
    host.start(host.install(build_go("/usr/bin/go")), "fraction=1")
    host.run(*host.capture_arguments("--workload", host.name, axes=("--axes", AXES)))
    assert [outcome(Capture(host.out), axis) for axis in AXES.split(",")] == [("complete", None)] * 3


def test_memory_that_cannot_be_opened_is_the_reason(tmp_path):
    with running(build_go("/usr/bin/go"), "fraction=1") as target, socket.socket(socket.AF_UNIX) as blocker:
        blocker.bind(str(tmp_path / "socket"))
        privately('mount --bind "$1/socket" "/proc/$2/mem"; '
                  '"$3" capture --pid "$2" --warmup 0 --duration 1 --axes cpu,lock --out "$1/out"',
                  tmp_path, target.pid, BUILD / "witness")
    assert outcome(Capture(tmp_path / "out"), "lock") == (
        "unavailable", "Go keeps these records in its own memory, which ptop cannot open (No such device or "
        "address); a security module must let ptop trace the target (for AppArmor, in "
        "/etc/apparmor.d/local/witness-ptop)")
