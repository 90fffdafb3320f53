"""What a control plane can and cannot make an agent do, and how the agent reaches it."""
import contextlib
import gzip
import json
import os
import re
import select
import socket
import socketserver
import threading
from pathlib import Path

import pytest

from agent import Agent, start_sleeper, use_stand_in
from control_plane import (BINARY, CLOSE, PING, PONG, TEXT, TOKEN, ControlPlane, certify,  # noqa: F401
                           is_signed, plane_fixture)
from privilege import actor, eventually, host_fixture, pprof_rows, status_of  # noqa: F401
from protobuf_reader import fields

ABSENT = ("absent", "")


def test_a_signature_holds_for_one_nonce_and_one_host(plane):
    plane.agent().start()
    first = plane.connect()
    first.close()
    second = plane.connect()
    [(_, enrollment)] = plane.enrollments()

    def holds(host, nonce):
        return is_signed(first.hello["signature"], enrollment["public_key"], "witness tunnel 1", "acme",
                         enrollment["instance"], host, nonce)

    assert first.hello["host"] == first.headers["Host"] == f"127.0.0.1:{plane.server_port}"
    assert holds(first.hello["host"], first.nonce) and first.headers["Authorization"] is None
    assert not holds(first.hello["host"], second.nonce) and not holds("other.test:443", first.nonce)


def test_nothing_is_taken_or_signed_out_of_turn(plane):
    agent = plane.agent().start()
    early = plane.tunnel().challenge()
    early.order("start")
    assert early.receive() is None
    agent.expect("the hub broke the protocol: a message of type 'start' is out of place")
    chosen = plane.tunnel()
    chosen.send("challenge", nonce="ab" * 64)
    assert chosen.receive() is None
    late = plane.connect()
    late.send("challenge", nonce="ab" * 32)
    assert late.receive() is None and "capturing" not in agent.log


@pytest.mark.parametrize("message", ["offer", "start"])
def test_a_request_is_checked_strictly(plane, message):
    agent = plane.agent().start()
    tunnel = plane.connect()
    for changes, reason in [
        ({"pid": 1}, '"pid" is not a key that it may have'),
        ({"allowlist": "/tmp/x"}, '"allowlist" is not a key that it may have'),
        ({"duration_sec": 301}, '"duration_sec" must be a whole number from 5 to 300'),
        ({"duration_sec": 4}, '"duration_sec" must be a whole number from 5 to 300'),
        ({"duration_sec": 2**32 + 5}, '"duration_sec" must be a whole number from 5 to 300'),
        ({"warmup_sec": 61}, '"warmup_sec" must be a whole number from 0 to 60'),
        ({"warmup_sec": "0"}, '"warmup_sec" must be a whole number from 0 to 60'),
        ({"kind": "all"}, '"kind" is not valid'),
        ({"env": None}, '"env" is missing'),
        ({"version": "v\nwitness: forged"}, '"version" must be 1 to 255 bytes of printable text'),
        ({"workload": "w" * 256}, '"workload" must be 1 to 255 bytes of printable text'),
    ]:
        assert tunnel.ask(message, **changes) == ("refused", f"bad {message}: {reason}")
    assert tunnel.ask(duration_sec=300, warmup_sec=60, version="v" * 255) == "accept"
    assert agent.log.count("declined") == 11 and "capturing" not in agent.log and "forged" not in agent.log


def test_an_unlisted_name_gets_the_answer_of_one_that_is_not_running_and_twins_are_refused(host):
    plane = ControlPlane(host)
    host.start(host.install(actor(), "apps/unlisted-service"), "ready", "idle")
    plane.agent().start()
    tunnel = plane.connect()
    for message in ("offer", "start"):
        for name in (host.name, "unlisted-service", "*"):
            assert tunnel.ask(message, workload=name) == ABSENT
    first = start_sleeper(host)
    before = status_of(first.pid)["voluntary_ctxt_switches"]
    assert tunnel.ask() == "accept" and status_of(first.pid)["voluntary_ctxt_switches"] == before
    start_sleeper(host, "elsewhere")
    why, reason = tunnel.ask()
    assert why == "refused" and reason.startswith(f"unrelated processes match workload '{host.name}'")


