"""Continuous mode on ten real servers that share one busy core, exporting to a hub.

BENCH_SECONDS is how long it is measured, after the first two windows. The goal is stated for 3600.
"""
import contextlib
import ctypes
import mmap
import os
import re
import shutil
import statistics
import struct
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import servers
from continuous import Watcher
from hub import Hub
from privilege import AGENT, Host, children_of
from support import FIXTURES

SECONDS = int(os.environ.get("BENCH_SECONDS", 135))
WINDOW_SEC = 15
PRESENT, FRAME_BITS = 1 << 63, (1 << 55) - 1
MB = 1e6
missed = []


def show(what, figure, goal="", is_met=True):
    print(f"{what:<58} {figure:>10}  {goal:<12} {goal and ('met' if is_met else 'MISSED')}".rstrip())
    if not is_met:
        missed.append(what)


def start_server(kind, program, folder):
    port = servers.free_port()
    if kind == "redis":
        return servers.redis(folder, program)
    if kind.startswith("nginx"):
        return servers.nginx(folder, kind == "nginx-tls", program)
    script = [FIXTURES / "cpu/servers/server.py"] if kind == "python" else []
    return servers.under_load((program, *script, port), port, servers.wrk(port), folder)


def start_workloads(host, core):
    """Each runs its own copy of its program, so that no two share the cost of naming it."""
    programs = {"redis": "/usr/bin/redis-check-rdb", "python": "/usr/bin/python3",
                "nginx": servers.debian_nginx(), "nginx-tls": servers.debian_nginx(),
                "go": servers.go_command(0)[0]}
    names = []
    for number, kind in enumerate(["redis", "go", "python"] * 2 + ["nginx", "nginx-tls", "redis", "go"]):
        names.append(f"{host.name}-{kind}-{number}")
        folder = host.root / "apps" / str(number)
        folder.mkdir()
        program = Path(shutil.copy(programs[kind], folder / names[-1]))
        pid = host.cleanup.enter_context(start_server(kind, program, folder))
        for process in (pid, *children_of(pid)):
            for thread in os.listdir(f"/proc/{process}/task"):
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread), {core})
    return names


def family(agent):
    """witness, then each monitor and its worker."""
    return [agent.pid, *(pid for monitor in agent.children() for pid in (monitor, *children_of(monitor)))]


def cpu_seconds(pid):
    """With that of the children that it has reaped."""
    reaped = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return time.clock_gettime(~pid << 3 | 2) + sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")


def resident_frames(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pages:
        for start, end in re.findall(r"^(\w+)-(\w+) (?!---)", maps, re.MULTILINE):
            first, last = int(start, 16) // mmap.PAGESIZE, int(end, 16) // mmap.PAGESIZE
            entries = os.pread(pages.fileno(), (last - first) * 8, first * 8)
            yield from (entry & FRAME_BITS for entry, in struct.iter_unpack("Q", entries) if entry & PRESENT)


def bpf_figures(pids, kind, key):
    """By the id of each map or program that they hold."""
    figures = {}
    for info in (path for pid in pids for path in Path(f"/proc/{pid}/fdinfo").iterdir()):
        with contextlib.suppress(FileNotFoundError):
            known = dict(re.findall(r"^(\w+):\s*(\d+)$", info.read_text(), re.MULTILINE))
            if f"{kind}_type" in known:
                figures[known[f"{kind}_id"]] = int(known[key])
    return figures


class Reading:
    def __init__(self, agent, probe_ns):
        """Retries when a ptop ends under it."""
        while True:
            with contextlib.suppress(OSError):
                pids = family(agent)
                self.time, self.cpu = time.monotonic(), [cpu_seconds(pid) for pid in pids]
                probe_ns.update(bpf_figures(pids, "prog", "run_time_ns"))
                self.probes = sum(probe_ns.values()) / 1e9
                self.pages = len({frame for pid in pids for frame in resident_frames(pid)}) * mmap.PAGESIZE
                self.maps = sum(bpf_figures(pids, "map", "memlock").values())
                return


def metric(url, pattern):
    text = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + "/metrics").read().decode()
    return [float(value) for value in re.findall(rf"^witness_{pattern}.* (\S+)$", text, re.MULTILINE)]


