"""Each behavioural axis names the right function, with the right amount.

Most of these give the capture a budget at which nothing is thinned, so that a busy host cannot upset them.
"""
import json
import os
import signal
import subprocess
import time

import pytest
from pytest import approx

from paced import ALLOCATORS, EVERY_AXIS, hot, paced, program
from rig import Capture, build, capture_command, capture_pid, needs_root, running
from support import BUILD, ON_ARM64, run, witness

pytestmark = [needs_root, pytest.mark.alone]
UNTHINNED = ("--budget", 100)
JOBS = ("ask_parent=300 miss_file=100 write_file=100 use_pipe=100 use_unix=100 use_tcp=100 use_udp=100 "
        "churn=100 churn_large=100 churn_oddly=100 leak=100 touch_page=100 hold_lock=400 hold_lock=400 "
        "wait_idly get_signal=100 fail_connect=50 get_reset=50 open_forbidden=100 map_code=100 lose_syn")


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    with paced(*JOBS.split()) as target:
        return target.capture(tmp_path_factory.mktemp("axes"), *UNTHINNED, seconds=3)


def at_leaf(capture, sample_type, leaf, *functions):
    return sum(value for stack, value in capture.stacks(sample_type).items()
               if stack[-1] == leaf and set(functions) <= set(stack))


def test_every_probe_attaches_and_every_axis_is_complete(everything):
    assert everything.meta["probes"] == {"attached": 13, "requested": 13, "missing": []}
    assert {name: axis["state"] for name, axis in everything.meta["axes"].items()} == \
        dict.fromkeys(EVERY_AXIS.split(","), "complete")


@pytest.mark.parametrize("axis", EVERY_AXIS.split(",")[1:])
def test_stacks_are_whole_and_go_tool_pprof_opens_them(everything, axis):
    counts = everything.meta["axes"][axis]
    assert counts["samples"] > 0 and counts["truncated"] <= counts["samples"] / 100
    assert "run_job" in run("go", "tool", "pprof", "-top", everything.folder / f"{axis}.pb.gz").stdout


@pytest.mark.parametrize("function, sample_type, leaf, each", [
    ("ask_parent", "calls", "getppid", 1),
    ("ask_parent", "errors", "getppid", 0),
    ("miss_file", "errors", "faccessat" if ON_ARM64 else "access", 1),
    ("write_file", "bytes", "file write", 100),
    ("use_pipe", "bytes", "pipe write", 200),
    ("use_pipe", "operations", "pipe read", 1),
    ("use_unix", "bytes", "unix read", 300),
    ("use_tcp", "bytes", "tcp write", 400),
    ("use_udp", "bytes", "udp write", 500),
    ("touch_page", "faults", "touch_page", 1),
    ("get_signal", "events", "signal SIGUSR1", 1),
    ("fail_connect", "events", "failed connect", 1),
    ("get_reset", "events", "failed connect", 0),
    ("open_forbidden", "events", "denied file", 1),
    ("miss_file", "events", "denied file", 0),
    ("map_code", "events", "new executable mapping", 1),
])
def test_the_leaf_says_what_a_function_did(everything, function, sample_type, leaf, each):
    assert at_leaf(everything, sample_type, leaf, function) == approx(everything.done[function] * each,
                                                                      rel=0.1)


def test_tcp_trouble_counts_only_on_the_targets_own_sockets(everything, tmp_path):
    assert at_leaf(everything, "events", "tcp reset") == approx(everything.done["get_reset"], rel=0.1)
    assert at_leaf(everything, "events", "tcp retransmit") >= 1
    with paced("get_reset=100", "fail_connect=100", "get_signal=100"), paced("churn=100") as bystander:
        assert not bystander.capture(tmp_path, *UNTHINNED, seconds=1, axes="event").stacks("events")


def test_a_failed_syscall_is_labelled_with_its_errno(everything):
    assert "ENOENT" in run("go", "tool", "pprof", "-tags", everything.folder / "syscall.pb.gz").stdout


@pytest.mark.parametrize("function, objects, size", [("churn", 1, 64), ("churn_large", 1, 1000),
                                                     ("churn_oddly", 4, 1000), ("leak", 1, 4096)])
