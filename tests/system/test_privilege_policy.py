"""ptop itself decides what may be captured, whatever its caller asks for."""
import os
import sys

import pytest

import wire
from privilege import (AGENT, ENVIRONMENT, LIST, SERVICE, STRANGER, WITNESS_GROUP, actor, busy_functions,
                       collector_of, eventually)
from privilege import cgroup_fixture, host_fixture  # noqa: F401
from support import run

POD = "0f3c9a1e-5b7d-4c2a-9e64-1d8b7a6c5f40"


def absent(name):
    return f"no running process matches workload '{name}'"


def traced_refusal(host, **request):
    """Returns the message, and whether bpf() was called. strace -D keeps ptop our own child."""
    log = host.root / "trace"
    command = host.enter(wrapper=["strace", "-D", "-f", "-e", "trace=bpf", "-o", log])
    with wire.Conversation(*command, host.ptop, env=ENVIRONMENT) as conversation:
        conversation.ask(**{"allowlist": LIST, "duration_ms": 1, **request}).finish()
        eventually(lambda: f"{conversation.process.pid} +++ exited" in " ".join(log.read_text().split()))
        return conversation.failure, "bpf(" in log.read_text()


def test_what_is_not_listed_is_refused_before_any_bpf_is_loaded(host):
    listed = host.start_service("ready", "idle")
    unlisted = host.start(host.install(actor(), "apps/unlisted"), "ready", "idle")
    own_list = host.root / "home" / "targets.json"
    own_list.write_text('{"targets": [{"workload": "unlisted"}]}')

    assert traced_refusal(host, pid=listed.pid) == ("", True)
    message, loaded = traced_refusal(host, kind="workload", workload="unlisted")
    assert message.startswith(f"workload 'unlisted' is not listed in {LIST}") and not loaded
    assert traced_refusal(host, pid=unlisted.pid) == (
        f"process {unlisted.pid} matches no entry in the allowlist {LIST}", False)
    assert traced_refusal(host, pid=unlisted.pid, allowlist=str(own_list)) == (
        f"{own_list}: the allowlist must be a file under /etc, unless root runs the capture", False)


def test_root_needs_no_list_and_others_cannot_do_without(host):
    service = host.start_service("ready", "idle")
    assert host.answer(user=0, pid=service.pid, allowlist="").target["matched_by"] == "pid"
    assert host.refusal(pid=service.pid, allowlist="") == (
        ": cannot read the allowlist: No such file or directory")


@pytest.mark.parametrize("place", [LIST, "/etc/witness", "/etc"])
@pytest.mark.parametrize("owner, group, bits, how", [
    (AGENT, 0, 0, "owns"), (0, WITNESS_GROUP, 0o020, "can write to"), (0, 0, 0o002, "can write to")])
def test_a_list_that_the_caller_could_change_is_refused(host, place, owner, group, bits, how):
    path = host.root / place[1:]
    os.chown(path, owner, group)
    path.chmod(path.stat().st_mode | bits)
    assert host.refusal() == (f"{LIST}: the allowlist is not trusted, because the calling user {how} {place};"
                              " make it root's alone")


def test_a_link_counts_as_where_it_leads(host):
    (host.root / "etc" / "inside").symlink_to(LIST)
    (host.root / "etc" / "outside").symlink_to(host.install(host.root / LIST[1:], "apps/list"))
    assert host.refusal(allowlist="/etc/inside") == absent(host.name)
    assert "must be a file under /etc" in host.refusal(allowlist="/etc/outside")
    assert "must be a file under /etc" in host.refusal(allowlist=f"/etc/..{host.root}/apps/list")


def test_a_file_that_the_caller_cannot_read_is_not_quoted_as_a_list(host):
    (host.root / "etc" / "secret").write_text("canary")
    (host.root / "etc" / "secret").chmod(0o600)
    assert host.refusal(allowlist="/etc/secret") == (
        "/etc/secret: cannot read the allowlist: Permission denied")


@pytest.mark.parametrize("text, cause", [
    ('{"targets": []}', "empty"),
    ('{"targets": [{"workload": "*"}]}', "wildcard"),
    ('{"targets": [{"workload": "a", "user": 1}]}', "user"),
    ('{"targets": [{"workload": "a", "workload": "b"}]}', "duplicate")])
def test_a_bad_list_allows_nothing(host, text, cause):
    (host.root / LIST[1:]).write_text(text)
    message = host.refusal(workload="a")
    assert message.startswith(LIST) and cause in message


def test_twins_are_refused(host):
    program = host.install(actor())
    pids = sorted(host.start(program, "ready", "idle").pid for _ in range(2))
    assert host.refusal() == (
        f"unrelated processes match workload '{host.name}' (PIDs {pids[0]} and {pids[1]}):"
        " use --pid, or pin exe, uid, cgroup or cmdline in its allowlist entry")
    assert host.answer(pid=pids[1]).target["pid"] == pids[1]


@pytest.mark.parametrize("pin", ["exe", "uid", "cgroup", "cmdline"])
def test_a_pin_tells_twins_apart(host, cgroup, pin):
    (path, join), (_, join_neighbour) = cgroup("blue/task"), cgroup("blue-green")
    program = host.install(actor())
    twin = host.start(host.install(actor("hot_twin"), f"apps/twin/{host.name}"), "--color", "green", "ready",
                      "spin", user=STRANGER, preexec_fn=join_neighbour)
    wanted = host.start(program, "--color", "blue", "ready", "spin", preexec_fn=join)
    host.allow({pin: {"exe": str(program), "uid": SERVICE, "cgroup": os.path.dirname(path),
                      "cmdline": "--color blue"}[pin]})
    answer = host.answer()
    assert (answer.target["pid"], busy_functions(answer.profile)) == (wanted.pid, {"hot"})
    assert host.refusal(pid=twin.pid) == f"process {twin.pid} matches no entry in the allowlist {LIST}"


