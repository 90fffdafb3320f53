"""Ruby's frames, from live interpreters."""
import glob
import os

import pytest

from rig import capture_command, needs_root, running
from runtimes import (Live, Promises, assert_declined, assert_layout, capture_running, capture_work, conda,
                      in_order, line_of, matrix, named_share, places, total_in_order)
from support import run

WAYS = "runtimes/ways.rb"
LONG_NAME = "größe_of_a_method_whose_name_is_too_long_to_lie_inside_its_string"
DEBIAN = Live("debian", "ruby", "runtimes/shop.rb")


def from_conda(version, *options):
    return Live("".join((version, *options)), conda("ruby", f"ruby={version}"), *options, "runtimes/shop.rb")


def setting(live, name):
    return run(*live.command("-e", f"print RbConfig::CONFIG['{name}']", without_script=True)).stdout


class TestRuby(Promises):
    versions = [DEBIAN] + matrix(Live("debian--yjit", "ruby", "--yjit", "runtimes/shop.rb"),
                                 *(from_conda(f"3.{minor}") for minor in range(1, 5)),
                                 from_conda("3.3", "--yjit"), from_conda("3.4", "--yjit"))

    @pytest.fixture(scope="class")
    def mixed(self, live, tmp_path_factory):
        return capture_running(live.script(WAYS, "mixed"), tmp_path_factory.mktemp("mixed") / "capture", 0.6,
                               axes="cpu,offcpu")

    def test_methods_in_c_and_blocks_follow_their_callers(self, mixed):
        assert total_in_order(mixed, "mixed", "new", "initialize", "spin") > 20
        assert total_in_order(mixed, "mixed", LONG_NAME, "sort_by", f"block in {LONG_NAME}", "spin") > 20

    def test_a_fiber_has_its_own_frames(self, mixed):
        assert mixed.total("in_fiber", "spin") > 20
        assert mixed.total("in_fiber", "mixed") == 0

    def test_a_thread_that_never_runs_is_named_too(self, mixed):
        napping = total_in_order(mixed, "nap", "sleep", sample_type="off_cpu")
        assert napping / 1e9 > 0.8 * mixed.meta["duration_sec"]

    def test_frames_have_their_file_and_line(self, live, mixed):
        found = places(mixed)
        assert {(LONG_NAME, "ways.rb", line_of(WAYS, "through C")), ("long", "long.rb", 302)} <= found
        assert "yjit" in live.label or ("spin", "ways.rb", line_of(WAYS, "the hot line")) in found

    def test_forks_are_named_though_they_exit_before_they_are_read(self, live, tmp_path):
        capture = capture_running(live.script(WAYS, "forks"), tmp_path / "capture", 0.5)
        assert capture.total("forks", "only_in_child", "spin") > 50
        assert capture.share("[unreadable]") < 0.01


@pytest.mark.parametrize("live", [DEBIAN] + matrix(from_conda("3.1"), from_conda("3.2")),
                         ids=lambda live: live.label)
def test_the_table_agrees_with_the_headers(live):
    header, = glob.glob(f"{setting(live, 'rubyarchhdrdir')}/rb_mjit_min_header-*.h")
    assert_layout("runtimes/ruby_layout.c", "ptop/runtimes/ruby/layout.c", "-O", "-include", header,
                  f"-DRUBY_MINOR={setting(live, 'MINOR')}", "-Wl,--unresolved-symbols=ignore-all")


@needs_root
def test_an_extensions_native_frames_lie_between_its_caller_and_its_callback(tmp_path):
    stacks = capture_running(DEBIAN.script(WAYS, "mixed"), tmp_path / "capture", 0.3).stacks()
    through = [stack for stack in stacks if in_order(stack, "to_json", "spin")]
    assert through
    for stack in through:
        assert stack[stack.index("to_json") - 1].startswith("generator.so+")
        assert in_order(stack, "mixed", "generate", stack[stack.index("to_json") - 1])


@needs_root
def test_a_command_is_named_from_its_start(tmp_path):
    capture = capture_command(tmp_path / "capture", "ruby", "-e",
                              "def work = (i = 0; i += 1 while i < 30_000_000); work")
    assert capture.share("<main>", "work") > 0.6


@needs_root
def test_an_unknown_version_keeps_its_native_frames_and_says_so(tmp_path):
    assert_declined(tmp_path, "RUBY=99", "Ruby functions are not named, and stacks have native frames only: "
                    "version 3.99 is not supported")


@needs_root
class TestStripped:
    """Since 3.3, stripping removes the name of the variable that leads to a thread's frames."""
    __test__ = bool(matrix(True))

    @pytest.mark.parametrize("version", ["3.3", "3.4"])
    def test_its_place_is_learnt_from_the_first_samples(self, version, tmp_path):
        live, stripped = from_conda(version), tmp_path / f"libruby.so.{version}"
        run("strip", "-o", stripped, f"{setting(live, 'libdir')}/{stripped.name}")
        with running(*live.command("v1"), env={**os.environ, "LD_PRELOAD": stripped}) as process:
            capture = capture_work(process.pid, tmp_path / "capture", 3)
        assert capture.total("vm_opt_mod") == 0
        assert named_share(capture, "serve") > 0.85
