"""What a capture with every axis costs a busy target, beside always-on tools, and ptop on 2,000 threads.

Captures alternate with unprobed periods, and each is compared with the mean of the two beside it.
A period is measured in steps of 2 s. Its mean step decides; its median step is shown too, since a virtual
machine can change speed by a tenth for seconds at a time.
BENCH_SECONDS and BENCH_PAIRS shorten the run; the goals are stated for 60 s. Arguments pick workloads.
"""
import contextlib
import csv
import json
import math
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path

import servers
from bench_cpu import descendants, peak_bytes_until_exit
from paced import paced
from rig import build, running
from support import BUILD, run

SECONDS = int(os.environ.get("BENCH_SECONDS", 60))
PAIRS = int(os.environ.get("BENCH_PAIRS", 5))
STEP_SECONDS = 2
PEER_SECONDS = min(SECONDS, 6)

Period = namedtuple("Period", "mean median p99")


@contextlib.contextmanager
def loop(_folder):
    """These yield a PID, and a function that gives the throughput and p99 in ms over some seconds."""
    with running(build("hot-loop", "gcc", "-O2", "-o", "{out}", "axes/hot_loop.c", "-pthread")) as process:
        def since_last_time():
            print(file=process.stdin, flush=True)
            return tuple(map(float, process.stdout.readline().split()))

        def measure(seconds):
            since_last_time()
            time.sleep(seconds)
            return since_last_time()
        yield process.pid, measure


@contextlib.contextmanager
def redis(folder, client_core=1):
    port, rates = servers.free_port(), [100000]

    def measure(seconds):
        table = run("taskset", "-c", client_core, "redis-benchmark", "-h", "127.0.0.1", "-p", port,
                    "-t", "set", "-r", 10000, "--csv", "-n", int(statistics.median(rates) * seconds)).stdout
        row, = csv.DictReader(table.splitlines())
        rates.append(float(row["rps"]))
        return rates[-1], float(row["p99_latency_ms"])
    with servers.listening(("taskset", "-c", 0, *servers.redis_command(folder, port)), port,
                           folder) as process:
        measure(1), measure(1)
        yield process.pid, measure


@contextlib.contextmanager
def redis_one_core(folder):
    """Server, client and profiler share a core, so all that Witness spends is taken from the throughput.

    No wakeup crosses cores here. On a virtual machine their cost drifts, and hides a loss of 1%.
    """
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {0})
    try:
        with redis(folder, client_core=0) as target:
            yield target
    finally:
        os.sched_setaffinity(0, cores)


@contextlib.contextmanager
def go(folder):
    port = servers.free_port()

    def measure(seconds):
        text = run(*servers.wrk(port, duration=f"{seconds}s"), "--latency").stdout
        amount, unit = re.search(r"99%\s+([\d.]+)(\w+)", text).groups()
        return float(text.split("Requests/sec:")[1].split()[0]), float(amount) * {"us": 1e-3, "ms": 1,
                                                                                  "s": 1e3}[unit]
    with servers.listening(servers.go_command(port), port, folder) as process:
        yield process.pid, measure


def period(measure, seconds):
    steps, deadline = [], time.monotonic() + seconds - STEP_SECONDS / 2
    while not steps or time.monotonic() < deadline:
        steps.append(measure(STEP_SECONDS))
    rates, p99s = zip(*steps)
    return Period(statistics.mean(rates), statistics.median(rates), statistics.median(p99s))


