"""Processes that come, go and change, and inputs that have broken other profilers."""
import gzip
import re
import shutil
import struct
from pathlib import Path

import pytest

from cpu_chains import (ANY, MAIN, NO_FRAME_POINTERS, THREAD, TRUNCATED, assert_chains, assert_complete,
                        build_chains, chains_to)
from rig import build, capture_command, capture_pid, capturing, needs_root, running
from support import ON_ARM64, run

pytestmark = needs_root

PLAIN = f"{MAIN};plain;inner;spin"
ON_CUE = ("ready", "await_line")


def capture_on_cue(process, folder, cues=1, pid=None):
    """Lets a fixture that awaits a line go on once the window is open, and captures it until it exits."""
    with capturing(pid or process.pid, folder) as capture:
        process.stdin.write("\n" * cues)
        process.stdin.flush()
    return capture.result


def assert_plain(capture, pattern=PLAIN):
    assert_chains(chains_to(capture.stacks(), "spin"), pattern)
    assert_complete(capture.stacks())


def copy_of(program, folder, name="chains"):
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(program, folder / name))


def build_plugin(name, frame_bytes):
    return build(f"{name}.so", "gcc", *NO_FRAME_POINTERS, "-shared", "-fPIC", f"-DNAME={name}",
                 f"-DFRAME_BYTES={frame_bytes}", "-o", "{out}", "cpu/plugin.c")


def test_threads_and_libraries_that_come_mid_capture(tmp_path):
    with running(build_chains("-g"), *ON_CUE, "in_thread", "in_library", build_plugin("first", 200),
                 "first") as process:
        stacks = capture_on_cue(process, tmp_path / "out").stacks()
    assert_chains(chains_to(stacks, "spin"), f"{THREAD};thread_main;inner;spin",
                  f"{MAIN};in_library;first;spin")


def test_a_library_that_takes_the_place_of_a_closed_one(tmp_path):
    with running(build_chains("-g"), *ON_CUE, "in_library", build_plugin("first", 200), "first", "in_library",
                 build_plugin("other", 400), "other") as process:
        stacks = capture_on_cue(process, tmp_path / "out").stacks()
        assert process.stdout.readline() == process.stdout.readline() != ""
    assert_chains(chains_to(stacks, "spin"), f"{MAIN};in_library;first;spin", f"{MAIN};in_library;other;spin")


def test_a_parent_with_old_and_new_forks(tmp_path):
    with running(build_chains("-g"), "fork_old", *ON_CUE, "fork_new", "plain", "reap") as process:
        stacks = capture_on_cue(process, tmp_path / "out", cues=2).stacks()
    assert_chains(chains_to(stacks, "spin"), PLAIN, f"{MAIN};fork_old;in_child;old_child;inner;spin",
                  f"{MAIN};fork_new;in_child;new_child;inner;spin")


def test_short_lived_processes_under_a_command(tmp_path):
    stacks = capture_command(tmp_path / "out", "sh", "-c", 'for i in $(seq 300); do "$0" briefly; done',
                             build_chains("-g")).stacks()
    assert_chains(chains_to(stacks, "spin"), f"{MAIN};briefly;spin", least=100)
    assert_complete(stacks, share=0.99)


def test_main_thread_has_exited(tmp_path):
    with running(build_chains("-g"), "leave_main_thread") as process:
        assert_plain(capture_on_cue(process, tmp_path / "out"), f"{THREAD};survivor;inner;spin")


@pytest.mark.parametrize("replaced", [False, True], ids=["deleted", "replaced"])
def test_binary_that_is_gone_from_its_path(tmp_path, replaced):
    program = copy_of(build_chains("-g"), tmp_path)
    with running(program, *ON_CUE, "plain") as process:
        program.unlink()
        if replaced:
            shutil.copy("/bin/sh", program)
        assert_plain(capture_on_cue(process, tmp_path / "out"))


def split_debug_file(program, root):
    """Strips the program, and keeps its names where a debugger would look for them under `root`."""
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    debug_file = root / "usr/lib/debug/.build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    debug_file.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("strip", program)


def test_target_in_a_chroot_with_its_debug_files(tmp_path):
    program = copy_of(build_chains("-g"), tmp_path / "root")
    split_debug_file(program, tmp_path / "root")
    with running(program, "change_root", tmp_path / "root", *ON_CUE, "plain") as process:
        assert_plain(capture_on_cue(process, tmp_path / "out"))


def test_target_in_a_container_with_its_debug_files(tmp_path):
    """Its root is a file system that only its own mount namespace has."""
    image, root = tmp_path / "image", tmp_path / "root"
    root.mkdir()
    program = copy_of(build_chains("-g"), image / "app")
    for library in re.findall(r"/\S+", run("ldd", program).stdout):
        copy_of(library, image / Path(library).parent.relative_to("/"), Path(library).name)
    copy_of(build_plugin("first", 200), image / "app", "first.so")
    for binary in (program, image / "app/first.so"):
        split_debug_file(binary, image)
    enter = f'set -e; mount -t tmpfs none {root}; cd {root}; cp -a {image}/. .; pivot_root . old; exec "$@"'
    (image / "old").mkdir()
    with running("unshare", "--mount", "--pid", "--fork", "sh", "-c", enter, "sh",
                 "/app/chains", *ON_CUE, "plain", "fork_new", "reap", "in_library", "/app/first.so",
                 "first") as process:
        pid = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
        assert re.search(rf"NSpid:\t{pid}\t1\n", Path(f"/proc/{pid}/status").read_text())
        stacks = capture_on_cue(process, tmp_path / "out", pid=pid).stacks()
    assert_chains(chains_to(stacks, "spin"), PLAIN, f"{MAIN};fork_new;in_child;new_child;inner;spin",
                  f"{MAIN};in_library;first;spin")


