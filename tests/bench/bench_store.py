"""The profile store: ingest, merges beside `go tool pprof`, disk, memory, and the corpus's totals."""
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hub import Hub
from profile_files import message
from profile_store import CPU, OTLP, PROTO, Tenant, fields, form, read_pprof
from support import BUILD, run

DAY, PERIOD_NS = 5760, 10**7
DAYS = 10
SERVICES, BURST = 50, 10000
START = int(time.time()) // 15 * 15 - (DAYS + 1) * 86400
CORES = sorted(os.sched_getaffinity(0))
PROFILES = Path(os.environ["CORPUS"]) / "profiles" if os.environ.get("CORPUS") else None
missed = []


def show(what, figure, goal="", met=True):
    print(f"{what:50}{figure:46}{goal and goal + ': ' + ('met' if met else 'MISSED')}")
    missed.extend([] if met else [what])


def load_command(*arguments):
    return [BUILD / "store_load", *map(str, arguments)]


def write(folder, count, services):
    """The number of samples, and the mean size of a file."""
    folder.mkdir()
    samples = int(run(*load_command("write", folder, START, 0, count, services), timeout=900).stdout)
    return samples, statistics.mean(path.stat().st_size for path in folder.iterdir())


def start_sending(tenant, folder, first, count, services, prefix="shop", per_second=0):
    return subprocess.Popen(load_command("send", folder, START, first, count, services, tenant.hub.port,
                                         prefix,
                                         per_second), env={"WITNESS_TOKEN": tenant.sender},
                            stdout=subprocess.PIPE)


def send(*arguments):
    """Seconds, and the number of samples that were made."""
    with start_sending(*arguments) as sender:
        seconds, samples = sender.stdout.read().split()
    return float(seconds), int(samples)


