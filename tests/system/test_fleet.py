"""Real agents and the real hub, over TLS on loopback."""
import os
import shutil
import signal

import pytest

import rig
from agent import Agent, Node
from chaos import VICTIMS, Chaos, Fleet
from hub import Hub
from privilege import host_fixture  # noqa: F401


@pytest.fixture(name="hub")
def hub_fixture(tmp_path):
    with Hub(tmp_path, tls=True) as hub:
        yield hub


def release(host, number):
    program = rig.build(f"checkout{number}", "gcc", "-O2", "-g", f"-DRELEASE={number}", "-o", "{out}",
                        "../../demo/checkout.c")
    return host.install(program, f"apps/v{number}/{host.name}")


def test_the_verdict_names_the_culprit_across_nodes(hub, host):
    hub.tenant("acme", enabled=False)
    bootstrap = hub.token("acme", "bootstrap", None, "--uses", 3)
    token = hub.token("acme", "member", "pipeline")
    host.allow({}, {"workload": "sleeper"})
    nodes = [Node(host) for _ in range(3)]
    agents = [Agent(host, hub.url, bootstrap, hub.ca_file, node=node).start() for node in nodes]
    agents[0].expect("HTTP 403")
    hub.admin("tenant", "enable", "acme")
    for agent in agents:
        agent.expect("connected to")

    def ask(version, workload=host.name, **fields):
        return hub.ask(token, workload, version, duration_sec=5, warmup_sec=0, **fields)

    def capture(version, **fields):
        return hub.outcome(token, ask(version, **fields), 120)

    assert capture("v0")["reason"].endswith("(3 agents asked)")
    old = nodes[0].start(release(host, 1))
    nodes[1].start(host.install(shutil.which("sleep"), "apps/sleeper"), 600)
    first, idle = capture("v1"), ask("v1", "sleeper")
    replicate = capture("v1", kind="replicate")
    os.kill(old, signal.SIGKILL)
    nodes[2].start(release(host, 2))
    second = capture("v2")

    assert [(outcome["status"], outcome["instance"], outcome["requested_by"])
            for outcome in (first, replicate, second)] == [
        ("pushed", agents[number].name, "pipeline") for number in (0, 0, 2)]
    assert first["diff"] is replicate["diff"] is None
    assert second["diff"]["verdict"] == "regressed"
    assert second["diff"]["findings"][0]["function"] == "validate_coupon"
    assert f"capturing '{host.name}'" not in agents[1].log
    idle = hub.outcome(token, idle)
    assert (idle["status"], idle["reason"]) == ("nothing_to_push", "'sleeper' did nothing measurable in 5 s")

    hub.admin("agent", "revoke", "--tenant", "acme", agents[1].name)
    assert agents[1].last_words().startswith("the hub refuses this agent: ")


def test_every_request_ends_once_and_nothing_stored_is_lost_whoever_is_killed(hub, host):
    chaos = Chaos(Fleet(host, hub, 3), seed=1)
    chaos.play(VICTIMS * 2, longest_pause=0.5)
    assert {status for status, _ in chaos.settle()} <= {"pushed", "failed"}
