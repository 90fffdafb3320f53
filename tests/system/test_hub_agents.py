"""Enrollment and the tunnel's handshake, with simulated agents."""
import json

import pytest

from hub import Hub, until
from hub_support import Tenant, hub_fixture, tenant_fixture  # noqa: F401
from simulated_agent import BINARY, REQUESTS, Agent, frame

UNKNOWN_KEY = {"type": "refused", "reason": "this agent's key is unknown or revoked", "final": True}


def states(tenant):
    return [(agent["instance"], agent["state"]) for agent in tenant.listed("agent", "list")]


def test_enrollment_is_403_until_the_tenant_is_enabled_and_uses_nothing_up(hub):
    token = hub.token(hub.tenant("later", enabled=False), "bootstrap", "fleet", "--uses", 1)
    agent = Agent(hub, "later", "node")
    assert agent.enroll(token).refusal == (403, "the tenant later has not enabled the profiler")
    hub.admin("tenant", "enable", "later")
    assert agent.enroll(token).json == {"tenant": "later", "instance": "node"}


def test_a_fleet_shares_a_bootstrap_token_within_its_uses(hub, tenant):
    token = tenant.token("bootstrap", "fleet", "--uses", 2, "--expires", "1h")
    first, second, third = (Agent(hub, tenant.name, name) for name in "abc")
    assert [agent.enroll(token).status for agent in (first, first, second, second)] == [200] * 4
    assert third.enroll(token).refusal == (401, "the bootstrap token has no uses left")
    assert tenant.listed("token", "list")[-1].items() >= {"uses": 2, "max_uses": 2, "state": "spent"}.items()


def test_enrollment_needs_the_key_that_it_names(hub, tenant):
    body = Agent(hub, tenant.name, "node").enrollment()
    other = Agent(hub, tenant.name, "node").enrollment()
    assert hub.call("POST", "/api/agents/enroll", tenant.bootstrap,
                    body | {"public_key": other["public_key"]}).refusal == (
        400, '"signature" was not made with that key')
    assert hub.call("POST", "/api/agents/enroll", tenant.bootstrap, body).status == 200


def test_an_instance_gets_a_new_key_only_after_its_old_one_is_revoked(hub, tenant):
    old, new = tenant.enrolled("node"), Agent(hub, tenant.name, "node")
    assert new.enroll(tenant.bootstrap).refusal == (
        409, "node is enrolled with another key; revoke that agent, or choose another instance id")
    tenant.command("agent", "revoke", "node")
    assert old.enroll(tenant.bootstrap).refusal == (
        401, "this key of node was revoked; enroll with a new one")
    assert new.enroll(tenant.bootstrap).status == 200
    old.send(old.hello(old.dial()))
    assert old.receive() == UNKNOWN_KEY
    new.connect().close()


def test_revoking_closes_the_tunnel_and_fails_what_ran_there(tenant):
    agent = tenant.connected("node")
    request_id, order = tenant.ask(), agent.take()
    until(lambda: states(tenant) == [("node", "connected")])
    tenant.command("agent", "revoke", "node")
    assert agent.deliver(order).status == 401
    assert agent.receive() == {"type": "refused", "reason": "this agent was revoked", "final": True}
    agent.expect("closed")
    assert tenant.outcome(request_id)["reason"] == "the agent node was revoked"
    assert states(tenant) == [("node", "revoked")]


def test_a_recorded_hello_fails_on_another_connection(tenant):
    agent = tenant.enrolled()
    recorded = agent.hello(agent.dial())
    agent.send(recorded)
    agent.expect("welcome")
    agent.dial()
    agent.send(recorded)
    assert agent.receive() == UNKNOWN_KEY
    agent.expect("closed")


def test_a_hello_for_another_host_fails(hub, tenant):
    agent = tenant.enrolled()
    agent.send(agent.hello(agent.dial(), host="elsewhere:443"))
    assert agent.receive() == {"type": "refused", "final": False, "reason": (
        f"the hello is for elsewhere:443, but the Host header is {agent.host}; "
        "a hub behind a proxy needs --host-name")}
    agent.send(agent.hello(agent.dial(), host="elsewhere:443") | {"host": agent.host})
    assert agent.receive() == UNKNOWN_KEY


def test_a_hub_that_is_told_its_names_takes_no_other(tmp_path):
    with Hub(tmp_path, options=["--host-name", "hub.example"]) as hub:
        agent = Tenant(hub).enrolled()
        agent.send(agent.hello(agent.dial(host="hub.example.net:443"), host="hub.example.net:443"))
        assert agent.expect("refused")["reason"] == "this hub is not known as hub.example.net:443"
        agent.send(agent.hello(agent.dial(), host="HUB.example:443"))
        agent.expect("welcome")
    agent.expect("closed")
    agent.close()


def test_nothing_is_offered_or_taken_before_the_hello(tenant):
    agent, request_id = tenant.enrolled(), tenant.ask()
    agent.dial()
    agent.expect_nothing()
    agent.accept({"id": request_id})
    agent.expect("refused")
    assert tenant.request(request_id)["status"] == "queued"


def test_a_session_ends_with_its_tunnel_and_a_second_tunnel_ends_the_first(hub, tenant):
    def status_with(session):
        return hub.call("GET", f"{REQUESTS}/none/baseline", session).status

    agent, twin = tenant.connected("node"), Agent(hub, tenant.name, "node")
    twin.key = agent.key
    assert status_with(agent.session) == 404
    twin.connect()
    assert agent.expect("refused")["reason"] == "another tunnel was opened with the same key"
    assert (status_with(agent.session), status_with(twin.session)) == (401, 404)
    until(lambda: states(tenant) == [("node", "connected")])
    twin.close()
    until(lambda: states(tenant) == [("node", "away")])
    assert status_with(twin.session) == 401


@pytest.mark.parametrize("bytes_sent", [
    frame(b"{"), frame(b"{}", BINARY), frame(b" " * 20000), b"\x81\x02{}", b"\xff" * 64,
    frame(json.dumps({"type": "accept", "id": "a", "more": 1}).encode()),
], ids=["json", "binary", "oversize", "unmasked", "noise", "extra"])
def test_a_bad_frame_ends_that_tunnel_alone(tenant, bytes_sent):
    rude, polite = tenant.connected(), tenant.connected()
    rude.socket.sendall(bytes_sent)
    while (kind := rude.receive()["type"]) != "closed":
        assert kind == "refused"
    polite.expect_nothing()
