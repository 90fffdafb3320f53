"""Accuracy of each axis on fixtures with known rates, at the default budget. Arguments pick cases."""
import os
import sys
import tempfile
from pathlib import Path

from paced import ALLOCATORS, paced, program
from support import witness_json

SECONDS = int(os.environ.get("BENCH_SECONDS", 60))

# A check is a behaviour, a sample type, the leaf or None, and how much of that type one turn makes.
COOL = ("ask_parent=300 miss_file=40 write_file=100 use_pipe=50 use_unix=50 use_tcp=50 use_udp=50 "
        "churn=60 leak=20 touch_page=100 nap=100 hold_lock=400 hold_lock=400 wait_idly "
        "get_signal=20 fail_connect=20 get_reset=5")
CASES = {
    "cool": (COOL, [
        ("ask_parent", "calls", "getppid", 1), ("miss_file", "errors", "access", 1),
        ("write_file", "bytes", "file write", 100), ("use_pipe", "operations", "pipe read", 1),
        ("use_unix", "bytes", "unix write", 300), ("use_tcp", "bytes", "tcp read", 400),
        ("use_udp", "bytes", "udp write", 500), ("churn", "alloc_objects", None, 1),
        ("leak", "inuse_space", None, 4096), ("touch_page", "faults", None, 1),
        ("nap", "latency", "clock_nanosleep", None), ("hold_lock", "off_cpu", None, None),
        ("hold_lock", "delay", None, None), ("get_signal", "events", "signal SIGUSR1", 1),
        ("fail_connect", "events", "failed connect", 1), ("get_reset", "events", "tcp reset", 1)]),
    "paced": ("ask_parent=80000 write_file=20000 churn=50000 churn_large=10000 touch_page=20000", [
        ("ask_parent", "calls", "getppid", 1), ("write_file", "bytes", "file write", 100),
        ("churn", "alloc_objects", None, 1), ("churn_large", "alloc_space", None, 1000),
        ("touch_page", "faults", None, 1)]),
    "saturated": ("--busy churn=1000000", [("churn", "alloc_objects", None, 1)]),
    "saturated, jemalloc": ("--busy churn=1000000", [("churn", "alloc_objects", None, 1)]),
    "saturated syscalls": ("--busy ask_parent=1000000", [("ask_parent", "calls", "getppid", 1)]),
    "rarely": ("--rarely ask_parent=1000000 churn=100000", [
        ("ask_parent", "calls", "getppid", 1), ("churn", "alloc_objects", None, 1)]),
}
WITHOUT_STACK = {"tcp reset"}


def truth(capture, behaviour, sample_type, amount):
    if sample_type == "delay":  # of two threads that take turns, one is always waiting
        return capture.meta["duration_sec"] * 1e9
    return capture.done[behaviour] * amount if amount else capture.spent_sec[behaviour] * 1e9


def measured(capture, behaviour, sample_type, leaf):
    other = "hold_lock" if behaviour == "nap" else None
    return sum(value for stack, value in capture.stacks(sample_type).items()
               if (behaviour in stack or leaf in WITHOUT_STACK) and other not in stack
               and leaf in (None, stack[-1]))


def interval(capture, behaviour, sample_type):
    functions = witness_json("report", capture.folder, "--type", sample_type)["functions"]
    return next((row["interval"] for row in functions if row["name"] == behaviour), [0, 0])


def check_case(name, folder):
    jobs, checks = CASES[name]
    env = {"LD_PRELOAD": ALLOCATORS["jemalloc"]} if "jemalloc" in name else {}
    with paced(*jobs.split(), env=env) as target:
        capture = target.capture(folder, seconds=SECONDS)
    print(f"{name}: {capture.meta['overhead']['spent_percent']}% spent")
    met = True
    for behaviour, sample_type, leaf, amount in checks:
        expected = truth(capture, behaviour, sample_type, amount)
        error = measured(capture, behaviour, sample_type, leaf) / expected - 1
        if name == "rarely":
            low, high = interval(capture, behaviour, sample_type)
            good = low <= expected <= high
            goal = f"interval {low / expected - 1:+.0%} to {high / expected - 1:+.0%}"
        else:
            limit = 0.25 if sample_type.startswith("alloc") and name != "cool" else 0.1
            good, goal = abs(error) <= limit, f"within {limit:.0%}"
        print(f"  {behaviour:13} {sample_type:14} {leaf or '':16} {error:+7.1%}  {goal:26}",
              "ok" if good else "MISSED")
        met &= good
    return met


def main():
    program()
    with tempfile.TemporaryDirectory() as folder:
        results = [check_case(name, Path(folder) / name) for name in sys.argv[1:] or CASES]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