@pytest.mark.parametrize("path", [f"kubepods/pod{POD}/app",
                                  f"kubepods-burstable-pod{POD.replace('-', '_')}.slice/app.scope"])
def test_a_namespace_is_verified_against_the_kubelets_folders(host, cgroup, path):
    pod = host.start_service("ready", "idle", preexec_fn=cgroup(path)[1])
    host.start(host.root / "apps" / host.name, "ready", "idle")
    (host.root / "log" / "pods" / f"prod-eu_pricing-7d9_{POD}").mkdir(parents=True)
    (host.root / "log" / "pods").chmod(0o750)
    host.allow({"namespace": "prod"})
    assert host.refusal() == absent(host.name)
    host.allow({"namespace": "prod-eu"})
    assert host.answer().target["pid"] == pod.pid


def test_a_namespace_that_cannot_be_verified_is_refused(host, cgroup):
    host.start_service("ready", "idle", preexec_fn=cgroup(f"pod{POD}")[1])
    host.allow({"namespace": "prod"})
    message = ("a pod's namespace cannot be verified, because /var/log/pods is missing or is not root's"
               " alone: mount the node's folder there, read-only")
    assert host.refusal() == message
    (host.root / "log" / "pods" / f"prod_pricing_{POD}").mkdir(parents=True)
    os.chown(host.root / "log" / "pods", AGENT, AGENT)
    assert host.refusal() == message


def test_a_long_name_matches_whole_and_exactly(host):
    name = host.name.ljust(40, "x")
    near_misses = [name[:15], name[:39], name + "x"]
    service = host.start(host.install(actor(), f"apps/{name}"), "ready", "idle")
    host.allow(*({"workload": listed} for listed in [name, *near_misses]))
    assert host.answer(workload=name).target == {"pid": service.pid, "processes": 1, "workload": name,
                                                 "executable": name, "matched_by": "exe"}
    assert [host.refusal(workload=miss) for miss in near_misses] == [absent(miss) for miss in near_misses]


def test_a_link_to_a_program_is_matched_by_argv0(host):
    (host.root / "apps" / host.name).symlink_to(host.install(actor(), "apps/multicall"))
    host.start(host.root / "apps" / host.name, "ready", "idle")
    target = host.answer().target
    assert (target["matched_by"], target["executable"]) == ("argv0", "multicall")


@pytest.mark.parametrize("mode", [0o4755, 0o2755, 0o711, None],
                         ids=["setuid", "setgid", "unreadable", "setcap"])
def test_a_guarded_program_started_under_a_listed_name_needs_a_pin(host, mode):
    guarded = host.install(actor(), "bin/guarded", mode or 0o755, SERVICE, SERVICE)
    if not mode:
        run("setcap", "cap_net_bind_service=p", guarded, env=ENVIRONMENT)
    (host.root / "home" / host.name).symlink_to(guarded)
    process = host.start(host.root / "home" / host.name, "ready", "idle", user=AGENT)
    assert host.refusal() == absent(host.name)
    host.allow({"exe": str(guarded)})
    assert host.answer().target["pid"] == process.pid


@pytest.mark.parametrize("length", [10, 40])
def test_a_script_is_matched_by_comm(host, length):
    name = host.name.ljust(length, "x")
    script = host.root / "apps" / name
    script.write_text("#!/bin/sh -e\necho ready; read line\n")
    script.chmod(0o755)
    process = host.start(script)
    host.allow({"workload": name})
    target = host.answer(workload=name).target
    assert (target["pid"], target["matched_by"]) == (process.pid, "comm")


def test_a_parent_and_its_forks_are_one_match(host):
    parent = host.start_service("helper", "helper", "ready", "idle")
    answer = host.answer()
    assert (answer.target["pid"], answer.target["processes"]) == (parent.pid, 3)
    assert busy_functions(answer.profile) == {"hot"}


def test_only_root_may_capture_witness_or_ptop(host):
    host.allow({"workload": "witness"}, {"workload": "ptop"}, {"workload": "ptop-worker"})
    agent = host.start_witness("--", host.install(actor()), "ready", "idle")
    agent.stdout.readline()
    monitor, worker = collector_of(agent.pid)
    for pid in (agent.pid, monitor, worker):
        assert host.refusal(pid=pid) == f"process {pid} is part of Witness, which only root may capture"
    assert host.refusal(workload="ptop") == absent("ptop")
    assert host.answer(user=0, pid=monitor).target["executable"] == "ptop"


def test_a_thread_is_not_a_target(host):
    process = host.start(sys.executable, "-uc", "import threading; threading.Timer(99, id).start(); print()")
    [thread] = {int(tid) for tid in os.listdir(f"/proc/{process.pid}/task")} - {process.pid}
    assert host.refusal(pid=thread) == f"PID {thread} is a thread, not a process"


def test_only_the_callers_own_child_counts_as_a_command(host):
    program = host.install(actor(), "apps/unlisted")
    own = host.start(program, "ready", "idle", user=AGENT)
    others = [host.start(program, "ready", "idle", user=SERVICE),
              host.start(program, "fork", "ready", "idle", user=AGENT),
              host.start(program, "hide", "ready", "idle", user=AGENT),
              host.start(host.install(actor(), "bin/setuid", 0o4755, SERVICE), "ready", "idle", user=AGENT)]
    assert host.answer(kind="command", pid=own.pid).target["matched_by"] == "command"
    for pid in (int(process.greeting) for process in others):
        assert host.refusal(kind="command", pid=pid) == (
            f"process {pid} is not a command that the caller started with its own credentials")
