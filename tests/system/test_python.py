"""CPython's frames, from live interpreters."""
import gzip

import pytest

from privilege import host_fixture  # noqa: F401
from rig import Capture, build, capture_command, needs_root, running
from runtimes import (Live, Promises, assert_declined, assert_layout, capture_running, conda, in_order,
                      line_of, matrix, named_share, places, total_in_order)
from support import BUILD, run

WAYS = "runtimes/ways.py"
DEBIAN = Live("debian", "/usr/bin/python3", "runtimes/shop.py")
LOSS = "Python functions are not named, and stacks have native frames only: "


def launcher():
    """Debian's own executable has the interpreter linked in. This one uses its shared library."""
    flags = run("/usr/bin/python3-config", "--includes", "--ldflags", "--embed").stdout.split()
    return build("embedded", "gcc", "-no-pie", "-fno-pic", "-o", "{out}", "runtimes/embedded.c", *flags)


def from_conda(package, version):
    return Live(f"{package}-{version}", conda("python3", f"{package}={version}"), "runtimes/shop.py")


def ask(live, expression):
    return run(*live.command("-c", f"import sys, sysconfig; print({expression})",
                             without_script=True)).stdout.strip()


def innermost(capture, sample_type="samples"):
    """Stacks with only the last part of each qualified name, as every version has them."""
    return [(tuple(name.rsplit(".", 1)[-1] for name in stack), value)
            for stack, value in capture.stacks(sample_type).items()]


class TestPython(Promises):
    versions = [DEBIAN] + matrix(
        Live("debian-shared", launcher, "runtimes/shop.py"),
        *(from_conda("python", f"3.{minor}") for minor in range(9, 15)),
        *(from_conda("python-freethreading", f"3.{minor}") for minor in (13, 14)))

    @pytest.fixture(scope="class")
    def mixed(self, live, tmp_path_factory):
        return capture_running(live.script(WAYS, "mixed"), tmp_path_factory.mktemp("mixed") / "capture", 0.8,
                               axes="cpu,offcpu,lock")

    def test_the_table_agrees_with_the_headers(self, live):
        assert_layout("runtimes/python_layout.c", "ptop/runtimes/python/layout.c",
                      "-I", ask(live, "sysconfig.get_path('include')"))

    @pytest.mark.parametrize("callers", [("__init__",), ("größe_计算", "<lambda>"), ("numbers",)])
    def test_methods_callbacks_and_generators_follow_their_callers(self, mixed, callers):
        wanted = ("mixed_calls", *callers, "spin")
        assert any(stack[i:i + len(wanted)] == wanted for stack, _ in innermost(mixed)
                   for i in range(len(stack)))

    def test_a_task_lies_below_the_event_loop_and_its_native_frames(self, mixed):
        tasks = [stack for stack, _ in innermost(mixed) if "inner" in stack]
        assert tasks and all(in_order(stack, "mixed", "run_forever", "handler", "inner") for stack in tasks)
        assert all(stack.index("handler") - stack.index("_run") > 1 for stack in tasks)

    def test_a_thread_without_the_gil_has_its_own_frames_and_then_native_ones(self, mixed):
        hashing = [(stack, count) for stack, count in innermost(mixed) if "hash_without_gil" in stack]
        assert all("mixed" not in stack and "start_thread" in stack for stack, _ in hashing)
        in_c = sum(count for stack, count in hashing if stack[-1] != "hash_without_gil")
        assert in_c > 0.9 * sum(count for _, count in hashing) > 50

    def test_a_thread_that_never_runs_is_named_too(self, mixed):
        napping = mixed.total("nap", sample_type="off_cpu")
        assert napping / 1e9 > 0.8 * mixed.meta["duration_sec"]

    def test_waiting_for_the_gil_is_contention_and_sleeping_is_not(self, live, mixed):
        assert (mixed.total("hash_without_gil", sample_type="delay") > 0) == ("free" not in live.label)
        assert mixed.total("nap", sample_type="delay") == 0

    def test_frames_have_their_file_line_and_qualified_name(self, live, mixed):
        method = "Cart.größe_计算" if ask(live, "sys.version_info >= (3, 11)") == "True" else "größe_计算"
        hot, found = line_of(WAYS, "the hot line"), places(mixed)
        assert {(method, "ways.py", line_of(WAYS, "through C")), ("spin", "ways.py", hot)} <= found
        assert {line for function, _, line in found if function == "spin"} <= {0, hot - 2, hot - 1, hot}

    def test_the_interpreters_loop_gives_way(self, base):
        assert base.share("_PyEval_EvalFrameDefault") < 0.002

    def test_forks_are_named_though_they_exit_before_they_are_read(self, live, tmp_path):
        capture = capture_running(live.script(WAYS, "forks"), tmp_path / "capture", 0.5)
        assert capture.total("forks", "only_in_child", "spin") > 50
        assert capture.share("[unreadable]") < 0.01

    def test_code_that_is_freed_and_made_anew_is_never_taken_for_its_forerunner(self, live, tmp_path):
        capture = capture_running(live.script(WAYS, "made_anew"), tmp_path / "capture", 0.5)
        assert capture.total("job_even", "odd") == capture.total("job_odd_", "even") == 0
        assert min(capture.share("job_even", "even"), capture.share("job_odd_", "odd")) > 0.3

    def test_a_command_is_named_from_its_start_to_its_exit(self, live, tmp_path):
        capture = capture_command(tmp_path / "capture", "sh", "-c", '"$@"; true', "sh",
                                  *live.script(WAYS, "brief"))
        assert capture.share("<module>", "brief", "spin") > 0.5
        assert capture.share("_PyEval_EvalFrameDefault") < 0.05


