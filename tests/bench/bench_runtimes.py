"""A service in each interpreter, under Witness and under that language's usual profiler, both at 100 Hz.

Profiled periods alternate with unprofiled ones, and each is compared with the mean of the two beside it.
BENCH_SECONDS and BENCH_PAIRS change their length and number. Arguments pick languages.
"""
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, namedtuple
from pathlib import Path

from bench_cpu import cpu_seconds_of, missed, show
from bench_overhead import median_interval
from rig import Capture, running
from runtimes import conda, default_node, places
from support import BUILD, FIXTURES

SECONDS = float(os.environ.get("BENCH_SECONDS", 2))
PAIRS = int(os.environ.get("BENCH_PAIRS", 5))
AGREEMENT_SECONDS = 15
NODE_WARMUP_SECONDS = 5
HZ = 100
TOP = 10
# Both are samples of about 1,500, so a function at 40% differs by 1.8 points from chance alone.
POINTS_MAX = 6

# `record` gives a command that writes folded stacks, and `function` finds the name in one of their frames.
# Node.js has no such peer: its profiler is a flag, so it gets a process of its own.
Peer = namedtuple("Peer", "name record function cpu_share_max")
# The service keeps its count of calls of `handle` in the file that it is given.
Language = namedtuple("Language", "program service peer")


def py_spy(pid, seconds, out):
    return (conda("py-spy", "py-spy")(), "record", "--native", "--pid", pid, "--rate", HZ,
            "--duration", seconds, "--format", "raw", "--output", out)


def rbspy(pid, seconds, out):
    return (conda("rbspy", "rbspy")(), "record", "--pid", pid, "--rate", HZ, "--duration", seconds,
            "--silent", "--format", "collapsed", "--file", out, "--raw-file", f"{out}.raw")


LANGUAGES = {
    "python": Language("/usr/bin/python3", "service.py", Peer("py-spy", py_spy, r"(.*) \(.*\.py", 1 / 3)),
    "ruby": Language("ruby", "service.rb", Peer("rbspy", rbspy, r"(?!.*\[c function\])(.*) - ", None)),
    "php": Language("php", "service.php", None),
    "node": Language(default_node, "../node/service.js", None),
}


def start(*command):
    return subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def start_witness(pid, seconds, out, *options):
    process = start(BUILD / "witness", "capture", "--pid", pid, "--warmup", 0, "--duration", seconds,
                    "--hz", HZ, "--out", out, *options)
    assert b"capturing" in (line := process.stderr.readline()), line
    return process


def rate(counter, seconds):
    count, began = int(counter.read_text()), time.monotonic()
    time.sleep(seconds)
    return (int(counter.read_text()) - count) / (time.monotonic() - began)


def show_slowdown(name, label, counter, begin, pairs=PAIRS, has_goal=True):
    """`begin` starts a profiler that outlasts the period."""
    unprofiled, losses = rate(counter, SECONDS / 2), []
    for _ in range(pairs):
        with begin(Path(tempfile.mkdtemp(dir=counter.parent)) / "out") as profiler:
            during = rate(counter, SECONDS)
            cpu_seconds_of(profiler)
        before, unprofiled = unprofiled, rate(counter, SECONDS / 2)
        losses.append(100 * (1 - 2 * during / (before + unprofiled)))
    loss, spread = statistics.median(losses), " ({:.1f} to {:.1f})".format(*median_interval(losses))
    show(name, f"slowdown, {label}{spread}", f"{loss:.2f}%", "<= 1%" * has_goal, loss <= 1 or not has_goal)


def shares(stacks):
    """Of the time under `handle`, how much each function holds. Peers spell names without their classes."""
    totals = Counter()
    for names, count in stacks:
        if "handle" in names:
            below = names[names.index("handle"):]
            totals.update(dict.fromkeys((re.split("[.#]", name)[-1] for name in below), count))
    whole = totals.pop("handle")
    return Counter({name: 100 * count / whole for name, count in totals.items()})


def our_shares(capture, is_source=lambda function, file: file.endswith((".py", ".rb"))):
    in_source = {function for function, file, _ in places(capture) if is_source(function, file)}
    return shares(([name for name in stack if name in in_source], count)
                  for stack, count in capture.stacks().items())


