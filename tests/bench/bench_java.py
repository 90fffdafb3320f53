"""A Java service under Witness and Java Flight Recorder, both at 100 Hz: their agreement and their cost.

Profiled periods alternate with unprofiled ones, and each is compared with the mean of the two beside it.
BENCH_SECONDS and BENCH_PAIRS change their length and number.
"""
import contextlib
import functools
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from bench_overhead import median_interval
from jvms import DEBIAN, debian_tool
from rig import running
from support import BUILD, run, witness

SECONDS = int(os.environ.get("BENCH_SECONDS", 6))
PAIRS = int(os.environ.get("BENCH_PAIRS", 5))
AGREEMENT_SECONDS = 20
TOP = 10
# Both are samples of about 2,000, so a function at 30% differs by 1.4 points from chance alone.
POINTS_MAX = 5
SAMPLING_ONLY = """<?xml version="1.0" encoding="UTF-8"?>
<configuration version="2.0"><event name="jdk.ExecutionSample">
<setting name="enabled">true</setting><setting name="period">10 ms</setting>
</event></configuration>
"""


@contextlib.contextmanager
def under_witness(pid, folder, seconds, *options):
    command = (BUILD / "witness", "capture", "--pid", pid, "--warmup", 0, "--duration", seconds, "--hz", 100,
               "--out", tempfile.mkdtemp(dir=folder), *options)
    with subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert b"capturing" in (line := process.stderr.readline()), line
        yield command[command.index("--out") + 1]
        errors = process.communicate()[1]
    assert process.returncode == 0, errors


@contextlib.contextmanager
def under_jfr(pid, folder):
    (folder / "sampling.jfc").write_text(SAMPLING_ONLY)
    run(debian_tool("jcmd"), pid, "JFR.start", "name=bench", f"settings={folder}/sampling.jfc")
    yield folder / "flight.jfr"
    run(debian_tool("jcmd"), pid, "JFR.stop", "name=bench", f"filename={folder}/flight.jfr")


def rate(process, seconds):
    """Requests a second."""
    def served():
        print(file=process.stdin, flush=True)
        return int(process.stdout.readline()), time.monotonic()

    count, start = served()
    time.sleep(seconds)
    later_count, end = served()
    return (later_count - count) / (end - start)


def shares(profile):
    """Self and total shares of Java methods under the handler, but for those that JFR hides."""
    own, inclusive = Counter(), Counter()
    for line in witness("report", profile, "--folded", "--type", "samples").stdout.splitlines():
        stack, count = line.rsplit(" ", 1)
        names = [name for name in stack.split(";") if re.fullmatch(r"(Service|\w+/)[\w/$]*\.[\w$<>]+", name)
                 and not re.search(r"\$\$Lambda|/invoke/", name)]
        if "Service.handle" in names:
            own[names[-1]] += int(count)
            inclusive.update(dict.fromkeys(names[names.index("Service.handle") + 1:], int(count)))
    total = sum(own.values())
    return [Counter({name: 100 * count / total for name, count in counts.items()})
            for counts in (own, inclusive)], total


def bench_agreement(process, folder):
    with under_jfr(process.pid, folder) as flight:
        with under_witness(process.pid, folder, AGREEMENT_SECONDS, "--axes", "cpu") as capture:
            pass
    (ours, our_count), (theirs, their_count) = shares(capture), shares(flight)
    print(f"samples under the handler: witness {our_count}, JFR {their_count}")
    worst = 0
    for kind, our, their in zip(("self", "total"), ours, theirs):
        print(f"{'top functions by ' + kind:<72} witness    JFR")
        for name, _ in (our | their).most_common(TOP):
            print(f"  {name[-70:]:<70} {our[name]:6.1f}% {their[name]:5.1f}%")
            worst = max(worst, abs(our[name] - their[name]))
    print(f"largest difference {worst:.1f} points, goal {POINTS_MAX}:",
          "met" if worst <= POINTS_MAX else "MISSED")
    return worst <= POINTS_MAX


def slowdown(process, label, profiler):
    unprofiled, losses = rate(process, SECONDS / 2), []
    for _ in range(PAIRS):
        with profiler():
            during = rate(process, SECONDS)
        before, unprofiled = unprofiled, rate(process, SECONDS / 2)
        losses.append(100 * (1 - 2 * during / (before + unprofiled)))
    low, high = median_interval(losses)
    print(f"{label:<20} {statistics.median(losses):5.2f}% slower ({low:.2f} to {high:.2f})")
    return statistics.median(losses)


def main():
    command = DEBIAN.main("Service", "30000", options=["-XX:+UseG1GC"])
    with tempfile.TemporaryDirectory() as name, running(*command) as process:
        folder, pid = Path(name), process.pid
        capture = functools.partial(under_witness, pid, folder, SECONDS)
        worst = max(slowdown(process, "witness, cpu", lambda: capture("--axes", "cpu")),
                    slowdown(process, "witness, every axis", capture))
        print(f"goal 1%: {'met' if worst <= 1 else 'MISSED'}")
        agrees = bench_agreement(process, folder)
        slowdown(process, "JFR, samples only", lambda: under_jfr(pid, folder))
    return 0 if agrees and worst <= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
