"""Slow, oversize and malformed clients."""
import contextlib
import itertools
import json
import socket

import pytest

from hub import CAPTURES, Hub, until
from hub_support import Tenant, hub_fixture, tenant_fixture  # noqa: F401
from simulated_agent import REQUESTS

BODY = json.dumps({"workload": "shop", "version": "v1"}).encode()
DROPPED = "witness_hub_dropped_clients_total"
TOO_LARGE = (413, "the body is over this route's limit of 16384 bytes")


def dial(hub):
    connection = hub.connect()
    connection.connect()
    return connection.sock


def head(path, token, *lines):
    return "\r\n".join([f"POST {path} HTTP/1.1", "Host: hub", f"Authorization: Bearer {token}", *lines,
                        "", ""]).encode()


def status_line(hub, sent):
    with dial(hub) as connection:
        connection.sendall(sent)
        return connection.recv(12).decode()


def test_a_body_over_the_limit_is_413_however_it_is_sent(tenant):
    fitting = BODY.ljust(16384)
    for body in (fitting, iter([fitting])):
        assert tenant.call("POST", CAPTURES, body).status == 202
    for body in (fitting + b" ", iter([fitting, b" "]), bytes(8 << 20), iter([bytes(1 << 20)] * 8)):
        assert tenant.call("POST", CAPTURES, body).refusal == TOO_LARGE


def test_a_refusal_comes_before_the_body_is_sent(hub, tenant):
    assert status_line(hub, head(CAPTURES, tenant.admin, f"Content-Length: {1 << 40}")) == "HTTP/1.1 413"
    assert status_line(hub, head(CAPTURES, "wrong", "Content-Length: 9", "Expect: 100-continue")) == (
        "HTTP/1.1 401")


def test_an_endless_body_is_cut_off(tenant):
    with pytest.raises(OSError):
        tenant.call("POST", CAPTURES, itertools.repeat(bytes(1 << 20)))


def test_a_malformed_request_is_refused(hub, tenant):
    for sent, status in [
        (head(CAPTURES, tenant.admin, "Content-Length: many"), 400),
        (head(CAPTURES, tenant.admin, "Transfer-Encoding: gzip"), 400),
        (head(CAPTURES, tenant.admin, "Transfer-Encoding: chunked") + b"zz\r\n", 400),
        (head(CAPTURES, tenant.admin, "no colon"), 400),
        (head(CAPTURES, tenant.admin, "Padding: " + "x" * (8 << 20)), 431),
        (head("/" + "x" * 30000, tenant.admin), 414),
        (head("/healthz", ""), 405),
        (head("/api/profiling", ""), 404),
    ]:
        assert status_line(hub, sent) == f"HTTP/1.1 {status}", sent[:200]
    assert hub.call("GET", "/api/agents/tunnel").refusal == (
        400, "this route takes a WebSocket; a proxy must pass the Upgrade header on")
    with socket.create_connection(("127.0.0.1", hub.port), timeout=30) as plain:
        plain.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        assert b"HTTP" not in plain.recv(100)
    assert hub.call("GET", "/healthz").status == 200


def test_a_connection_serves_one_call_after_another(hub, tenant):
    with contextlib.closing(hub.connect()) as connection:
        ports = set()
        for token, status in [(tenant.admin, 200), ("wrong", 401)] * 2:
            connection.request("GET", CAPTURES, headers={"Authorization": f"Bearer {token}"})
            reply = connection.getresponse()
            assert reply.status == status and json.loads(reply.read())
            ports.add(connection.sock.getsockname())
    assert len(ports) == 1


def has_been_read(connection):
    """Whether nothing waits in the kernel's queues at either end."""
    ends = {f"0100007F:{port:04X}" for _, port in (connection.getsockname(), connection.getpeername())}
    with open("/proc/net/tcp") as table:
        return all(row[4] == "00000000:00000000" for row in map(str.split, table) if set(row[1:3]) == ends)


def test_large_bodies_that_stall_take_a_bounded_share_and_leave_room_for_small_ones(tmp_path):
    with Hub(tmp_path) as hub, contextlib.ExitStack() as stack:
        tenant = stack.enter_context(contextlib.closing(Tenant(hub)))
        path, session = f"{REQUESTS}/none/result", tenant.connected().session
        stalled = [stack.enter_context(dial(hub)) for _ in range(4)]
        for connection in stalled:
            connection.sendall(head(path, session, f"Content-Length: {32 << 20}") + bytes((32 << 20) - 1))
        # Asking sooner could take the room that the last of them needs.
        until(lambda: all(map(has_been_read, stalled)))
        assert hub.call("POST", path, session, b"x" * 65537).refusal == (
            503, "too many large bodies are arriving at once; try again")
        tenant.ask()
        stalled[0].close()
        until(lambda: hub.call("POST", path, session, bytes(1 << 20)).status == 400)


def test_clients_that_drip_are_dropped_while_others_are_served(hub, tenant):
    def drip():
        for connection in list(dripping):
            try:
                connection.sendall(b" ")
            except OSError:
                dripping.remove(connection)
                connection.close()
        assert tenant.call("GET", CAPTURES).status == 200
        return not dripping

    earlier, dripping = hub.metrics()[DROPPED], [dial(hub), dial(hub)]
    dripping[0].sendall(b"GET /healthz HTTP/1.1\r\nPadding: x")
    dripping[1].sendall(head(CAPTURES, tenant.admin, "Content-Length: 16000"))
    with socket.create_connection(("127.0.0.1", hub.port), timeout=30) as mute:
        until(drip, pause=0.2)
        assert mute.recv(1) == b""
    assert hub.metrics()[DROPPED] == earlier + 3
