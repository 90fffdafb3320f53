"""Java frames, allocation and locks, on live HotSpot VMs."""
import re
from pathlib import Path

import pytest

from jvms import DEBIAN, NEWER
from rig import build, capture_command, capture_pid, capturing, needs_root, running
from runtimes import SPLIT, Promises, capture_running, in_order, line_of, matrix, places
from support import run, witness_json

MARKS = {"[unknown]", "[unreadable]", "[truncated]"}
COLLECTORS = ["G1", "Z"] + matrix("Serial", "Parallel", "Shenandoah")


def total(stacks, wanted=lambda stack: True):
    return sum(value for stack, value in stacks.items() if wanted(stack))


def through(stacks, *names):
    return total(stacks, lambda stack: in_order(stack, *names))


def whole_share(stacks):
    return total(stacks, MARKS.isdisjoint) / total(stacks)


def broken(stacks):
    return [(value, stack) for stack, value in stacks.most_common() if not MARKS.isdisjoint(stack)][:20]


class TestJava(Promises):
    versions = [DEBIAN, *NEWER]
    seconds = 1.5

    def test_frames_have_their_file_and_line(self, base):
        assert {("Split.half", "Split.java", line_of("java/Split.java", "the hottest line")),
                ("Split.round", "Split.java", line_of("java/Split.java", "sink = fifth"))} <= places(base)

    def test_a_lambda_has_the_same_name_in_every_run(self, base):
        stacks = base.stacks()
        chain = "start_thread", "Split.main", "Split$$Lambda.run", "Split.lambda$serve$0", "Split.round"
        assert through(stacks, *chain) > 0.97 * total(stacks)

    @pytest.mark.parametrize("options", ["-Xint -Dunit=100000", "-XX:TieredStopAtLevel=1"])
    def test_the_split_holds_without_the_optimizing_compiler(self, live, options, tmp_path):
        command = live.main("Split", "v1", options=options.split())
        stacks = capture_running(command, tmp_path / "capture", 1).stacks()
        shares = {name: 100 * through(stacks, f"Split.{name}") / total(stacks) for name in SPLIT}
        assert shares == pytest.approx(SPLIT, abs=3)
        assert whole_share(stacks) >= 0.99, broken(stacks)

    @pytest.mark.parametrize("collector", COLLECTORS)
    def test_a_service_that_is_warming_up_has_whole_stacks(self, live, collector, tmp_path):
        command = live.main("Service", "1", options=[f"-XX:+Use{collector}GC"])
        stacks = capture_running(command, tmp_path / "capture", 2).stacks()
        assert whole_share(stacks) >= 0.99, broken(stacks)
        for step in "parse", "validate", "summarize":
            under = [";".join(stack) for stack in stacks
                     if f"Service.{step}" in stack and MARKS.isdisjoint(stack)]
            assert under
            assert [stack for stack in under if f"main;Service.handle;Service.{step}" not in stack] == []
            assert step == "summarize" or [stack for stack in under if "TimSort" in stack] == []

    def test_java_and_c_frames_are_mixed_in_order(self, live, tmp_path):
        library = build("libmixed.so", "gcc", "-O2", "-shared", "-fPIC", "-o", "{out}", "java/mixed.c")
        stacks = capture_running(live.main("Mixed", library), tmp_path / "capture", 0.5).stacks()
        into_c = "JavaMain", "Mixed.main", "Mixed.throughC", "Java_Mixed_throughC"
        in_c = through(stacks, *into_c, "spin_in_c") / total(stacks)
        back = through(stacks, *into_c, "JavaCalls::call_helper", "Mixed.calledBack") / total(stacks)
        assert min(in_c, back) > 0.1 and in_c + back > 0.85, stacks.most_common(9)

    def test_a_command_that_soon_exits_is_named(self, live, tmp_path):
        stacks = capture_command(tmp_path / "capture", *live.command("v1", "30")).stacks()
        assert through(stacks, "Split.round") > 0.4 * total(stacks)
        assert whole_share(stacks) >= 0.97, broken(stacks)

    def test_an_unloaded_class_never_lends_its_place_to_a_wrong_name(self, live, tmp_path):
        command = live.main("Churn", options=["-XX:+UseSerialGC", "-Xmx16m"])
        stacks = capture_running(command, tmp_path / "capture", 2.5).stacks()
        pattern = re.compile(r"Churn\.lane(\d);.*Plugin(\d+)\.applyAsLong")
        found = (pattern.search(";".join(stack)) for stack in stacks)
        pairs = {(int(match[1]), int(match[2])) for match in found if match}
        assert len(pairs) >= 3
        assert [(lane, number) for lane, number in pairs if number % 3 != lane] == []

    def test_contention_is_told_from_idle_waiting(self, live, tmp_path):
        with running(*live.main("Waits")) as process:
            capture = capture_pid(process.pid, tmp_path / "capture", axes="offcpu,lock", hz=97)

        def waiters(sample_type):
            stacks = capture.stacks(sample_type)
            return {name: through(stacks, name) / 1e9 for stack in stacks for name in stack
                    if re.match(r"Waits\.(for|in)|.*ThreadPoolExecutor.getTask", name)}

        contending = {f"Waits.for{name}" for name in ("Monitor", "Lock", "ReadLock", "StampedLock")}
        idle = {"Waits.inObjectWait", "Waits.inQueue", "Waits.inSleep",
                "java/util/concurrent/ThreadPoolExecutor.getTask"}
        assert capture.meta["axes"]["lock"]["state"] == "complete"
        assert waiters("delay") == pytest.approx(dict.fromkeys(contending, 1), rel=0.3)
        assert set(waiters("off_cpu")) == contending | idle

    @pytest.mark.parametrize("collector", ["G1", *matrix("Z", *COLLECTORS[2:])])
    def test_allocation_adds_up_to_what_the_vm_counted(self, live, collector, tmp_path):
        with running(*live.main("Heap", options=[f"-XX:+Use{collector}GC"])) as process:
            with capturing(process.pid, tmp_path / "capture", axes="alloc,inuse", hz=97) as capture:
                print(file=process.stdin, flush=True)
                small, large, count = map(int, process.stdout.readline().split())
            assert process.wait() == 0
        axes, space = capture.result.meta["axes"], capture.result.stacks("alloc_space")
        assert axes["alloc"]["state"] == "complete"
        assert total(space) == pytest.approx(small + large, rel=0.15)
        for method, size in ("Heap.small", small), ("Heap.large", large):
            at_leaf = total(space, lambda stack: stack[-2:] == ("Heap.main", method))
            assert at_leaf == pytest.approx(size, rel=0.2)
        assert through(capture.result.stacks("alloc_objects"), "Heap.small") == pytest.approx(count, rel=0.2)
        assert axes["inuse"]["state"] == "unavailable" and "collecting garbage" in axes["inuse"]["reason"]

    def test_a_vm_that_a_script_starts_has_its_java_allocations_counted(self, live, tmp_path):
        script = "sh", "-c", 'sleep 0.3; exec "$@" </dev/null', "sh"
        capture = capture_command(tmp_path / "capture", *script, *live.main("Heap"), axes="alloc,inuse")
        space = capture.stacks("alloc_space")
        assert through(space, "Heap.main") > 0.95 * total(space)
        assert "collecting garbage" in capture.meta["axes"]["inuse"]["reason"]

    def test_a_young_vms_own_doings_are_no_finding(self, live, tmp_path):
        stopping_often = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+SafepointALot",
                          "-XX:GuaranteedSafepointInterval=10")
        base, head = (capture_running(live.main("Service", warmup, options=options), tmp_path / name, 1.5,
                                      axes="syscall,io,event,lock", hz=97)
                      for name, warmup, options in (("base", "1000", ()), ("head", "1", stopping_often)))
        assert head.total("signal SIGSEGV", sample_type="events") > 10
        verdict = witness_json("diff", "--base", base.folder, "--head", head.folder)
        assert verdict["findings"] == []

    def test_a_stripped_vm_keeps_its_frames_and_says_what_it_lacks(self, live, tmp_path):
        java, *words = live.main("Waits")
        home, library = Path(java).resolve().parents[1], "lib/server/libjvm.so"
        run("cp", "-rs", home / "lib", home / "conf", tmp_path)
        (tmp_path / library).unlink()
        run("strip", "-o", tmp_path / library, home / library)
        with running(java, f"-XXaltjvm={tmp_path}/lib/server", *words) as process:
            capture = capture_pid(process.pid, tmp_path / "capture", axes="offcpu,lock,alloc", hz=97)
        assert capture.total("Waits.forMonitor", sample_type="off_cpu") > 0
        assert capture.meta["axes"]["lock"]["state"] == "partial"
        assert capture.meta["axes"]["alloc"]["state"] == "unavailable"
        assert "keep its symbol table" in capture.meta["axes"]["alloc"]["reason"]


if NEWER:
    @needs_root
    @pytest.mark.parametrize("live", NEWER, ids=lambda live: live.label)
    def test_a_virtual_thread_is_shown_on_its_carrier(live, tmp_path):
        stacks = capture_running(live.main("Virtual"), tmp_path / "capture", 2).stacks()
        carried = through(stacks, "java/util/concurrent/ForkJoinWorkerThread.run",
                          "jdk/internal/vm/Continuation.run", "Virtual.work")
        assert carried >= 0.99 * through(stacks, "Virtual.work") > 0.7 * total(stacks)
        assert through(stacks, "jdk/internal/vm/Continuation.run", "[frozen frames]", "Virtual.work") > 0
        assert whole_share(stacks) >= 0.99, broken(stacks)