def peer_shares(peer, folded):
    rows = (line.rsplit(" ", 1) for line in folded.read_text().splitlines())
    return shares(([re.split("[.#]", found[1])[-1] for frame in stack.split(";")
                    if (found := re.match(peer.function, frame))], int(count)) for stack, count in rows)


def show_agreement(name, peer_name, ours, theirs):
    top = [function for function, _ in (ours | theirs).most_common(TOP)]
    for function in top:
        show(name, f"  {function[:24]}, and by {peer_name}", f"{ours[function]:.1f} {theirs[function]:5.1f}")
    worst = max(abs(ours[function] - theirs[function]) for function in top)
    show(name, "largest difference, in points", f"{worst:.1f}", f"<= {POINTS_MAX}", worst <= POINTS_MAX)


def compare(name, peer, pid, folder):
    our_cpu = cpu_seconds_of(start_witness(pid, AGREEMENT_SECONDS, folder / "ours", "--axes", "cpu"))
    their_cpu = cpu_seconds_of(start(*peer.record(pid, AGREEMENT_SECONDS, folder / "theirs")))
    ours, theirs = our_shares(Capture(folder / "ours")), peer_shares(peer, folder / "theirs")
    show_agreement(name, peer.name, ours, theirs)
    show(name, f"CPU: {our_cpu * 1e3:.0f} ms, over {peer.name}'s {their_cpu * 1e3:.0f} ms",
         f"{our_cpu / their_cpu:.3f}", f"<= {peer.cpu_share_max:.3f}" if peer.cpu_share_max else "",
         not peer.cpu_share_max or our_cpu / their_cpu <= peer.cpu_share_max)


def cpu_prof_shares(path):
    """Of the functions that have a name and a file, since each profiler makes up the other names."""
    profile = json.loads(path.read_text())
    stacks = {profile["nodes"][0]["id"]: []}
    for node in profile["nodes"]:
        frame = node["callFrame"]
        stacks[node["id"]] += [frame["functionName"]] * bool(frame["url"] and frame["functionName"])
        stacks.update((child, [*stacks[node["id"]]]) for child in node.get("children", []))
    return shares((stacks[sample], 1) for sample in profile["samples"][-HZ * AGREEMENT_SECONDS:])


def compare_with_cpu_prof(name, command, pid, folder):
    cpu_seconds_of(start_witness(pid, AGREEMENT_SECONDS, folder / "ours", "--axes", "cpu"))
    os.kill(pid, signal.SIGSTOP)
    flags = "--cpu-prof", f"--cpu-prof-interval={10**6 // HZ}", "--cpu-prof-name=theirs"
    with running(command[0], *flags, *command[1:], cwd=folder) as service:
        time.sleep(NODE_WARMUP_SECONDS + AGREEMENT_SECONDS)
        service.terminate()
        service.wait(60)
    ours = our_shares(Capture(folder / "ours"), lambda function, file: file and " in " not in function)
    show_agreement(name, "--cpu-prof", ours, cpu_prof_shares(folder / "theirs"))


def bench(name, language, folder):
    counter, longer, peer = folder / "count", int(SECONDS) + 1, language.peer
    counter.write_text("0")
    program = language.program() if callable(language.program) else language.program
    command = program, FIXTURES / "runtimes" / language.service, counter
    with running(*command) as service:
        time.sleep(NODE_WARMUP_SECONDS if name == "node" else 0.5)
        pid = service.pid
        show_slowdown(name, "cpu", counter, lambda out: start_witness(pid, longer, out, "--axes", "cpu"))
        show_slowdown(name, "every axis", counter, lambda out: start_witness(pid, longer, out))
        if peer:
            show_slowdown(name, peer.name, counter, lambda out: start(*peer.record(pid, longer, out)),
                          pairs=2, has_goal=False)
            compare(name, peer, pid, folder)
        if name == "node":
            compare_with_cpu_prof(name, command, pid, folder)


def main():
    for name in sys.argv[1:] or LANGUAGES:
        with tempfile.TemporaryDirectory() as folder:
            bench(name, LANGUAGES[name], Path(folder))
    sys.exit(f"missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
