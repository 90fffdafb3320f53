"""--push, against servers that the tests run on loopback."""
import contextlib
import http.server
import json
import signal
import socket
import threading

import pytest

from capture_support import capture, capture_json, complaints, history, stand_in_fixture  # noqa: F401
from control_plane import certify
from standin import capturing

TOKEN = {"WITNESS_TOKEN": "canary-token"}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers, json.loads(body)))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(str(self.headers).encode())
            while self.server.endless:
                self.wfile.write(bytes(65536))

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(status=200, endless=False, tls=None):
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.endless, server.requests = status, endless, []
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_push_posts_what_json_prints_and_not_through_a_proxy(ptop):
    with serving() as server, serving() as proxy:
        result = capture_json(ptop, "--push", server.url + "/in?a=1",
                              env={"WITNESS_TOKEN": "canary-token\r\n", "http_proxy": proxy.url})
        capture(ptop, "--push", server.url, env={})
    (path, headers, body), (_, bare_headers, _) = server.requests
    assert (path, body, headers["Content-Type"]) == ("/in?a=1", result, "application/json")
    assert (headers["Authorization"], bare_headers["Authorization"]) == ("Bearer canary-token", None)
    assert proxy.requests == []


@pytest.mark.parametrize("reply, message", [
    ({"status": 500}, "answered HTTP 500"),
    ({"status": 401}, "answered HTTP 401; check WITNESS_TOKEN"),
    ({"status": 307}, "answered HTTP 307; redirects are not followed, so give the final URL"),
    ({"endless": True}, "sent a reply of over 256 KiB"),
])
def test_a_failed_push_loses_nothing_and_tells_no_secret(ptop, reply, message):
    with serving(**reply) as server:
        done = capture(ptop, "--push", server.url + "/canary", "--version", "v1", "--out", ptop.out,
                       env=TOKEN, status=1)
    assert complaints(done) == [f"the capture was not pushed: {server.url} {message}"]
    assert len(server.requests) == len(history(ptop)) == 1 and (ptop.out / "capture.json").exists()


def test_a_partial_profile_is_never_pushed(ptop):
    ptop.script("start(); close(); axis()")
    with serving() as server:
        capture(ptop, "--push", server.url, status=1)
    assert server.requests == []


def test_an_interrupt_ends_the_wait_for_a_silent_server(ptop):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        with capturing(ptop.command("--push", url, "--version", "v1")) as process, server.accept()[0]:
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 1
            assert process.stderr.read().endswith(f"interrupted while waiting for {url}\n")
    assert len(history(ptop)) == 1


def test_tls_needs_the_right_authority_and_the_right_name(ptop):
    right, misnamed = ptop.folder / "right.pem", ptop.folder / "misnamed.pem"

    with serving(tls=certify(misnamed, "DNS:other.invalid")) as impostor:
        done = capture(ptop, "--push", impostor.url, env={**TOKEN, "RUNNER_CA_FILE": str(misnamed)}, status=1)
        assert "subject name" in done.stderr and impostor.requests == []
    with serving(tls=certify(right, "IP:127.0.0.1")) as server:
        for env in (TOKEN, {**TOKEN, "RUNNER_CA_FILE": str(misnamed)}):
            assert "certificate" in capture(ptop, "--push", server.url, env=env, status=1).stderr
        assert server.requests == []
        capture(ptop, "--push", server.url, env={**TOKEN, "RUNNER_CA_FILE": str(right)})
        assert len(server.requests) == 1


@pytest.mark.parametrize("url, env, message", [
    ("file://{folder}/out", {}, "the URL must start with https:// or http://"),
    ("http://u:canary@{host}/", {}, "the URL may not hold a user or a password; use WITNESS_TOKEN"),
    ("http://{host}/", {"WITNESS_TOKEN": "canary\r\nX-Evil: 1"},
     "WITNESS_TOKEN must be one word of printable ASCII"),
    ("http://127.0.0.1.invalid/", TOKEN,
     "WITNESS_TOKEN is not sent in the clear to http://127.0.0.1.invalid:80; use https://"),
])
def test_an_unsafe_push_is_refused_before_capturing(ptop, url, env, message):
    # With no ptop there is never a result, so even a broken guard would send nothing.
    (ptop.folder / "ptop").unlink()
    with serving() as server:
        url = url.format(folder=ptop.folder, host=f"127.0.0.1:{server.server_port}")
        assert complaints(capture(ptop, "--push", url, env=env, status=2))[0] == f"--push: {message}"