def cpu_sec(hub):
    return sum(map(int, Path(f"/proc/{hub.pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def peak_mb(hub):
    """Since the last call."""
    kib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{hub.pid}/status").read_text())[1])
    Path(f"/proc/{hub.pid}/clear_refs").write_text("5")
    return kib * 1024 / 10**6


def disk_bytes(hub):
    return sum(path.stat().st_blocks * 512 for path in hub.data_dir.glob("profiles.db*"))


def merge(tenant, method, first_day, days, rounds=3):
    """The median seconds, and the reply."""
    request = message(CPU.encode(), b'{service_name="shop0"}', (START + first_day * 86400) * 1000,
                      (START + (first_day + days) * 86400) * 1000 - 1)
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        reply = tenant.call(method, request, PROTO)
        times.append(time.perf_counter() - began)
        assert reply.status == 200, reply
    return statistics.median(times), reply.body


@contextlib.contextmanager
def ingest_running(tenant, folder):
    """1,000 uploads a second, of other services."""
    def uploads():
        return tenant.hub.metrics()["witness_hub_profile_uploads_total"]

    with start_sending(tenant, folder, 0, BURST, SERVICES, "other", 1000) as sender:
        time.sleep(1)
        began, before = time.perf_counter(), uploads()
        yield
        assert sender.poll() is None, "the ingest ended before the queries did"
        show("  ingest meanwhile", f"{(uploads() - before) / (time.perf_counter() - began):.0f} a second")
        sender.terminate()


def measure_ingest(folder, burst):
    _, size = write(burst, BURST, SERVICES)
    folder.mkdir()
    os.sched_setaffinity(0, CORES[:1])
    with Hub(folder) as hub:
        os.sched_setaffinity(0, CORES[1:] or CORES)
        tenant = Tenant(hub)
        seconds, _ = send(tenant, burst, 0, BURST, SERVICES)
        commits = hub.metrics()["witness_hub_profile_commits_total"]
        show(f"ingest on one core: {SERVICES} services, {size / 1000:.1f} KB each",
             f"{BURST / seconds:.0f} a second", "1,000", BURST / seconds >= 1000)
        show("  CPU for an upload; uploads in a commit",
             f"{cpu_sec(hub) / BURST * 1000:.2f} ms; {BURST / commits:.0f}")
    os.sched_setaffinity(0, CORES)


def measure_day(tenant, day, burst, scratch):
    began = time.perf_counter()
    run("go", "tool", "pprof", "-symbolize=none", "-proto", "-output", scratch / "merged",
        *sorted(path.name for path in day.iterdir()), cwd=day, timeout=1800)
    theirs = time.perf_counter() - began
    with ingest_running(tenant, burst):
        ours, pprof = merge(tenant, "SelectMergeProfile", 0, 1)
        as_graph, _ = merge(tenant, "SelectMergeStacktraces", 0, 1)
    stacks = read_pprof(pprof)["cpu/nanoseconds"]
    assert stacks == read_pprof((scratch / "merged").read_bytes())["cpu/nanoseconds"]
    show(f"a day as pprof: {len(stacks)} stacks, equal to Go's",
         f"{ours:.3f} s against {theirs:.1f} s: {theirs / ours:.0f}x", "20x", theirs / ours >= 20)
    show("a day as a flame graph", f"{as_graph:.3f} s: {theirs / as_graph:.0f}x")


def measure_week(tenant, burst, samples):
    with ingest_running(tenant, burst):
        seconds, reply = merge(tenant, "SelectMergeStacktraces", 0, 7)
        as_pprof, _ = merge(tenant, "SelectMergeProfile", 0, 7, rounds=1)
    assert fields(fields(reply)[1][0])[3] == [samples * PERIOD_NS]
    show("a week, with a deploy each day, as a flame graph", f"{seconds:.3f} s", "1 s", seconds < 1)
    show("a week as pprof, pruned to the limit on paths", f"{as_pprof:.3f} s", "1 s", as_pprof < 1)


def measure_store(scratch, burst):
    day = scratch / "day"
    samples, size = write(day, DAY, 1)
    with Hub(scratch) as hub:
        tenant = Tenant(hub)
        send(tenant, day, 0, DAY, 1)
        disk = disk_bytes(hub)
        show("disk for a day, with the write-ahead log",
             f"{disk / 10**6:.1f} of {size * DAY / 10**6:.0f} MB: {disk / size / DAY:.1%}", "25%",
             disk <= size * DAY / 4)
        measure_day(tenant, day, burst, scratch)
        with_a_day = peak_mb(hub)
        disk = disk_bytes(hub)
        samples += send(tenant, "-", DAY, 6 * DAY, 1)[1]
        send(tenant, "-", 7 * DAY, (DAYS - 7) * DAY, 1)
        show("disk for each day more", f"{(disk_bytes(hub) - disk) / (DAYS - 1) / size / DAY:.1%}")
        with ingest_running(tenant, burst):
            merge(tenant, "SelectMergeProfile", DAYS - 1, 1)
        with_more = peak_mb(hub)
        show(f"peak memory: the same work on 1 and {DAYS} days", f"{with_a_day:.0f} and {with_more:.0f} MB",
             "flat", with_more < with_a_day * 1.25)
        measure_week(tenant, burst, samples)
        peak = max(peak_mb(hub), with_more, with_a_day)
        show("peak memory, with the week's merges", f"{peak:.0f} MB", "256 MB", peak < 256)


def expected_totals(facts):
    """By sample type and unit."""
    if facts["format"] == "pprof":
        return {f"{entry['type'].replace('-', '_')}:{entry['unit']}": entry["total"]
                for entry in facts.get("after_function_id_repair", facts)["sample_types"]}
    if facts["format"] == "folded":
        return {"samples:count": facts["total"], "cpu:nanoseconds": facts["total"] * PERIOD_NS}
    if facts["format"] == "jfr":
        names = {"jdk.ObjectAllocationInNewTLAB": "alloc_in_new_tlab_objects:count",
                 "jdk.ObjectAllocationOutsideTLAB": "alloc_outside_tlab_objects:count",
                 "jdk.ObjectAllocationSample": "alloc_sample_objects:count",
                 "jdk.JavaMonitorEnter": "mutex:contentions:count",
                 "jdk.ThreadPark": "block:contentions:count"}
        return {name: facts["event_counts"].get(event, 0) for event, name in names.items()}
    return {name.replace("/", ":"): entry["total"] for name, entry in facts["by_type"].items()}


def check_file(hub, path, facts, labels):
    tenant, expected = Tenant(hub), expected_totals(facts)
    if facts["format"] == "jfr":
        tenant.send(*form(jfr=path.read_bytes(), labels=labels), format="jfr")
        # An event may stand for several samples, so the number of events is a floor.
        floor = sum(facts["event_counts"].get(event, 0) for event in
                    ["jdk.ExecutionSample", "profiler.WallClockSample", "profiler.WallClockSleeping"])
        exact = not any(event.startswith("profiler.Wall") for event in facts["event_counts"])
    elif facts["format"] in ("pprof", "folded"):
        tenant.send(path.read_bytes(), format=facts["format"])
    else:
        assert tenant.post(OTLP, path.read_bytes(), PROTO).status == 200
    totals = tenant.totals()

    def total_of(name):
        return sum(total for type_id, total in totals.items() if f":{name}:" in f":{type_id}")

    right = all(total_of(name) == total for name, total in expected.items())
    if facts["format"] == "jfr":
        right &= total_of("samples:count") == floor if exact else total_of("samples:count") >= floor
    show(path.name, f"{len(totals)} types, {tenant.usage()['series']} series", "totals", right)


def check_corpus(folder):
    files = {name: facts for name, facts in json.loads((PROFILES / "expected.json").read_text()).items()
             if isinstance(facts, dict)}
    labels = {facts["belongs_to"]: (PROFILES / name).read_bytes() for name, facts in files.items()
              if facts["format"] == "jfr-labels"}
    folder.mkdir()
    with Hub(folder) as hub:
        for name, facts in files.items():
            if facts["format"] != "jfr-labels":
                check_file(hub, PROFILES / name, facts, labels.get(name, b""))


def main():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        scratch = Path(name)
        if PROFILES:
            check_corpus(scratch / "corpus")
        if sys.argv[1:] != ["corpus"]:
            measure_ingest(scratch / "ingest", scratch / "burst")
            measure_store(scratch, scratch / "burst")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