def start_capture(pid, seconds):
    process = subprocess.Popen([BUILD / "witness", "capture", "--pid", str(pid), "--warmup", "0",
                                "--duration",
                                str(seconds), "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert b"capturing" in (line := process.stderr.readline()), line
    return process


def under_witness(pid, measure, spent):
    with start_capture(pid, SECONDS) as process:
        result = period(measure, SECONDS)
        spent.append(json.loads(process.communicate()[0])["overhead"]["spent_percent"])
    return result


def peers(pid):
    """Debian's tools need tracefs, which gets a mount namespace of their own."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    allocator = re.search(r"/\S*libjemalloc\S*", maps) or re.search(r"/\S*/libc\.so\S*", maps)
    tools = {"syscount -L": ("syscount", "-L", "-p", pid), "offcputime": ("offcputime", "-p", pid)}
    if allocator and "go-server" not in maps:
        script = f"uprobe:{allocator[0]}:malloc /pid == {pid}/ {{ @[ustack] = sum(arg0); }}"
        tools["bpftrace, malloc"] = "bpftrace", "-p", pid, "-e", script
    return {name: ("unshare", "--mount", "sh", "-c",
                   'mount -t tracefs none /sys/kernel/tracing && exec "$@"', "-",
                   *map(str, command)) for name, command in tools.items()}


def under_peer(command, measure):
    """None when the tool does not run here."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        time.sleep(2)
        result = period(measure, PEER_SECONDS) if process.poll() is None else None
        process.send_signal(signal.SIGINT)
    return result


def median_interval(values):
    """The narrowest pair of order statistics that holds the median with 90% confidence or more."""
    count, ordered = len(values), sorted(values)
    trimmed = max((cut for cut in range(count // 2)
                   if sum(math.comb(count, below) for below in range(cut + 1)) <= 0.05 * 2 ** count),
                  default=0)
    return ordered[trimmed], ordered[-1 - trimmed]


def show_losses(field, probed, unprobed):
    """Returns the median, in percent."""
    losses = [100 * (1 - 2 * getattr(during, field) / (getattr(before, field) + getattr(after, field)))
              for during, before, after in zip(probed, unprobed, unprobed[1:])]
    low, high = median_interval(losses)
    print(f"    by {field} step: {statistics.median(losses):.2f}% slower ({low:.2f} to {high:.2f}); pairs:",
          *(f"{loss:.2f}" for loss in losses))
    return statistics.median(losses)


def bench_workload(workload, folder):
    with workload(folder) as (pid, measure):
        measure(STEP_SECONDS)
        unprobed, probed, spent = [period(measure, SECONDS / 3)], [], []
        for _ in range(PAIRS):
            probed.append(under_witness(pid, measure, spent))
            unprobed.append(period(measure, SECONDS / 3))
        others = {name: under_peer(command, measure) for name, command in peers(pid).items()}
    usual = Period(*map(statistics.median, zip(*unprobed)))
    print(f"{workload.__name__}: {usual.mean:,.0f} a second and p99 {usual.p99:.4f} ms unprobed")
    print(f"  witness, every axis: p99 {statistics.median(during.p99 for during in probed):.4f} ms; "
          f"{statistics.median(spent):.2f}% by its own account")
    loss = show_losses("mean", probed, unprobed)
    show_losses("median", probed, unprobed)
    print("   ", "met" if loss <= 1 else "MISSED")
    for name, result in others.items():
        print(f"  {name}:", f"{100 * (1 - result.mean / usual.mean):.1f}% slower, p99 {result.p99:.4f} ms"
              if result else "does not run here")
    return loss <= 1


def bench_threads():
    """Half of the threads wake once a second, and the rest never."""
    with paced(*["wait_idly", "churn=1"] * 1000) as target, start_capture(target.process.pid,
                                                                          SECONDS) as process:
        ptop = descendants(process.pid)
        time.sleep(SECONDS - 0.2)
        peak_mb = peak_bytes_until_exit(ptop) / 1e6
        axis = json.load(process.stdout)["axes"]["offcpu"]
        usage = os.wait4(process.pid, 0)[2]
        process.returncode = 0
    percent = 100 * (usage.ru_utime + usage.ru_stime) / SECONDS
    met = peak_mb < 64 and percent < 2
    print(f"2,000 threads: ptop peaks at {peak_mb:.1f} MB; it and witness use {percent:.2f}% of a core; "
          f"{axis['lost']} of {axis['samples']:,} off-CPU samples lost  {'met' if met else 'MISSED'}")
    return met


def main():
    results = []
    for name in sys.argv[1:] or ("loop", "redis", "redis_one_core", "go", "threads"):
        with tempfile.TemporaryDirectory() as folder:
            results.append(bench_threads() if name == "threads" else bench_workload(globals()[name],
                                                                                    Path(folder)))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