def test_one_capture_runs_at_a_time_and_an_id_runs_once(host, plane):
    gate = host.root / "gate"
    os.mkfifo(gate)
    gate.chmod(0o644)
    use_stand_in(host, capture=f"start(); open('{gate}').read(); finish_all()")
    agent = plane.agent().start()
    tunnel = plane.connect()
    first = tunnel.start()
    tunnel.order("start", id=first)
    assert tunnel.ask() == tunnel.ask("start") == ("busy", "another capture is running")
    tunnel.close()
    tunnel = plane.connect()
    assert tunnel.hello["holding"] == [first]
    gate.write_text("")
    assert plane.result()["id"] == first
    eventually(lambda: tunnel.ask(id=first) != "accept")
    assert tunnel.ask("start", id=first) == (
        "refused", "this agent has already carried out a request with that id")
    assert agent.log.count("capturing") == 1


def test_the_hourly_budget_is_the_agents_own(plane):
    plane.agent(RUNNER_CAPTURES_PER_HOUR=2).start()
    tunnel = plane.connect()
    assert [tunnel.start() == plane.result()["id"] for _ in range(2)] == [True, True]
    assert tunnel.ask() == tunnel.ask("start") == (
        "refused", "this agent has spent its budget of 2 an hour "
        "(RUNNER_CAPTURES_PER_HOUR); the next capture is due in 60 min")


def test_a_flood_is_put_off_without_filling_the_log(plane):
    agent = plane.agent().start()
    tunnel = plane.connect()
    answers = [tunnel.ask("start", workload="unlisted") for _ in range(1000)]
    assert answers[:40] == [ABSENT] * 40
    assert set(answers) == {ABSENT, ("busy", "requests are coming too fast")}
    assert agent.log.count("declined") == answers.count(ABSENT) < 500
    assert agent.log.count("over ten requests a second") == 1
    eventually(lambda: tunnel.ask() == "accept")


def endless_fragments(tunnel):
    tunnel.send_frame(TEXT, b"{", last=False)
    for _ in range(100):
        tunnel.send_frame(0, b" " * 1000, last=False)


@pytest.mark.parametrize("misdeed, complaint", [
    (lambda tunnel: tunnel.send_frame(TEXT, b" " * 16385), "a bad frame, or a message of over 16 KiB"),
    (endless_fragments, "a bad frame, or a message of over 16 KiB"),
    (lambda tunnel: tunnel.send_frame(BINARY, b"{}"), "the peer sent a binary message"),
    (lambda tunnel: tunnel.send_frame(TEXT, b'{"type": "offer"'), "is not a JSON object"),
    (lambda tunnel: tunnel.send("update", url="x"), "a message of type 'update' is out of place"),
    (lambda tunnel: tunnel.order("start", id="../x"), 'bad start: "id" is not valid'),
])
def test_a_broken_message_costs_only_the_connection(plane, misdeed, complaint):
    agent = plane.agent().start()
    tunnel = plane.connect()
    tunnel.send_frame(PING, b"there?")
    assert tunnel.receive_frame() == (PONG, b"there?")
    with contextlib.suppress(ConnectionError):
        misdeed(tunnel)
    assert tunnel.receive_frame()[0] == CLOSE and complaint in agent.expect("the tunnel closed: ")
    assert plane.connect().ask() == "accept"


def test_waits_between_tries_grow_and_differ_between_agents(plane):
    plane.replies["tunnel"] = (502, b"")
    waits = []
    for agent in [plane.agent().start() for _ in range(6)]:
        lines = [agent.expect("answered HTTP 502 in place of a WebSocket") for _ in range(4)]
        waits.append([float(re.search(r"in ([\d.]+) s$", line)[1]) for line in lines])
    assert all(wait[0] <= 0.3 and 1 <= wait[3] <= 2 for wait in waits) and len(set(map(tuple, waits))) > 1


