"""Reading profiles: speed and memory beside `go tool pprof`, and agreement with other tools' results."""
import gzip
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from profile_files import JfrChunk, pprof
from support import BUILD, witness, witness_json

ROUNDS = 5
WITNESS = BUILD / "witness"
PROFILES = Path(os.environ["CORPUS"]) / "profiles" if os.environ.get("CORPUS") else None
CPU_TYPES = ["samples/count", "cpu/nanoseconds"]


def measure_once(command):
    """Seconds of wall time and of CPU, and peak MiB. GNU time keeps this script's memory out of the peak."""
    started = time.perf_counter()
    done = subprocess.run(["/usr/bin/time", "-f", "%U %S %M", *command], check=True, text=True,
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    user, system, kib = map(float, done.stderr.splitlines()[-1].split())
    return time.perf_counter() - started, user + system, kib / 1024


def measure(*commands, rounds=ROUNDS):
    """The medians for each command. They take turns, so that other load falls on all alike."""
    runs = [[measure_once(command) for command in commands] for _ in range(rounds)]
    return [[statistics.median(figures) for figures in zip(*each)] for each in zip(*runs)]


def generated_stacks():
    rng = random.Random(1)
    return {("main", *(f"app.f{rng.randrange(23000)}" for _ in range(rng.randrange(5, 30)))): 1
            for _ in range(24000)}


def stacks_in(path):
    lines = witness("report", path, "--folded", "--type", "samples").stdout.splitlines()
    return {tuple(stack.split(";")): int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}


def write_copies(path, stacks, copies):
    """Each copy has functions of its own, so functions, locations and stacks all grow alike."""
    samples = {tuple(f"p{copy}/{name}" for name in stack): [count, count * 10**7]
               for copy in range(copies) for stack, count in stacks.items()}
    path.write_bytes(gzip.compress(pprof(samples, CPU_TYPES), 6))
    return path


def compare_diffs(inputs):
    print(f"{'diff against itself':24}{'witness':>20}{'go tool pprof':>22}{'time':>8}{'CPU':>8}{'memory':>8}")
    results = {}
    for label, path in inputs.items():
        ours, theirs = measure([WITNESS, "diff", "--base", path, "--head", path],
                               ["go", "tool", "pprof", "-top", "-diff_base", path, path],
                               rounds=3 if label == "x10" else ROUNDS)
        results[label] = ours
        print(f"{label:24}{ours[0]:9.3f} s{ours[2]:5.0f} MiB{theirs[0]:11.3f} s{theirs[2]:5.0f} MiB" +
              "".join(f"{a / b:8.3f}" for a, b in zip(ours, theirs)))
    wall, _, memory = (large / small for large, small in zip(results["x10"], results["x1"]))
    print(f"ten times the input takes {wall:.1f} times as long and {memory:.1f} times the memory")


def time_reports(folder, stacks, pprof_path):
    chunk = JfrChunk()
    for stack in stacks:
        chunk.add("jdk.ExecutionSample", chunk.stack(*stack), "STATE_RUNNABLE")
    (folder / "jfr").write_bytes(bytes(chunk))
    (folder / "folded").write_text(witness("report", pprof_path, "--folded").stdout)
    runs = {"pprof": [pprof_path], "folded": [folder / "folded"], "JFR": [folder / "jfr"],
            "pprof to HTML": [pprof_path, "--html", folder / "page.html"]}
    print(f"\nreport on {len(stacks)} stacks")
    for label, arguments in runs.items():
        (wall, _, memory), = measure([WITNESS, "report", *arguments])
        size = arguments[0].stat().st_size / 2**20
        print(f"{label:24}{wall:9.3f} s{memory:5.0f} MiB   from a file of {size:.1f} MiB")


def totals_agree(report, expected):
    top = [{"function": row["name"], "flat": row["self"]} for row in report["functions"][:5] if row["self"]]
    return (report["total"], top) == (expected["total"], expected["top5_flat"])


def checks_of(path, expected):
    """Yields what was checked and whether it agrees."""
    if expected["format"] == "pprof":
        for wanted in expected.get("after_function_id_repair", expected)["sample_types"]:
            report = witness_json("report", path, "--type", wanted["type"])
            yield wanted["type"], totals_agree(report, wanted) and report["unit"] == wanted["unit"]
    elif expected["format"] == "folded":
        yield "samples", totals_agree(witness_json("report", path), expected)
    elif expected["format"] == "jfr":
        report = witness_json("report", path)
        for event, count in expected["event_counts"].items():
            if any(word in event for word in ("Sample", "WallClock", "Allocation", "Monitor", "Park")):
                yield event, report["capture"]["events"].get(event) == count
        if "jdk.ExecutionSample" in expected["event_counts"]:
            yield "cpu samples", report["total"] == expected["event_counts"]["jdk.ExecutionSample"]


def check_corpus():
    files = json.loads((PROFILES / "expected.json").read_text())
    checks = {f"{name} {what}": agrees for name, expected in files.items() if not name.startswith("_")
              for what, agrees in checks_of(PROFILES / name, expected)}
    print(f"\n{sum(checks.values())} of {len(checks)} totals, top functions and event counts agree")
    if not all(checks.values()):
        sys.exit("these differ: " + ", ".join(what for what, agrees in checks.items() if not agrees))


def main(folder):
    inputs = {"large-cpu.pprof": PROFILES / "large-cpu.pprof"} if PROFILES else {}
    stacks = stacks_in(inputs["large-cpu.pprof"]) if PROFILES else generated_stacks()
    inputs |= {f"x{copies}": write_copies(folder / f"x{copies}.pb.gz", stacks, copies) for copies in (1, 10)}
    compare_diffs(inputs)
    time_reports(folder, stacks, next(iter(inputs.values())))
    if PROFILES:
        check_corpus()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