def busy_seconds(core):
    ticks = [int(word) for word in Path("/proc/stat").read_text().split(f"cpu{core} ")[1].split()[:8]]
    return (sum(ticks) - ticks[3] - ticks[4]) / os.sysconf("SC_CLK_TCK")


def measure(agent, core):
    probe_ns, readings, started = {}, [], time.monotonic()
    for step in range(SECONDS // WINDOW_SEC + 1):
        time.sleep(max(started + (step + 2.5) * WINDOW_SEC - time.monotonic(), 0))
        readings.append(Reading(agent, probe_ns))
        readings[-1].busy = busy_seconds(core)
    return readings


def report(readings, url):
    first, last, quarter = readings[0], readings[-1], max(len(readings) // 4, 1)
    span = last.time - first.time
    own, probes = (100 * used / span for used in (sum(last.cpu) - sum(first.cpu), last.probes - first.probes))
    memory = [(reading.pages + reading.maps) / MB for reading in readings]
    growth = statistics.mean(memory[-quarter:]) - statistics.mean(memory[quarter:2 * quarter])
    sampled = sum(count > 0 for count in metric(url, "continuous_samples_total"))

    show("seconds measured", f"{span:.0f}")
    show("the workloads' core was busy", f"{100 * (last.busy - first.busy) / span:.0f}%")
    show("workloads with samples", sampled, "10", sampled == 10)
    show("samples, from the start", f"{sum(metric(url, 'continuous_samples_total')):.0f}")
    show("profiles that the hub took", f"{sum(metric(url, 'exporter_sent_total')):.0f}")
    show("starts and failures of ptop", "{:.0f}, {:.0f}".format(
        *(sum(metric(url, f"continuous_ptop_{what}_total")) for what in ("starts", "failures"))))
    show("CPU to start, with the first two windows", f"{sum(first.cpu) * 1000:.0f} ms")
    show("CPU of witness", f"{100 * (last.cpu[0] - first.cpu[0]) / span:.3f}%")
    show("CPU of witness and ptop", f"{own:.3f}%")
    show("CPU of both and the probes, of one core", f"{own + probes:.3f}%", "<= 0.3%", own + probes <= 0.3)
    show("resident pages of both, each counted once, at most",
         f"{max(each.pages for each in readings) / MB:.1f} MB")
    show("the same and the BPF maps", f"{max(memory):.1f} MB", "<= 64 MB", max(memory) <= 64)
    show("growth from the second quarter to the last", f"{growth:+.1f} MB", "<= 2 MB", growth <= 2)


def main():
    core, *others = sorted(os.sched_getaffinity(0), reverse=True)
    os.sched_setaffinity(0, others or [core])
    # The kernel times BPF programs for as long as the descriptor that this returns is open.
    assert ctypes.CDLL("libbpf.so.1").bpf_enable_stats(0) >= 0
    with tempfile.TemporaryDirectory(prefix="witness-") as root, contextlib.ExitStack() as cleanup:
        host = Host(Path(root), cleanup)
        host.allow(*({"workload": name, "continuous": True} for name in start_workloads(host, core)))
        hub, token = cleanup.enter_context(Hub(host.root)), host.root / "home" / "token"
        token.write_text(hub.token(hub.tenant("bench"), "ingest"))
        os.chown(token, AGENT, AGENT)
        agent = Watcher(host, settings={"window_sec": WINDOW_SEC, "listen": "127.0.0.1:0", "exporters": [
            {"type": "hub", "url": hub.url, "token_file": str(token)}]}).start()
        url = agent.expect("latest profiles and metrics: ").split()[-1]
        report(measure(agent, core), url)
        agent.stop()
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