@needs_root
def test_a_shared_interpreter_is_found_in_the_program_that_embeds_it(tmp_path):
    capture = capture_running(Live("", launcher, "runtimes/shop.py").command("v1"), tmp_path / "capture", 0.3)
    assert named_share(capture, "serve") > 0.98


@needs_root
def test_a_stack_past_the_limit_keeps_its_innermost_frames_and_says_that_it_is_cut(tmp_path):
    capture = capture_running(DEBIAN.script(WAYS, "deep"), tmp_path / "capture", 0.2, hz=199)
    stack = capture.stacks().most_common(1)[0][0]
    assert stack[0] == "[truncated]" and stack.count("dive") > 1000 and in_order(stack, "dive", "spin")


@needs_root
@pytest.mark.alone
def test_every_axis_has_the_source_function(tmp_path):
    capture = capture_running(DEBIAN.script(WAYS, "behave"), tmp_path / "capture", 2, hz=97,
                              axes="syscall,io,alloc,fault,event")
    assert total_in_order(capture, "behave", "write_file", "write", sample_type="calls") > 0
    assert total_in_order(capture, "behave", "open_missing", "exists", sample_type="errors") > 0
    assert capture.share("behave", "write_file", sample_type="operations") > 0.99
    assert capture.share("behave", "allocate", sample_type="alloc_space") > 0.9
    assert capture.share("behave", "touch_pages", sample_type="faults") > 0.9
    assert total_in_order(capture, "behave", "interrupt", "signal SIGUSR1", sample_type="events") > 0


def test_another_users_interpreter_is_named_and_its_variables_stay_in_it(host):
    host.allow({"workload": "python3"})
    service = host.start("/usr/bin/python3", "-c", "def guard(secret):\n print(flush=True)\n"
                         " while secret: pass\nguard('CANARY' * 9)")
    capture = host.capture("--pid", service.pid)
    assert capture.share("<module>", "guard") > 0.9
    assert b"CANARY" not in gzip.decompress((capture.folder / "cpu.pb.gz").read_bytes())


@needs_root
def test_without_the_memory_the_frames_are_native_and_a_note_says_why(tmp_path):
    with running(*DEBIAN.command("v1")) as process:
        run("strace", "-f", "-o", "/dev/null", "-P", "mem", "-e", "inject=openat:error=EACCES",
            BUILD / "witness", "capture", "--pid", process.pid, "--duration", 1, "--warmup", 0,
            "--axes", "cpu", "--out", tmp_path / "capture")
    capture = Capture(tmp_path / "capture")
    assert capture.meta["notes"] == [LOSS + "the process's memory cannot be opened (Permission denied); "
                                     "let ptop trace it in the security policy"]
    assert capture.share("Py_BytesMain") > 0.9 and capture.total("serve") == 0


@needs_root
@pytest.mark.parametrize("version, reason", [
    (0x036300f0, "version 3.99 is not supported"),
    (0x030e00b1, "the alphas and betas of version 3.14 are not supported"),
    (0x030e00f0, "this build of version 3.14 is not laid out as the usual one is"),
])
def test_an_unknown_version_keeps_its_native_frames_and_says_so(tmp_path, version, reason):
    assert_declined(tmp_path, f"PYTHON={version}", LOSS + reason)
