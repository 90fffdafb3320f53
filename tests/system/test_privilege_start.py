"""Who may start ptop, what it says when its capabilities are withheld, and what it refuses to inherit."""
import os
import re
import select
import signal
import socket

import pytest

import wire
from privilege import (AGENT, CAPABILITIES, ENVIRONMENT, LIST, SERVICE, STRANGER, actor, busy_functions,
                       descriptors_of, status_of)
from privilege import host_fixture  # noqa: F401
from support import run

NO_CAPABILITIES = "0" * 16
AMBIENT = [f"--{kind}-caps=" + ",".join(f"+{name}" for name in CAPABILITIES) for kind in ("inh", "ambient")]


def failed_checks(host, **options):
    lines = host.run("doctor", status=1, **options).stdout.splitlines()
    return [line.split(None, 1)[1] for line in lines if line.startswith("FAILED")]


def capture_error(host, **options):
    return host.run(*host.capture_arguments("--workload", host.name), status=1, **options).stderr


def test_an_ordinary_user_captures_a_third_users_process(host):
    service = host.start_service()
    capture = host.capture("--workload", host.name)
    assert status_of(service.pid)["Uid"].split() == [str(SERVICE)] * 4
    assert (host.out / "capture.json").stat().st_uid == AGENT
    assert capture.meta["target"]["pid"] == service.pid
    assert capture.share("_start", "main", "spin", "hot") > 0.9


def test_a_user_outside_the_group_may_not_run_ptop(host):
    assert host.run("doctor").stdout.endswith("Ready to capture.\n")
    [problem] = failed_checks(host, user=STRANGER)
    assert problem.startswith(f"ptop: cannot run {host.ptop}: Permission denied; only root and the group")


@pytest.mark.parametrize("missing", CAPABILITIES)
def test_a_capability_outside_the_bounding_set_is_named(host, missing):
    privileges = [f"--bounding-set=-{missing}"]
    [problem] = failed_checks(host, privileges=privileges)
    assert f"CAP_{missing.upper()} is missing, so ptop cannot " in problem
    assert "it is not in the bounding set" in problem
    assert problem.split(": ", 1)[1] in capture_error(host, privileges=privileges)


@pytest.mark.parametrize("missing", CAPABILITIES)
def test_a_capability_that_the_file_lacks_is_named(host, missing):
    host.grant(name for name in CAPABILITIES if name != missing)
    [problem] = failed_checks(host)
    assert f"CAP_{missing.upper()} is missing" in problem and "ptop's file does not carry it" in problem


def test_no_new_privs_is_named(host):
    cause = "no_new_privs is set, so file capabilities are ignored"
    assert [cause in problem for problem in failed_checks(host, privileges=["--no-new-privs"])] == [True] * 5
    assert cause in capture_error(host, privileges=["--no-new-privs"])


def test_a_nosuid_mount_is_named(host):
    cause = "ptop is on a nosuid mount, so file capabilities are ignored"
    host.mounts.append(f"mount -o remount,bind,nosuid {host.ptop.parent}")
    assert [cause in problem for problem in failed_checks(host)] == [True] * 5
    assert cause in capture_error(host)


def test_a_tracer_is_named(host):
    traced = run(*host.enter(), "strace", "-f", "-e", "trace=none", "-o", "/dev/null", host.witness, "doctor",
                 status=1, env=ENVIRONMENT)
    assert traced.stdout.count("as it does under a debugger or strace") == 5


def test_inherited_capabilities_do_not_hide_a_ptop_without_its_own(host):
    run("setcap", "-r", host.ptop, env=ENVIRONMENT)
    assert len(failed_checks(host, privileges=AMBIENT)) == 5


def test_witness_and_its_command_keep_no_inherited_capability(host):
    script = "grep -hE '^Cap(Inh|Prm|Eff|Amb)' /proc/$PPID/status /proc/$$/status >&2"
    inherited = run(*host.enter(AGENT, *AMBIENT), "sh", "-c", script).stderr.split()[1::2]
    assert NO_CAPABILITIES not in inherited[4:]
    done = host.run(*host.capture_arguments("--", "/bin/sh", "-c", script), privileges=AMBIENT)
    assert re.findall(r"Cap\w+:\s+(\w+)", done.stderr) == [NO_CAPABILITIES] * 8


def test_ptop_run_by_hand_points_to_witness(host):
    assert run(*host.enter(), host.ptop, status=2).stderr == (
        "ptop is the collector that witness starts. Try 'witness capture --help'.\n")


def test_debuginfod_is_never_asked(host):
    program = host.install(actor())
    run("strip", program)
    host.start(program, "ready", "spin")
    with socket.create_server(("127.0.0.1", 0)) as server:
        conversation = host.connect(env={"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}"})
        assert conversation.ask(kind="workload", workload=host.name, allowlist=LIST).finish() == 0
        assert conversation.profile and not select.select([server], [], [], 0)[0]


@pytest.mark.parametrize("user", [AGENT, 0])
def test_closed_stdio_does_not_corrupt_the_stream(host, user):
    service = host.start_service()
    conversation = host.connect(user, prepare=lambda: os.closerange(0, 3))
    conversation.ask(pid=service.pid, allowlist=LIST).read_until(wire.STARTED)
    for pid in (conversation.process.pid, conversation.worker_pid):
        assert {descriptors_of(pid)[fd] for fd in range(3)} <= {"/dev/null", "/dev/full"}
    assert conversation.finish() == 0
    assert busy_functions(conversation.profile) == {"hot"}


def test_stray_descriptors_signal_settings_and_the_umask_are_not_inherited(host):
    service = host.start_service("ready", "idle")

    def litter():
        os.dup2(os.open(host.root / "stray", os.O_CREAT), 77)
        os.umask(0)
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])

    conversation = host.connect(prepare=litter)
    conversation.ask(pid=service.pid, allowlist=LIST, duration_ms=60000).read_until(wire.STARTED)
    for pid in (conversation.process.pid, conversation.worker_pid):
        status = status_of(pid)
        assert str(host.root / "stray") not in descriptors_of(pid).values()
        assert (status["Umask"], int(status["SigBlk"], 16)) == ("0077", 0)
        assert not int(status["SigIgn"], 16) & 1 << signal.SIGALRM - 1
