"""`witness run` starts only when it can work, says why not, and obeys its service manager."""
import os
import re
import signal
import socket
from pathlib import Path

import pytest

from agent import Agent, use_stand_in
from control_plane import TOKEN, ControlPlane, plane_fixture  # noqa: F401
from privilege import AGENT, CAPABILITIES, LIST, host_fixture, status_of  # noqa: F401

AMBIENT = [f"--{kind}-caps=" + ",".join(f"+{name}" for name in CAPABILITIES) for kind in ("inh", "ambient")]
SELF_CHECK = ("refusing to start: ptop failed its self-check, so every capture would fail; "
              "mend what is marked FAILED")


def test_boot_logs_the_role_the_probes_and_the_targets_and_keeps_no_privilege(host):
    host.allow({}, {"workload": "pricing"})
    plane = ControlPlane(host)
    agent = plane.agent().start(*AMBIENT)
    plane.connect()
    assert agent.expect("role: ").endswith(f"role: profiler, uid {AGENT} with no capabilities")
    assert agent.expect("targets: ") == f"targets: 2, from {LIST}"
    attached, requested, names = re.fullmatch(r"probes: (\d+) of (\d+) attach: (.*)",
                                              agent.expect("probes: ")).groups()
    assert int(attached) == int(requested) == len(names.split(", ")) > 1
    for task in Path(f"/proc/{agent.pid}/task").iterdir():
        assert {int(status_of(task.name)[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Amb")} == {0}
    # The kernel gives root the /proc files of a process that is not dumpable.
    assert Path(f"/proc/{agent.pid}/environ").stat().st_uid == 0
    assert TOKEN.encode() not in Path(f"/proc/{agent.pid}/environ").read_bytes()


def test_a_missing_probe_is_a_warning(plane):
    agent = plane.agent().start()
    assert agent.expect("warning: ") == "warning: heap: no uprobes"
    assert agent.expect("probes: ") == "probes: 1 of 2 attach: cpu-clock"


@pytest.mark.parametrize("privilege, cause", [
    *((f"--bounding-set=-{name}", f"CAP_{name.upper()} is missing, so ptop cannot ")
      for name in CAPABILITIES),
    ("--no-new-privs", "no_new_privs is set, so file capabilities are ignored")])
def test_a_withheld_capability_stops_the_boot_before_anything_is_sent(host, privilege, cause):
    plane = ControlPlane(host)
    agent = plane.agent().start(privilege)
    assert agent.last_words() == SELF_CHECK and cause in agent.expect("FAILED: ")
    assert plane.calls == [] and not agent.folder.exists()


def test_root_is_refused(plane):
    assert plane.agent().start(user=0).last_words().startswith(
        "refusing to start: the agent will not run as root: ptop holds root to no target list")


def test_a_bad_list_stops_the_boot(host, plane):
    path = host.root / LIST[1:]
    agent = plane.agent()
    host.allow({"workload": "*"})
    assert agent.start().last_words().startswith(f"refusing to start: {LIST}")
    host.allow({})
    os.chown(path, AGENT, AGENT)
    assert "the allowlist is not trusted, because the calling user owns" in agent.start().last_words()
    path.unlink()
    assert "does not exist, so no running process may be captured" in agent.start().last_words()


@pytest.mark.parametrize("settings, message", [
    ({"RUNNER_ENROLL_URL": None, "RUNNER_TUNNEL_URL": None}, "there is nothing to do: set RUNNER_ENROLL_URL"),
    ({"RUNNER_TENANT": " "}, "RUNNER_TENANT is not set"),
    ({"RUNNER_INSTANCE_ID": "a\x1bb"}, "RUNNER_INSTANCE_ID must be at most 255 bytes of printable text"),
    ({"RUNNER_TUNNEL_URL": "ws://hub.test"}, "RUNNER_TUNNEL_URL: plain http:// and ws:// are only for"),
    ({"RUNNER_ENROLL_URL": "http://hub.test"}, "RUNNER_ENROLL_URL: plain http:// and ws:// are only for"),
    ({"RUNNER_ENROLL_URL": "hub.test"}, "RUNNER_ENROLL_URL: the URL must start with https:// or http://"),
    ({"RUNNER_CAPTURES_PER_HOUR": "0"}, "RUNNER_CAPTURES_PER_HOUR must be a whole number from 1 to 720"),
])
def test_a_bad_setting_is_named(plane, settings, message):
    # With no token there is never a call, so even a broken guard would send nothing.
    agent = plane.agent(RUNNER_BOOTSTRAP_TOKEN=None, **settings).start()
    assert agent.last_words().startswith(f"refusing to start: {message}")


def test_settings_may_keep_their_line_endings_and_one_url_is_enough(host, plane):
    Agent(host, token=TOKEN, tenant="acme\r", RUNNER_ENROLL_URL=f" {plane.url}/base/\r").start()
    assert plane.connect().hello["tenant"] == "acme"
    assert [path for _, path, _, _ in plane.calls] == ["/base/api/agents/enroll", "/base/api/agents/tunnel"]


def test_the_service_manager_hears_ready_only_once_requests_can_arrive(host, plane):
    manager = host.cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(f"\0{host.name}")
    manager.settimeout(60)
    heard = iter(lambda: manager.recv(4096).decode(), None)
    replies = [(200, b"{}"), (403, "not\nREADY=1")]
    plane.replies["enroll"] = replies.pop
    agent = plane.agent(NOTIFY_SOCKET=f"@{host.name}").start()

    assert next(heard).startswith(f"STATUS=no request can arrive: cannot enroll: {plane.url} answered "
                                  "HTTP 403: not\\x0aREADY=1")
    plane.connect()
    assert [next(heard), next(heard)] == [f"STATUS=connected to 127.0.0.1:{plane.server_port}", "READY=1"]
    agent.stop()
    assert next(heard) == "STOPPING=1"


def test_sighup_takes_a_good_list_and_keeps_the_old_one_over_a_bad_one(host, plane):
    agent = plane.agent().start()
    tunnel = plane.connect()
    host.allow({}, {"workload": "pricing"})
    assert tunnel.ask(workload="pricing") == ("absent", "")
    agent.signal(signal.SIGHUP)
    agent.expect("targets: 2")
    assert tunnel.ask(workload="pricing") == "accept"

    (host.root / LIST[1:]).write_text('{"targets": [{"canary-key": 1}]}')
    agent.signal(signal.SIGHUP)
    assert "canary-key" in agent.expect("keeping the old target list: ")
    assert tunnel.ask(workload="pricing") == (
        "refused", "the target list on the agent's host does not allow it now; the agent's log says why")
    assert tunnel.ask(workload="other") == ("absent", "")
    host.allow({}, {"workload": "pricing"})
    assert tunnel.ask(workload="pricing") == "accept"


def test_sigterm_fails_the_running_capture_at_the_hub(host, plane):
    use_stand_in(host, capture="start(); receive()")
    agent = plane.agent().start()
    tunnel = plane.connect()
    tunnel.start()
    agent.expect("capturing")
    agent.stop()
    result = plane.result()
    assert (result["status"], result["reason"]) == ("failed", "the agent was stopped during the capture")
    assert tunnel.receive() is None and agent.spooled() == {}