def test_a_wrong_authority_a_wrong_name_and_a_redirect_get_no_token(host):
    use_stand_in(host)
    right, misnamed = host.root / "right.pem", host.root / "misnamed.pem"
    impostor = ControlPlane(host, certify(misnamed, "DNS:other.test"))
    plane = ControlPlane(host, certify(right, "IP:127.0.0.1"))
    for server, complaint in ((impostor, "subject name"), (plane, "certificate")):
        agent = server.agent(ca_file=misnamed).start()
        assert complaint in agent.expect("cannot enroll: ") and server.calls == []
        agent.stop()

    replies = [(200, b"{}"), (307, b"")]
    plane.replies.update(enroll=replies.pop, tunnel=(302, b""))
    agent = plane.agent(ca_file=right).start()
    agent.expect("HTTP 307; redirects are not followed")
    agent.expect("HTTP 302 in place of a WebSocket; redirects are not followed")
    assert {route for route, _, _, _ in plane.calls} == {"enroll", "tunnel"}


class Proxy(socketserver.StreamRequestHandler):
    """Whatever it is asked for, it connects to the test's own control plane."""

    rbufsize = 0

    def handle(self):
        self.server.heads.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
        with socket.create_connection(self.server.target) as far, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            ends = {far: self.connection, self.connection: far}
            while chunk := (source := select.select(list(ends), [], [])[0][0]).recv(65536):
                ends[source].sendall(chunk)


def test_the_usual_proxy_variables_carry_every_call(host):
    use_stand_in(host)
    (host.root / "etc/hosts").write_text("127.0.0.1 hub.test\n")
    (host.root / "etc/nsswitch.conf").write_text("hosts: files\n")
    plane = ControlPlane(host, certify(host.root / "hub.pem", "DNS:hub.test"))
    proxy = host.cleanup.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy))
    proxy.heads, proxy.target, proxy.daemon_threads = [], plane.server_address, True
    threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
    host.cleanup.callback(proxy.shutdown)
    hub = f"hub.test:{plane.server_port}"
    agent = Agent(host, f"https://{hub}", TOKEN, host.root / "hub.pem",
                  HTTPS_PROXY=f"http://user:canary@127.0.0.1:{proxy.server_address[1]}")

    agent.start()
    tunnel = plane.connect()
    assert tunnel.start() == plane.result()["id"] and tunnel.hello["host"] == hub
    assert [head.split()[:2] for head in proxy.heads] == [["CONNECT", hub]] * 3
    assert all("Proxy-Authorization: Basic" in head and TOKEN not in head for head in proxy.heads)
    assert b"Proxy-Authorization" not in b"".join(plane.traffic) and "canary" not in agent.log
    agent.stop()

    agent.env["NO_PROXY"] = "hub.test"
    agent.start()
    assert plane.connect().ask() == "accept" and len(proxy.heads) == 3


def test_a_real_capture_carries_no_secret_and_no_address(host):
    host.allow({}, {"workload": "canary-listed"})
    program = host.install(actor(), f"apps/canary-folder/{host.name}")
    service = host.start(program, "ready", "spin", "canary-argument", env={"KEY": "canary-environment"})
    host.start(host.install(actor(), "apps/canary-neighbour"), "ready", "idle")
    plane = ControlPlane(host)
    agent = plane.agent(OTHER="canary-own-environment").start()
    plane.connect().start()
    [monitor] = eventually(lambda: "capturing" in agent.log and agent.children())
    eventually(lambda: Path(f"/proc/{monitor}/oom_score_adj").read_text() == "1000\n")
    [(meta, axes)] = plane.result()["captures"]

    assert (meta["instance"], meta["target"]["pid"]) == (agent.name, service.pid)
    assert b"hot" in pprof_rows(axes["cpu"], 6)
    sent = b"".join(plane.traffic + [gzip.decompress(pprof) for pprof in axes.values()])
    key = json.loads((agent.folder / "identity.json").read_text())["key"]
    assert sent.count(b"canary") == sent.count(TOKEN.encode()) == 1 and "canary" not in agent.log
    assert key.encode() not in sent and bytes.fromhex(key) not in sent and key not in agent.log
    addresses = [fields(location).get(3, [0])[0]
                 for pprof in axes.values() for location in pprof_rows(pprof, 4)]
    assert 0 < max(addresses) < 2**32
