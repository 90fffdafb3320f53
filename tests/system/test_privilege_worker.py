"""The worker holds nothing worth taking, the monitor nothing for long, and a dead worker is a result."""
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import rig
import wire
from privilege import (AGENT, ENVIRONMENT, LIST, actor, as_user, bpf_objects_of, collector_of, descriptors_of,
                       eventually, has_ended, status_of, wait_for_window, wait_until_unloaded)
from privilege import host_fixture  # noqa: F401
from support import ROOT, run

DAC_READ_SEARCH, SYS_PTRACE, SYS_ADMIN, PERFMON, BPF = (1 << bit for bit in (2, 19, 21, 38, 39))
THE_FIVE = DAC_READ_SEARCH | SYS_PTRACE | SYS_ADMIN | PERFMON | BPF


def capabilities(pid):
    return [int(status_of(pid)[f"Cap{kind}"], 16) for kind in ("Prm", "Eff", "Inh", "Amb")]


@pytest.mark.parametrize("user", [AGENT, 0])
def test_mid_capture_the_monitor_only_permits_five_capabilities_and_the_worker_has_none(host, user):
    host.start_service("ready", "idle")
    conversation = host.open_window(user=user)
    worker = status_of(conversation.worker_pid)
    assert capabilities(conversation.process.pid) == [THE_FIVE, 0, 0, 0]
    assert capabilities(conversation.worker_pid) == [0, 0, 0, 0]
    assert (worker["Seccomp"], worker["NoNewPrivs"]) == ("2", "1")


@pytest.mark.parametrize("kind", ["command", "pid"])
def test_for_the_callers_own_process_the_monitor_cannot_read_past_permissions(host, kind):
    own = host.start_service("ready", "idle", user=AGENT)
    monitor = host.open_window(kind=kind, pid=own.pid).process.pid
    assert capabilities(monitor)[0] == THE_FIVE & ~DAC_READ_SEARCH


@pytest.mark.parametrize("own", [False, True])
def test_with_every_axis_on_each_thread_of_the_monitor_is_as_bound_as_the_first(host, own):
    service = host.start_service("ready", "idle", **({"user": AGENT} if own else {}))
    conversation = host.open_window(kind="pid", pid=service.pid, axes=wire.ALL_AXES)
    threads = os.listdir(f"/proc/{conversation.process.pid}/task")
    at_rest = [THE_FIVE & ~DAC_READ_SEARCH if own else THE_FIVE, 0, 0, 0]
    assert len(threads) > 1
    # A thread raises capabilities for the moment in which it attaches a probe.
    for thread in threads:
        eventually(lambda: capabilities(thread) == at_rest)
    assert capabilities(conversation.worker_pid) == [0, 0, 0, 0]


def test_the_worker_holds_only_the_ring_its_sockets_and_read_only_binaries(host):
    host.start_service("ready", "idle")
    worker = host.open_window().worker_pid
    program = str(host.root / "apps" / host.name)
    eventually(lambda: program in descriptors_of(worker).values())
    held = {fd: link for fd, link in descriptors_of(worker).items() if fd > 2}
    assert sorted(link.split(":[")[0] for link in held.values() if not link.startswith("/")) == [
        "anon_inode", "anon_inode:bpf-map", "socket", "socket"]
    for fd in (fd for fd, link in held.items() if link.startswith("/")):
        assert Path(f"/proc/{worker}/fd/{fd}").read_bytes().startswith(b"\x7fELF")
        assert not os.lstat(f"/proc/{worker}/fd/{fd}").st_mode & 0o200
    [(_, ring)] = bpf_objects_of(worker)
    assert " ringbuf " in run("bpftool", "map", "show", "id", ring, env=ENVIRONMENT).stdout
    assert Path(f"/proc/{worker}/maps").read_text().count("bpf-map") == 2


def test_the_caller_cannot_read_the_memory_of_either_process(host):
    host.start_service("ready", "idle")
    conversation = host.open_window()
    for pid in (conversation.process.pid, conversation.worker_pid):
        assert "Permission denied" in run(*as_user(AGENT), "cat", f"/proc/{pid}/mem", status=1).stderr


