"""The monitor opens what the target has mapped or could read itself, and lends its own rights to nobody."""
import os
import re
import stat
import struct

import pytest

from privilege import AGENT, SERVICE, actor, busy_functions
from privilege import host_fixture  # noqa: F401
from support import run


@pytest.fixture
def jail(host):
    """A root with a stripped program in it. Its debug file is left outside."""
    program = host.install(actor("hot_canary"), f"jail/app/{host.name}")
    run("objcopy", "--only-keep-debug", program, host.root / "app.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={host.root}/app.debug", program)
    return host.root / "jail"


def is_named_from_the_debug_file(host, jail):
    host.start(jail / "app" / host.name, "chroot", jail, "become", SERVICE, "ready", "spin", user=0)
    answer = host.answer()
    assert answer.samples > 0
    return busy_functions(answer.profile) == {"hot_canary"}


def put_debug_file(host, place="app/app.debug", mode=0o644, owner=0, group=0):
    return host.install(host.root / "app.debug", f"jail/{place}", mode, owner, group)


@pytest.mark.parametrize("mode, owner, group, named", [
    (0o644, 0, 0, True), (0o600, SERVICE, 0, True), (0o640, 0, SERVICE, True),
    (0o600, 0, 0, False), (0o640, 0, 0, False), (0o604, 0, SERVICE, False)])
def test_a_debug_file_is_used_only_if_the_target_could_read_it(host, jail, mode, owner, group, named):
    put_debug_file(host, mode=mode, owner=owner, group=group)
    assert is_named_from_the_debug_file(host, jail) == named


@pytest.mark.parametrize("mode, named", [(0o711, True), (0o700, False)])
def test_a_debug_file_is_used_only_if_the_target_could_reach_it(host, jail, mode, named):
    put_debug_file(host, "vault/app.debug").parent.chmod(mode)
    (jail / "app" / "app.debug").symlink_to("/vault/app.debug")
    assert is_named_from_the_debug_file(host, jail) == named


@pytest.mark.parametrize("link", ["{root}/app.debug", "../../app.debug", "/proc/{pid}/root{root}/app.debug"])
def test_a_link_cannot_lead_out_of_the_targets_root(host, jail, link):
    (jail / "proc").symlink_to("/proc")
    (jail / "app" / "app.debug").symlink_to(link.format(root=host.root, pid=os.getpid()))
    assert (jail / "app" / "app.debug").is_file()
    assert not is_named_from_the_debug_file(host, jail)


@pytest.mark.parametrize("kind", [stat.S_IFIFO, stat.S_IFCHR], ids=["fifo", "device"])
def test_a_fifo_or_a_device_is_passed_over(host, jail, kind):
    os.mknod(jail / "app" / "app.debug", kind | 0o644, os.stat("/dev/zero").st_rdev)
    put_debug_file(host, "app/.debug/app.debug")
    assert is_named_from_the_debug_file(host, jail)


def test_a_core_dump_is_never_handed_to_the_worker(host, jail):
    with open(put_debug_file(host), "r+b") as debug:
        debug.seek(16)
        debug.write(struct.pack("<H", 4))
    assert not is_named_from_the_debug_file(host, jail)


def test_a_deleted_and_replaced_binary_still_resolves(host):
    host.start_service()
    (host.root / "apps" / host.name).unlink()
    host.install(actor("hot_replacement"))
    assert busy_functions(host.answer().profile) == {"hot"}


def test_a_binary_that_only_the_target_may_read_resolves(host):
    program = host.install(actor(), f"private/{host.name}", 0o700, SERVICE)
    os.chown(program.parent, SERVICE, SERVICE)
    program.parent.chmod(0o700)
    host.start(program, "ready", "spin")
    assert busy_functions(host.answer().profile) == {"hot"}


def test_an_undumpable_process_of_the_callers_own_uid_resolves(host):
    host.start_service("hide", "ready", "spin", user=AGENT)
    assert busy_functions(host.answer().profile) == {"hot"}


def overwrite_section(program, name, patch):
    """`patch` takes the section's size and gives the bytes that go at its start."""
    row = re.search(rf"\] {name} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", program).stdout)
    with open(program, "r+b") as file:
        file.seek(int(row[1], 16))
        file.write(patch(int(row[2], 16)))


def test_corrupt_tables_cost_only_that_modules_names(host):
    program = host.install(actor())
    for section in (".symtab", ".debug_info", ".debug_abbrev"):
        overwrite_section(program, section, lambda size: b"\xff" * size)
    service = host.start(program, "ready", "spin")
    capture = host.capture("--workload", host.name)
    assert capture.share("__libc_start_main") > 0.9 and capture.total("hot") == 0
    assert [note for note in capture.meta["notes"] if host.name in note and "damaged" in note]
    assert service.poll() is None


def test_a_compressed_section_over_the_limit_costs_only_its_lines(host):
    program = host.install(actor("hot", "-gz"))
    overwrite_section(program, ".debug_info", lambda _: struct.pack("<IIQ", 1, 0, 1 << 40))
    host.start(program, "ready", "spin")
    answer = host.answer()
    assert busy_functions(answer.profile) == {"hot"}
    assert [note for note in answer.notes if host.name in note and "its DWARF unpacks to over" in note]
