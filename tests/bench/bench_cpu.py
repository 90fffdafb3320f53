"""The cpu axis against its goals, beside perf on the same targets.

BENCH_SECONDS shortens the 20 s captures, BENCH_TARGETS picks targets by name, and BIG_GO names a folder that
keeps the 400 MB program. The goals are stated for 20 s.
"""
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import big_go
import servers
from cpu_chains import NO_FRAME_POINTERS, TRUNCATED
from rig import Capture, build, running
from support import BUILD, run

SECONDS = int(os.environ.get("BENCH_SECONDS", 20))
HZ = 97
SERVERS = {"redis": servers.redis, "nginx": servers.nginx, "nginx-tls": partial(servers.nginx, tls=True),
           "python3": servers.python, "go-server": servers.go}
SPLIT = {"half": 50, "three_tenths": 30, "fifth": 20}
missed = []


def show(target, what, figure, goal="", is_met=True):
    outcome = goal and ("met" if is_met else "MISSED")
    print(f"{target:<10} {what:<44} {figure:>12}  {goal:<14} {outcome}".rstrip())
    if not is_met:
        missed.append(f"{target}: {what}")


def descendants(pid):
    children = []
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            children += map(int, (thread / "children").read_text().split())
    return [found for child in children for found in (child, *descendants(child))]


def cpu_seconds_of(process):
    """Waits for it. The figure covers the children that it waited for."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, f"{process.args} failed"
    return usage.ru_utime + usage.ru_stime


def scheduled_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def peak_bytes_until_exit(pids):
    """The sum of each one's own peak, which is at least their peak together."""
    peaks = {}
    while True:
        now = {}
        for pid in pids:
            with contextlib.suppress(OSError, IndexError):
                now[pid] = 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        if not now:
            assert len(peaks) == 2, "ptop's two processes were not both seen"
            return sum(peaks.values())
        peaks.update(now)
        time.sleep(0.002)


class Measured:
    """One capture, watched from outside. witness says "capturing" when the window opens."""

    def __init__(self, pid, folder, seconds=SECONDS):
        command = (BUILD / "witness", "capture", "--pid", pid, "--axes", "cpu", "--hz", HZ, "--warmup", 0,
                   "--duration", seconds, "--out", folder / "capture")
        began = time.monotonic()
        with subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL,
                              stderr=subprocess.PIPE) as witness:
            assert b"capturing" in (line := witness.stderr.readline()), line
            opened, scheduled = time.monotonic(), scheduled_seconds(pid)
            ptop = descendants(witness.pid)
            time.sleep(max(0, opened + seconds - 0.05 - time.monotonic()))
            self.kernel_rate = (scheduled_seconds(pid) - scheduled) / (time.monotonic() - opened)
            self.peak_bytes = peak_bytes_until_exit(ptop)
            self.cpu_seconds = cpu_seconds_of(witness)
        self.start_seconds, self.finish_seconds = opened - began, time.monotonic() - opened - seconds
        self.capture = Capture(folder / "capture")

    def show_common(self, target):
        stacks = self.capture.stacks()
        total = sum(stacks.values())
        complete = sum(count for stack, count in stacks.items() if stack[0] != TRUNCATED) / max(total, 1)
        opens = run("go", "tool", "pprof", "-top", self.capture.folder / "cpu.pb.gz",
                    status=None).returncode == 0
        show(target, f"complete stacks, of {total}", f"{complete:.2%}", ">= 99.5%", complete >= 0.995)
        show(target, "until sampling starts", f"{self.start_seconds * 1e3:.0f} ms", "<= 150 ms",
             self.start_seconds <= 0.15)
        show(target, "from the window's end to the result", f"{self.finish_seconds * 1e3:.0f} ms",
             "<= 500 ms", self.finish_seconds <= 0.5)
        show(target, "go tool pprof opens it", "yes" if opens else "no", "yes", opens)


def perf_seconds(folder, *arguments):
    return cpu_seconds_of(subprocess.Popen(["perf", *map(str, arguments)], cwd=folder,
                                           stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))


def bench_server(target, folder):
    with SERVERS[target](folder) as pid:
        ours = Measured(pid, folder)
        record = perf_seconds(folder, "record", "--call-graph", "dwarf", "-e", "cpu-clock", "-F", HZ,
                              "--no-buildid-cache", "-p", ",".join(map(str, (pid, *descendants(pid)))), "--",
                              "sleep", SECONDS)
    perf = record + perf_seconds(folder, "script")
    bare = record + perf_seconds(folder, "script", "--no-inline")
    ours.show_common(target)
    show(target, "CPU of witness and ptop", f"{ours.cpu_seconds * 1e3:.0f} ms")
    show(target, f"  as a share of perf's {perf * 1e3:.0f} ms", f"{ours.cpu_seconds / perf:.3f}", "<= 0.333",
         ours.cpu_seconds <= perf / 3)
    show(target, f"  and of its {bare * 1e3:.0f} ms with --no-inline", f"{ours.cpu_seconds / bare:.3f}")


def bench_split(target, folder):
    """As long as a default capture: in 20 s, chance alone misses by 3 points once in a hundred."""
    with running(build("split", "gcc", *NO_FRAME_POINTERS, "-o", "{out}", "cpu/split.c")) as process:
        ours = Measured(process.pid, folder, 3 * SECONDS)
    ours.show_common(target)
    for function, percent in SPLIT.items():
        share = 100 * ours.capture.share(function)
        show(target, f"share of {function}", f"{share:.1f}%", f"{percent} +- 3", abs(share - percent) <= 3)
    ratio = ours.capture.total(sample_type="cpu") / 1e9 / ours.capture.meta["duration_sec"] / ours.kernel_rate
    show(target, "total CPU over the kernel's count", f"{ratio:.3f}", "1 +- 0.03", abs(ratio - 1) <= 0.03)


def bench_big_go(target, folder):
    program = big_go.build(os.environ.get("BIG_GO", BUILD / "bench" / "big-go"))
    with running(program, ready=False) as process:
        ours = Measured(process.pid, folder)
    ours.show_common(target)
    show(target, "CPU of witness and ptop", f"{ours.cpu_seconds * 1e3:.0f} ms")
    show(target, f"peak RSS of ptop, on {program.stat().st_size / 1e6:.0f} MB",
         f"{ours.peak_bytes / 1e6:.1f} MB", "<= 40 MB", ours.peak_bytes <= 40e6)


def main():
    benches = {"split": bench_split, **dict.fromkeys(SERVERS, bench_server), "big-go": bench_big_go}
    print(f"{SECONDS} s at {HZ} Hz")
    for target in os.environ.get("BENCH_TARGETS", "").split() or benches:
        with tempfile.TemporaryDirectory() as folder:
            benches[target](target, Path(folder))
    sys.exit(f"missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