def test_an_allocation_counts_once(everything, function, objects, size):
    done = everything.done[function]
    assert everything.total(function, sample_type="alloc_objects") == approx(done * objects, rel=0.1)
    assert everything.total(function, sample_type="alloc_space") == approx(done * size, rel=0.1)


def test_inuse_holds_the_leak_and_not_the_churn(everything):
    assert everything.total("leak", sample_type="inuse_space") == approx(everything.done["leak"] * 4096,
                                                                         rel=0.1)
    assert everything.share("leak", sample_type="inuse_objects") > 0.98


def test_lock_holds_contention_and_not_an_idle_pool(everything):
    window_ns = everything.meta["duration_sec"] * 1e9
    assert everything.total("hold_lock", sample_type="delay") == approx(window_ns, rel=0.2)
    assert everything.total("wait_idly", sample_type="delay") == 0
    assert everything.total("wait_idly", sample_type="off_cpu") == approx(window_ns, rel=0.1)


def test_latency_is_the_time_spent_in_the_syscall(everything):
    assert at_leaf(everything, "latency", "clock_nanosleep", "hold_lock") == \
        approx(everything.meta["duration_sec"] * 1e9, rel=0.2)


def test_gauges_are_the_kernels_own_figures(everything):
    gauges, rate = everything.meta["gauges"], everything.done["leak"] / everything.meta["duration_sec"]
    assert gauges["threads"] == dict.fromkeys(("start", "end"), len(JOBS.split()) + 1)
    assert gauges["rss_bytes_per_sec"] == approx(rate * 4096, rel=0.5)
    assert 10 <= gauges["descriptors"]["end"] <= 30 and 0 < gauges["cpu_sec"] < 3


def test_an_exec_is_charged_to_the_function_that_forked(tmp_path):
    with paced("run_child=20") as target:
        capture = target.capture(tmp_path, *UNTHINNED, seconds=2, axes="event")
    for leaf in "fork", "exec":
        assert at_leaf(capture, "events", leaf, "run_child") == approx(capture.done["run_child"], rel=0.2)


def test_a_command_is_counted_from_its_first_moment(tmp_path):
    capture = capture_command(tmp_path, "dd", "if=/dev/zero", "of=/dev/null", "bs=123", "count=40",
                              "status=none",
                              axes="io")
    assert at_leaf(capture, "operations", "file write") == approx(40, rel=0.15)
    assert at_leaf(capture, "bytes", "file write") == approx(40 * 123, rel=0.15)


@pytest.mark.parametrize("compiler, flags, preload", [
    ("gcc", (), ALLOCATORS["jemalloc"]), ("gcc", (), ALLOCATORS["tcmalloc"]), ("gcc", ("-static",), ""),
    ("musl-gcc", (), ""), ("musl-gcc", ("-static",), "")])
def test_other_allocators_are_probed(tmp_path, compiler, flags, preload):
    jobs = "churn=100", "churn_large=100", "churn_oddly=100", "leak=100"
    with paced(*jobs, path=program(compiler, *flags), env={"LD_PRELOAD": preload}) as target:
        capture = target.capture(tmp_path, *UNTHINNED, seconds=1.5, axes="alloc,inuse")
    done = capture.done
    expected = done["churn"] + done["churn_large"] + 4 * done["churn_oddly"] + done["leak"]
    assert capture.total(sample_type="alloc_objects") == approx(expected, rel=0.08)
    assert capture.total("leak", sample_type="inuse_objects") == approx(done["leak"], rel=0.1)
    assert capture.share("leak", sample_type="inuse_objects") > 0.95


def test_rust_allocations_and_locks(tmp_path):
    with running(build("heap", "/usr/bin/rustc", "-O", "-g", "-o", "{out}", "axes/heap.rs")) as process:
        capture = capture_pid(process.pid, tmp_path, *UNTHINNED, axes="alloc,lock", hz=97)
    assert capture.total("heap::make_list", sample_type="alloc_space") == \
        800 * capture.total(sample_type="alloc_objects") > 0
    assert capture.total("heap::take_turn", sample_type="delay") == approx(1e9, rel=0.3)