def test_a_worker_that_is_taken_over_cannot_open_connect_exec_or_signal(host):
    stub = host.install(rig.build("stub_worker", "gcc", "-D_GNU_SOURCE", f"-I{ROOT}", "-o", "{out}",
                                  "privilege/stub_worker.c", "privilege/../../../ptop/worker/sandbox.c",
                                  "-lseccomp"))
    key = host.install(host.root / LIST[1:], "home/key", 0o600, AGENT)

    def outcomes(*mode):
        return dict(line.split() for line in run(*as_user(AGENT), stub, key, *mode).stderr.splitlines())

    free = outcomes()
    assert "EACCES" not in free.values() and {free[name] for name in ("open", "socket", "heap")} == {"done"}
    assert outcomes("confined") == {**dict.fromkeys(free, "EACCES"), "pread": "done", "heap": "ENOMEM"}


def test_ptop_creates_no_file_pins_nothing_and_opens_no_connection(host):
    host.start_service()
    log = host.root / "trace"
    tracer = ["strace", "-D", "-f", "-e", "trace=%file,%network,bpf", "-o", log]
    with wire.Conversation(*host.enter(wrapper=tracer), host.ptop, env=ENVIRONMENT) as conversation:
        assert conversation.ask(kind="workload", workload=host.name, allowlist=LIST).finish() == 0
        eventually(lambda: re.search(rf"^{conversation.process.pid} +\+\+\+ exited", log.read_text(), re.M))
    trace = log.read_text().split(f'execve("{host.ptop}"')[1]
    assert "BPF_PROG_LOAD" in trace and "map_files" in trace
    assert not re.findall(r"O_CREAT|O_TMPFILE|O_WRONLY|BPF_OBJ_PIN|"
                          r" (?:creat|mkdir|mknod|link|symlink|rename|socket|connect)(?:at2?)?\(", trace)


def test_ptop_is_the_first_to_go_when_memory_runs_out(host):
    host.start_service("ready", "idle")
    agent = host.start_witness("--workload", host.name, "--duration", 60)
    wait_for_window(agent)
    scores = [Path(f"/proc/{pid}/oom_score_adj").read_text() for pid in (agent.pid, *collector_of(agent.pid))]
    assert scores == [Path("/proc/self/oom_score_adj").read_text(), "1000\n", "1000\n"]


def test_a_killed_worker_gives_one_message_and_leaves_nothing(host):
    service = host.start_service()
    agent = host.start_witness("--workload", host.name, "--duration", 60)
    wait_for_window(agent)
    monitor, worker = collector_of(agent.pid)
    objects = bpf_objects_of(monitor)
    os.kill(worker, signal.SIGKILL)
    assert (agent.stderr.read(), agent.wait()) == ("witness: ptop's worker was killed by SIGKILL\n", 1)
    assert has_ended(monitor) and not host.out.exists() and service.poll() is None
    wait_until_unloaded(objects)


def test_a_stuck_worker_is_killed_and_reported(host):
    service = host.start_service("ready", "idle", "churn")
    conversation = host.open_window()
    worker = conversation.worker_pid
    os.kill(worker, signal.SIGSTOP)
    service.send_signal(signal.SIGUSR1)
    assert (conversation.finish(), conversation.failure) == (1, "ptop's worker stopped answering")
    assert has_ended(worker) and service.poll() is None


def test_a_debug_file_cut_short_while_it_is_parsed_fails_the_capture_with_the_reason(host):
    program = host.install(actor())
    debug = program.with_suffix(".debug")
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    service = host.start(program, "ready", "idle", "burst")
    conversation = host.open_window()
    worker = conversation.worker_pid
    # The worker is stopped just as it has mapped the file.
    tracer = host.start("strace", "-p", worker, "-P", debug, "-e", "trace=mmap",
                        "-e", "inject=mmap:signal=STOP", user=0, ready=False, stderr=subprocess.PIPE)
    assert "attached" in tracer.stderr.readline()
    service.send_signal(signal.SIGUSR1)
    assert any("stopped by SIGSTOP" in line for line in tracer.stderr)
    os.truncate(debug, 0)
    os.kill(worker, signal.SIGCONT)
    assert conversation.finish() == 128 + signal.SIGBUS
    assert conversation.failure == ("ptop's worker was killed by SIGBUS: a binary or debug file was cut "
                                    "short while it was being read")
    assert wire.END not in conversation.types
