"""The token is used once, and the key stays."""
import json
import os
import shutil

import pytest

from control_plane import TOKEN, is_signed, plane_fixture  # noqa: F401
from privilege import AGENT, host_fixture  # noqa: F401


def enrolled(plane, **settings):
    agent = plane.agent(**settings).start()
    plane.connect()
    agent.expect("connected to")
    return agent


def key_in_use(plane):
    """Of all the keys that were ever sent, the one that signs the next tunnel."""
    tunnel = plane.connect()
    hello = tunnel.hello
    [key] = {body["public_key"] for _, body in plane.enrollments() if body["instance"] == hello["instance"]}
    assert is_signed(hello["signature"], key, "witness tunnel 1", "acme", hello["instance"], hello["host"],
                     tunnel.nonce)
    return key


def test_an_agent_enrolls_once_and_keeps_a_private_key(plane):
    agent = enrolled(plane)
    [(token, body)] = plane.enrollments()
    assert token == f"Bearer {TOKEN}"
    assert is_signed(body["signature"], body["public_key"], "witness enroll 1", "acme", agent.name,
                     bytes.fromhex(body["public_key"]))
    stored = agent.folder / "identity.json"
    assert [path.stat().st_mode & 0o777 for path in (agent.folder, stored)] == [0o700, 0o600]
    assert TOKEN not in stored.read_text() + agent.log
    agent.stop()

    agent.env.update(RUNNER_INSTANCE_ID=None, RUNNER_BOOTSTRAP_TOKEN_FILE="/gone")
    agent.start()
    assert key_in_use(plane) == body["public_key"] and len(plane.enrollments()) == 1


@pytest.mark.parametrize("call, nth", [("/^renameat", 1), *(("fsync", nth) for nth in (1, 2, 3, 5))])
def test_a_kill_while_the_key_is_stored_leaves_one_identity(plane, call, nth):
    agent = plane.agent()
    agent.start(wrapper=["strace", "-o/dev/null", f"-einject={call}:signal=KILL:when={nth}"])
    assert agent.process.wait(60) == -9 and plane.calls == []
    agent.start()
    key_in_use(plane)


@pytest.mark.parametrize("token", [TOKEN, None])
def test_a_kill_once_the_hub_has_the_key_leaves_one_identity(plane, token):
    agent = plane.agent()
    plane.replies["enroll"] = lambda: (agent.kill(), (200, b"{}"))[1]
    agent.start().process.wait(60)
    plane.replies["enroll"] = (200, b"{}")
    agent.env["RUNNER_BOOTSTRAP_TOKEN"] = token
    agent.start()
    key_in_use(plane)
    agent.expect("enrolled as")
    assert json.loads((agent.folder / "identity.json").read_text())["enrolled"]


def test_a_second_instance_loose_modes_other_names_and_a_newer_format_are_refused(plane):
    agent = enrolled(plane)
    stored = agent.folder / "identity.json"
    before = stored.read_text()

    def refusal(**settings):
        twin = plane.agent(RUNNER_IDENTITY_DIR=agent.folder, RUNNER_INSTANCE_ID=agent.name, **settings)
        return twin.start().last_words().removeprefix("refusing to start: ")

    assert refusal() == f"{agent.folder} is in use by another witness; each needs a folder of its own"
    agent.stop()
    assert refusal(tenant="other").startswith(f"RUNNER_TENANT is 'other', but the key in {agent.folder} is "
                                              "enrolled as 'acme'")
    agent.folder.chmod(0o750)
    assert refusal() == f"{agent.folder} has mode 0750, which lets other users in; run 'chmod 700' on it"
    agent.folder.chmod(0o700)
    stored.chmod(0o640)
    assert refusal().startswith(f"{stored} has mode 0640 and owner {AGENT}, so other users could read")
    stored.chmod(0o600)
    assert stored.read_text() == before
    stored.write_text(json.dumps({"format": 2}))
    assert refusal() == f"{stored} has format 2, and this witness reads up to format 1; use a newer witness"
    stored.write_text(before[:-30])
    assert refusal().startswith(f"{stored} is damaged") and stored.read_text() == before[:-30]
    assert len(plane.enrollments()) == 1


def test_an_empty_volume_is_made_private_unless_it_is_another_users(plane):
    agent = plane.agent()
    agent.folder.mkdir(0o755)
    assert agent.start().last_words().endswith(f"belongs to another user; give it to uid {AGENT} with chown")
    os.chown(agent.folder, AGENT, AGENT)
    agent.start().expect("enrolled as")
    assert agent.folder.stat().st_mode & 0o777 == 0o700


def test_a_token_file_is_read_as_users_save_it(host, plane):
    path = host.root / "token"
    agent = plane.agent(RUNNER_BOOTSTRAP_TOKEN="loses-to-the-file", RUNNER_BOOTSTRAP_TOKEN_FILE=path)

    def start_with(content):
        path.write_bytes(content)
        path.chmod(0o644)
        return agent.start()

    assert agent.start().last_words().endswith(f"{path}: No such file or directory")
    assert start_with(b"\r\n").last_words().endswith(f"{path}, is empty")
    assert start_with(TOKEN.encode("utf-16")).last_words().endswith("save it as UTF-8, not UTF-16")
    assert start_with(f"{TOKEN}\nmore\n".encode()).last_words().endswith("one word of printable ASCII")
    start_with(f"\ufeff\r\n {TOKEN} \r\n\r\n".encode()).expect("enrolled as")
    assert [token for token, _ in plane.enrollments()] == [f"Bearer {TOKEN}"] and TOKEN not in agent.log


def test_a_new_agent_needs_a_token(plane):
    assert "this agent is not enrolled" in plane.agent(RUNNER_BOOTSTRAP_TOKEN=None).start().last_words()


@pytest.mark.parametrize("status, mend", [(401, "neither spent nor expired"), (409, "RUNNER_INSTANCE_ID")])
def test_a_refused_token_or_name_ends_the_agent(plane, status, mend):
    plane.replies["enroll"] = (status, "no")
    words = plane.agent().start().last_words()
    assert words.startswith(f"cannot enroll: {plane.url} answered HTTP {status}: no; ")
    assert words.endswith(mend)


def test_a_tenant_that_is_not_enabled_and_a_hub_that_is_down_are_tried_again(plane):
    replies = [(200, b"{}"), (503, b""), (403, "the profiler is not enabled")]
    plane.replies["enroll"] = replies.pop
    agent = plane.agent().start()
    assert "an admin enables the profiler with 'witness hub tenant enable'; no request can arrive" in (
        agent.expect("HTTP 403: the profiler is not enabled"))
    agent.expect("HTTP 503")
    key_in_use(plane)


def test_a_revoked_agent_stops_and_never_enrolls_again_by_itself(plane):
    agent = enrolled(plane)
    agent.stop()
    agent.start()
    plane.tunnel().challenge().send("refused", reason="busy", final=False)
    agent.expect("the hub refused the tunnel: busy")
    plane.tunnel().challenge().send("refused", reason="revoked", final=True)
    assert agent.last_words().startswith("the hub refuses this agent: revoked; to enroll anew, remove ")
    assert len(plane.enrollments()) == 1

    shutil.rmtree(agent.folder)
    agent.start().expect("enrolled as")
    assert len({body["public_key"] for _, body in plane.enrollments()}) == 2