def test_only_gnu_debugdata_has_the_names(tmp_path):
    program, names = copy_of(build_chains("-g"), tmp_path), tmp_path / "names"
    run("objcopy", "--only-keep-debug", program, names)
    run("strip", "--strip-debug", names)
    run("xz", names)
    run("strip", program)
    run("objcopy", "--add-section", f".gnu_debugdata={names}.xz", program)
    assert_plain(capture_command(tmp_path / "out", program, "plain"))


def test_lld_layout_with_several_code_segments_and_a_base(tmp_path):
    program = build_chains("-fuse-ld=lld", "-no-pie", "-Wl,--image-base=0x10000000",
                           "-T", "cpu/far_text.ld")
    assert run("readelf", "-lW", program).stdout.count(" R E ") >= 2
    assert_plain(capture_command(tmp_path / "out", program, "far_away"), f"{MAIN};far_away;inner;spin")


def test_a_million_unwind_rules(tmp_path):
    program = build("many_rules", "gcc", *NO_FRAME_POINTERS, "-o", "{out}", "cpu/many_rules.c")
    assert_plain(capture_command(tmp_path / "out", program), f"{MAIN};last;inner;spin")


@pytest.mark.parametrize("linking", ["-static", "-pie"])
def test_musl_which_has_no_unwind_entries(tmp_path, linking):
    program = build_chains(linking, compiler="musl-gcc")
    stacks = capture_command(tmp_path / "out", program, "plain", "in_thread", "in_signal").stacks()
    thread = f"{ANY};start" if ON_ARM64 else ANY  # There, musl's own frames are read from its code.
    assert_chains(chains_to(stacks, "spin"), f"{ANY};main;plain;inner;spin",
                  f"{thread};thread_main;inner;spin",
                  f"{ANY};main;in_signal;await_signal;interrupted;{ANY};handler;spin")
    assert not any(stack[0] == TRUNCATED for stack in stacks if "spin" in stack)


def test_musl_is_not_given_the_frame_pointer_of_its_caller(tmp_path):
    program = build_chains("-static", "-fno-omit-frame-pointer", compiler="musl-gcc")
    stacks = capture_command(tmp_path / "out", program, "in_printf").stacks()
    assert_chains(chains_to(stacks, "printf_core"),
                  f"(?:{re.escape(TRUNCATED)}|{ANY};main;in_printf;snprintf;vsnprintf)"
                  "(?:;vfprintf)?;printf_core")


def pprof(*arguments):
    return run("go", "tool", "pprof", "-symbolize=none", *arguments).stdout


def test_long_process_name_and_thread_name_cut_inside_a_character(tmp_path):
    program = copy_of(build_chains("-g"), tmp_path, "a-name-of-more-than-fifteen-bytes")
    with running(program, *ON_CUE, "plain", "in_thread") as process:
        capture = capture_on_cue(process, tmp_path / "out")
    assert capture.meta["workload"] == program.name
    tags = pprof("-tags", capture.folder / "cpu.pb.gz")
    assert "a-name-of-more-" in tags and "worker-number-\\xc3" in tags
    assert b"worker-number-\xc3" not in gzip.decompress((capture.folder / "cpu.pb.gz").read_bytes())


def damage_section_headers(image):
    struct.pack_into("<Q", image, 0x28, 2**40)


def damage_unwind_tables(image):
    count, = struct.unpack_from("<H", image, 0x38)
    headers = (struct.unpack_from("<IIQQQQQQ", image, 64 + 56 * i) for i in range(count))
    offset = next(header[2] for header in headers if header[0] == 0x6474e550)
    image[offset:offset + 2048] = b"\xf7" * 2048


@pytest.mark.parametrize("damage", [damage_section_headers, damage_unwind_tables])
def test_a_corrupt_elf_that_still_runs_gives_no_wrong_frame(tmp_path, damage):
    program = copy_of(build_chains("-g"), tmp_path)
    image = bytearray(program.read_bytes())
    damage(image)
    program.write_bytes(image)
    capture = capture_command(tmp_path / "out", program, "plain")
    own = r"chains\+0x\w+"
    busiest, count = capture.stacks().most_common(1)[0]
    expected = (f"{own};(?:{ANY};){{1,2}}{own};{own};{own};{own}" if damage is damage_section_headers
                else PLAIN if ON_ARM64 else f"{re.escape(TRUNCATED)};inner;spin")
    assert count > 10 and re.fullmatch(expected, ";".join(busiest))


def test_go_tool_pprof_agrees_with_us(tmp_path):
    capture = capture_command(tmp_path / "out", build_chains("-g"), "plain", "in_kernel")
    top = pprof("-top", "-sample_index=samples", "-nodefraction=0", capture.folder / "cpu.pb.gz")
    assert int(re.search(r"(\d+) +\S+% +spin$", top, re.MULTILINE)[1]) == capture.total("spin") > 10
    assert re.search(r"burn\.h:\d+", pprof("-top", "-lines", capture.folder / "cpu.pb.gz"))


def test_go_tool_pprof_opens_an_empty_profile(tmp_path):
    with running(build_chains("-g"), *ON_CUE) as process:
        capture = capture_pid(process.pid, tmp_path / "out")
    assert not capture.stacks()
    assert "samples/count cpu/nanoseconds" in pprof("-raw", capture.folder / "cpu.pb.gz")
