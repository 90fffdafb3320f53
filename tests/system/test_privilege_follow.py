"""Processes are counted for as long as they are the target, and no longer."""
import os
import signal

import pytest

import rig
import wire
from privilege import (ENVIRONMENT, SERVICE, actor, as_user, busy_functions, captured_functions, children_of,
                       collector_of, wait_for_window)
from privilege import host_fixture  # noqa: F401
from support import run

NOT_FOLLOWED = ("part of the command gained privileges or ran a program that the caller cannot read, "
                "and was not followed")


def private_pids(host):
    """Returns the words that run a command in a new PID namespace, which ends with the test."""
    holder = host.start("unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c",
                        "echo ready; read line", user=0)
    return ["nsenter", "--pid", "--mount", "--target", children_of(holder.pid)[0]]


def test_a_command_is_followed_across_fork_and_exec(host):
    capture = host.capture("--", host.install(actor(), "apps/first"), "burst", "fork", "exec",
                           host.install(actor("hot_second"), "apps/second"), "burst")
    assert capture.share("main", "hot") > 0.3 and capture.share("main", "hot_second") > 0.3
    assert NOT_FOLLOWED not in capture.meta["notes"]


@pytest.mark.parametrize("mode", [0o4755, 0o2755, 0o711], ids=["setuid", "setgid", "unreadable"])
def test_a_command_is_not_followed_into_a_privileged_or_unreadable_program(host, mode):
    first = host.install(actor(), "apps/first")
    guarded = host.install(actor("hot_guarded"), "bin/guarded", mode, SERVICE, SERVICE)
    beyond = host.install(actor("hot_beyond"), "apps/beyond")
    capture = host.capture("--", first, "burst", "fork", "exec", guarded, "burst", "exec", beyond, "burst")
    assert captured_functions(capture) == {"hot"}
    assert capture.total() < 1.5 * capture.total("hot")
    assert NOT_FOLLOWED in capture.meta["notes"]


def test_roots_command_is_followed_into_a_setuid_program(host):
    guarded = host.install(actor("hot_guarded"), "bin/guarded", 0o4755, SERVICE)
    assert captured_functions(host.capture("--", guarded, "burst", user=0)) == {"hot_guarded"}


def test_a_command_that_makes_itself_undumpable_is_still_named(host):
    assert host.capture("--", host.install(actor()), "hide", "burst").share("_start", "main", "hot") > 0.8


def test_an_exit_ends_the_window_and_keeps_what_was_measured(host):
    service = host.start_service("ready", "idle", "burst")
    conversation = host.open_window()
    service.send_signal(signal.SIGUSR1)
    assert (conversation.finish(), conversation.ending) == (0, "exited")
    assert busy_functions(conversation.profile) == {"hot"}


def test_an_exec_ends_the_window_with_no_sample_of_the_new_program(host):
    other = host.install(actor("hot_other"), "apps/other")
    service = host.start_service("ready", "idle", "burst", "exec", other, "burst", "ready", "spin")
    conversation = host.open_window()
    # A stopped monitor cannot close the window, so only the probes keep the new program out.
    conversation.process.send_signal(signal.SIGSTOP)
    service.send_signal(signal.SIGUSR1)
    service.stdout.readline()
    conversation.process.send_signal(signal.SIGCONT)
    assert (conversation.finish(), conversation.ending) == (0, "exec")
    assert busy_functions(conversation.profile) == {"hot"}
    assert conversation.samples < 150


def test_a_listed_processs_child_is_dropped_when_it_runs_another_program(host):
    other = host.install(actor("hot_other"), "apps/other")
    service = host.start_service("ready", "idle", "fork", "burst", "exec", other, "burst")
    conversation = host.open_window()
    service.send_signal(signal.SIGUSR1)
    assert (conversation.finish(), conversation.ending) == (0, "exited")
    assert busy_functions(conversation.profile) == {"hot"}
    assert conversation.samples < 150


@pytest.mark.parametrize("steps, what", [([], "exited"),
                                         (["exec", "/bin/sleep", "60"], "ran another program (exec)")])
def test_a_target_that_leaves_during_the_warmup_is_a_failure(host, steps, what):
    service = host.start_service("ready", "idle", *steps)
    conversation = host.ask(warmup_ms=60000).read_until(wire.TARGET)
    service.send_signal(signal.SIGUSR1)
    assert conversation.finish() == 1
    assert conversation.failure == f"the target {what} during the warmup, so nothing was measured"


def test_witness_and_ptop_work_in_a_private_pid_namespace(host):
    inside = private_pids(host)
    program = host.install(actor())
    service = host.start(*inside, *as_user(SERVICE), program, "ready", "spin", user=0)
    host.start(host.install(actor("hot_outside"), f"apps/outside/{host.name}"), "ready", "spin")
    run(*inside, *host.enter(), host.witness, *host.capture_arguments("--workload", host.name),
        env=ENVIRONMENT)
    capture = rig.Capture(host.out)
    assert capture.meta["target"]["pid"] == int(service.greeting) < 10
    assert captured_functions(capture) == {"hot"} and capture.share("_start", "main", "hot") > 0.9


def test_a_reused_pid_yields_no_foreign_sample(host):
    inside = private_pids(host)
    service = host.start(*inside, *as_user(SERVICE), host.install(actor()), "ready", "idle", "burst", user=0)
    pid = int(service.greeting)
    agent = host.start_witness("--pid", pid, "--duration", 60, inside=inside)
    wait_for_window(agent)
    monitor, _ = collector_of(children_of(agent.pid)[0])
    os.kill(monitor, signal.SIGSTOP)
    os.kill(children_of(service.pid)[0], signal.SIGUSR1)
    service.wait()
    program = host.install(actor("hot_stranger"), "apps/stranger")
    script = f"echo {pid - 1} >/proc/sys/kernel/ns_last_pid; {program} burst ready spin & wait"
    stranger = host.start(*inside, "sh", "-c", script, user=0)
    assert int(stranger.greeting) == pid
    os.kill(monitor, signal.SIGCONT)
    assert f"(pid {pid}) exited" in agent.stderr.read()
    capture = rig.Capture(host.out)
    assert (capture.meta["ended"], captured_functions(capture)) == ("exited", {"hot"})
    assert capture.total() < 1.5 * capture.total("hot")


def test_a_child_that_was_forked_by_another_program_is_not_part_of_the_target(host):
    other = host.install(actor("hot_other"), "apps/other")
    host.start(other, "helper", "exec", host.install(actor()), "helper", "ready", "idle")
    assert captured_functions(host.capture("--workload", host.name)) == {"hot"}
