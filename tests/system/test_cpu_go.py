"""Call chains of Go, on Debian's release and on a recent one."""
import os

import pytest

from cpu_chains import ANY, INTO_SYSCALL, THREAD, VDSO_CLOCK, assert_chains, assert_complete, chains_to
from rig import build, capture_command, needs_root
from support import ON_ARM64

pytestmark = needs_root

BUILDS = {
    "plain": ["cpu/go/chains.go"],
    "stripped": ["-ldflags=-s -w", "cpu/go/chains.go"],
    "pie": ["-buildmode=pie", "cpu/go/chains.go"],
}
RUNTIME_MODES = ("plain", "deep", "collect", "grow", "preempt", "syscalls", "clock", "channels")
GOROUTINE = "runtime.goexit"
MAIN = f"{GOROUTINE};runtime.main;main.main"
BURN = "main.burn;main.inlined;main.spin"
# Go calls between its two calling conventions through a wrapper of the same name.
INTO_C = r"runtime.cgocall(?:;runtime.asmcgocall){1,2}(?:;runtime.asmcgocall_landingpad)?"
CALLBACK = (r"c_calls_back;calledBack;crosscall2(?:;runtime.cgocallback){1,2}(?:;runtime.cgocallbackg){1,2};"
            r"runtime.cgocallbackg1;_cgoexp_\w+_calledBack;main.calledBack")
IN_C = rf"main.inC;main._Cfunc_c_burn;{INTO_C};(?:_cgo_\w+;)?c_burn;spin"


@pytest.fixture(scope="module", params=["debian", "newest"])
def go(request):
    return "/usr/bin/go" if request.param == "debian" else os.environ.get("GO_NEWEST") or pytest.skip(
        "GO_NEWEST names no recent Go; `make test` fetches one with micromamba")


def build_go(go, kind):
    if kind in BUILDS:
        return build("chains", go, "build", "-o", "{out}", *BUILDS[kind], CGO_ENABLED="0")
    # A package with C files is built by its folder. The sources are named so that a change rebuilds it.
    return build("chains", "sh", "-c", f"cd cpu/go && {go} build -buildvcs=false -o {{out}}",
                 "cpu/go/with_c.c",
                 "cpu/burn.h", CGO_ENABLED="1", CC="gcc", CGO_CFLAGS="-O2 -fomit-frame-pointer")


@pytest.mark.parametrize("kind", ["stripped", "pie"])
def test_other_builds_give_the_same_chains(go, kind, tmp_path):
    stacks = capture_command(tmp_path / "out", build_go(go, kind), "plain", "deep", "clock").stacks()
    assert_chains(chains_to(stacks, "main.spin"), f"{MAIN};main.plain;{BURN}",
                  f"{MAIN};main.deep(?:;main.recurse){{500}};{BURN}")
    assert_complete(stacks)


@pytest.fixture(scope="module", params=["plain", "cgo"])
def stacks(go, request, tmp_path_factory):
    return capture_command(tmp_path_factory.mktemp("go") / "out", build_go(go, request.param),
                           *RUNTIME_MODES).stacks()


def test_stacks_are_complete(stacks):
    assert_complete(stacks)


def test_every_chain_is_exact_though_preempted(stacks):
    assert_chains(chains_to(stacks, "main.spin"), f"{MAIN};main.plain;{BURN}",
                  f"{MAIN};main.deep(?:;main.recurse){{500}};{BURN}",
                  rf"{GOROUTINE};main.inParallel\.\w+;main.hog;main.spin")


def test_collection_on_the_system_stack_has_its_goroutine(stacks):
    assert_chains(chains_to(stacks, "runtime.gcDrain"),
                  f"{GOROUTINE};(?:runtime.gcBgMarkStartWorkers{ANY};)?runtime.gcBgMarkWorker;"
                  "runtime.systemstack;runtime.gcBgMarkWorker.func2;"
                  f"(?:runtime.gcDrainMarkWorker{ANY};)?runtime.gcDrain",
                  least=3)


def test_stack_growth_has_the_function_that_needed_it(stacks):
    assert_chains(chains_to(stacks, "runtime.copystack", through="main.grower"),
                  rf"{GOROUTINE};main.inParallel\.\w+;main.grower;(?:main.recurse;)*"
                  rf"(?:(?:sync|runtime)\.{ANY};)*runtime.morestack;runtime.newstack;runtime.copystack")


def test_syscalls_have_both_sides(stacks):
    assert_chains(chains_to(stacks, "vfs_read", through="main.syscalls"),
                  f"{MAIN};main.syscalls;syscall.Read;syscall.read;syscall.Syscall;(?:[^;]*Syscall6;)+"
                  f"{INTO_SYSCALL};(?:{ANY};)+vfs_read")


def test_vdso_calls_have_their_goroutine(stacks):
    reader = "(?:runtime.walltime|runtime.nanotime;runtime.nanotime1);" if ON_ARM64 else ""
    assert_chains(chains_to(stacks, VDSO_CLOCK, through="time.Now"),
                  f"{MAIN};main.clock;time.Now;(?:time.runtimeNow;)?time.now;{reader}{VDSO_CLOCK}", least=50)


def test_the_scheduler_is_its_own_root(stacks):
    assert_chains(chains_to(stacks, "runtime.schedule"),
                  rf"runtime.(?:mcall|mstart|morestack)(?:;runtime\.{ANY})*;runtime.schedule", least=3)


def test_cgo_chains_pass_through_c_both_ways(go, tmp_path):
    stacks = capture_command(tmp_path / "out", build_go(go, "cgo"), "inC", "callBack", "fromCThread",
                             "cross").stacks()
    from_go = rf"{MAIN};main.callBack;main._Cfunc_c_calls_back;{INTO_C};(?:_cgo_\w+;)?{CALLBACK}"
    from_c = f"{THREAD};c_thread_main;{CALLBACK}"
    assert_chains(chains_to(stacks, "spin"), f"{MAIN};{IN_C}", f"{from_go};{IN_C}", f"{from_c};{IN_C}")
    assert_chains(chains_to(stacks, "main.spin"), f"{from_go};{BURN}", f"{from_c};{BURN}")
    assert_chains(chains_to(stacks, "c_crosses"),
                  rf"{MAIN};main.cross;main._Cfunc_c_crosses;{INTO_C};(?:_cgo_\w+;)?c_crosses", least=50)
    assert_complete(stacks, share=0.99)