def test_without_symbols_heap_and_lock_say_so(tmp_path):
    with paced("churn=100", "wait_idly", path=program("gcc", "-static", "-s")) as target:
        meta = target.capture(tmp_path, seconds=1).meta
    assert meta["axes"]["alloc"]["state"] == "unavailable" and not (tmp_path / "alloc.pb.gz").exists()
    assert "no allocator was found" in meta["axes"]["alloc"]["reason"]
    assert meta["axes"]["lock"]["state"] == "partial" and "no symbols" in meta["axes"]["lock"]["reason"]
    assert meta["axes"]["syscall"]["state"] == "complete"


def test_hot_probes_run_in_bursts_and_inuse_names_the_budget_that_would_do(tmp_path):
    with paced(hot("churn", 20000), hot("ask_parent", 100000)) as target:
        capture = target.capture(tmp_path / "thinned", "--budget", 4, seconds=5)
        axes = capture.meta["axes"]
        needed = axes["inuse"]["reason"].split("--budget ")[1].split()[0]
        followed = target.capture(tmp_path / "followed", "--budget", needed, seconds=2)
    assert axes["inuse"]["state"] == "unavailable" and followed.meta["axes"]["inuse"]["state"] == "complete"
    for axis in "alloc", "syscall":
        assert axes[axis]["state"] == "complete" and 0 < axes[axis]["coverage"] < 0.8
        assert axes[axis]["effective_samples"] < axes[axis]["samples"] / 4
    assert capture.total("churn", sample_type="alloc_objects") == approx(capture.done["churn"], rel=0.5)
    assert capture.total("ask_parent", sample_type="calls") == approx(capture.done["ask_parent"], rel=0.5)
    assert 1 < capture.meta["overhead"]["spent_percent"] < 6


def test_a_failed_probe_is_named_and_costs_no_other_axis(tmp_path):
    wrapper = build("without-iterators", "gcc", "-o", "{out}", "axes/without_iterators.c", "-lseccomp")
    with paced("write_file=100", "churn=100") as target:
        done = run(wrapper, BUILD / "witness", "capture", "--pid", target.process.pid, "--duration", 1,
                   "--warmup", 0,
                   *UNTHINNED, "--out", tmp_path)
    capture = Capture(tmp_path)
    assert "11 of 13 probes" in done.stdout and "thread-sweep" in done.stdout
    states = {name: axis["state"] for name, axis in capture.meta["axes"].items()}
    assert {name: state for name, state in states.items() if state != "complete"} == \
        {"offcpu": "unavailable", "lock": "unavailable", "syscall": "partial", "event": "partial"}
    assert capture.total("write_file", sample_type="operations") > 50


def test_samples_lost_to_a_stalled_worker_are_counted_and_shown(tmp_path):
    with paced("ask_parent=10000") as target, subprocess.Popen(
            [BUILD / "witness", "capture", "--pid", str(target.process.pid), "--duration", "3", "--warmup",
             "0", "--budget",
             "100", "--axes", "syscall", "--json", "--out", tmp_path], stdout=subprocess.PIPE,
            stderr=subprocess.PIPE) as capturing:
        capturing.stderr.readline()
        monitor = run("pgrep", "-P", capturing.pid).stdout.strip()
        worker = int(run("pgrep", "-P", monitor).stdout)
        os.kill(worker, signal.SIGSTOP)
        time.sleep(2.9)
        os.kill(worker, signal.SIGCONT)
        axis = json.loads(capturing.communicate()[0])["axes"]["syscall"]
    assert axis["state"] == "partial" and axis["lost"] > 0 and "samples were lost" in axis["reason"]
    assert "lost" in witness("report", tmp_path).stdout


@pytest.mark.parametrize("budget", ["0", "101", "lots", ""])
def test_a_bad_budget_is_bad_usage(budget):
    assert "--budget must be a percentage from 0.1 to 100" in \
        witness("capture", "--budget", budget, "--", "true", status=2).stderr
