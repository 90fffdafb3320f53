"""Webhooks, sent to a server that the tests run on loopback."""
import base64
import contextlib
import hashlib
import hmac
import http.server
import json
import queue
import socket
import threading
import time

import pytest

from hub import until
from hub_support import alone_fixture, hub_fixture, tenant_fixture  # noqa: F401

WEBHOOK = "/api/settings/webhook"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        self.server.posts.put((self.path, self.headers, body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(name="receiver")
def receiver_fixture():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.posts = 200, queue.Queue()
        server.origin = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def state(tenant):
    return tenant.call("GET", WEBHOOK).json


def test_an_outcome_is_posted_and_signed(tenant, receiver):
    secret = tenant.command("webhook", "set", f"{receiver.origin}/private-path").stdout.strip()
    request_id, _ = tenant.capture(tenant.connected(), "v1", env="prod", diff={"headline": "No change."})
    path, headers, body = receiver.posts.get(timeout=30)
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    mac = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, hashlib.sha256)
    assert (path, headers["webhook-signature"]) == ("/private-path", "v1," + base64.b64encode(mac).decode())
    assert abs(int(headers["webhook-timestamp"]) - time.time()) < 60
    assert json.loads(body) == {"type": "capture.finished", "tenant": tenant.name,
                                "summary": "shop v1 in prod: pushed: No change.",
                                "data": tenant.request(request_id)}
    until(lambda: not state(tenant)["waiting"])
    assert state(tenant) == {"origin": receiver.origin, "by_operator": True, "waiting": 0, "last_error": None}
    assert "private-path" not in tenant.hub.log + tenant.command("audit").stdout


def test_an_event_is_sent_again_under_its_id_even_after_a_crash(alone, receiver):
    receiver.status = 307
    alone.command("webhook", "set", receiver.origin + "/hook")
    alone.capture(alone.connected(), "v1", status="failed", reason="ptop was killed")
    first = receiver.posts.get(timeout=30)
    assert until(lambda: state(alone)["last_error"]) == (
        f"{receiver.origin} answered HTTP 307; redirects are not followed, so give the final URL")
    alone.hub.kill()
    receiver.status = 204
    alone.hub.start()
    path, headers, body = receiver.posts.get(timeout=30)
    assert (path, headers["webhook-id"], body) == ("/hook", first[1]["webhook-id"], first[2])
    until(lambda: not state(alone)["waiting"])


def test_an_event_is_given_up_after_a_day_and_that_is_recorded(tenant, receiver):
    receiver.status = 500
    tenant.command("webhook", "set", receiver.origin)
    tenant.capture(tenant.connected(), "v1")
    tenant.hub.edit("UPDATE deliveries SET created_at = created_at - 86401 WHERE tenant = ?", tenant.name)
    until(lambda: not state(tenant)["waiting"])
    assert tenant.listed("audit")[0]["action"] == "webhook.give_up"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_an_admins_webhook_never_connects_to_a_private_address(tenant, host):
    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as listener:
        place = f"{host}:{listener.getsockname()[1]}"
        assert tenant.call("PUT", WEBHOOK, {"url": f"http://{place}"}).refusal == (
            400, "the URL must start with https://")
        assert tenant.call("PUT", WEBHOOK, {"url": f"https://{place}"}).json["secret"].startswith("whsec_")
        tenant.capture(tenant.connected(), "v1")
        assert until(lambda: state(tenant)["last_error"]) == f"https://{place} is not at a public address"
        assert tenant.call("DELETE", WEBHOOK).status == 200
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert tenant.call("GET", WEBHOOK).refusal == (404, f"the tenant {tenant.name} has no webhook")
