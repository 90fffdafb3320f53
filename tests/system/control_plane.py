"""A hub that does whatever a test tells it to, on loopback. It is written from docs/tunnel.md alone."""
import base64
import contextlib
import ctypes
import hashlib
import http.server
import json
import queue
import secrets
import socket
import ssl
import struct
import threading

import pytest

from agent import Agent, use_stand_in
from support import run

TOKEN = "canary-bootstrap-token"
TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
PATIENCE = 60


def part(content):
    content = content.encode() if isinstance(content, str) else content
    return struct.pack("<I", len(content)) + content


def is_signed(signature, public_key, *fields):
    statement = b"".join(map(part, fields))
    verify = ctypes.CDLL("libsodium.so.23").crypto_sign_verify_detached
    return verify(bytes.fromhex(signature), statement, ctypes.c_ulonglong(len(statement)),
                  bytes.fromhex(public_key)) == 0


def bundle(head, captures=()):
    """Each capture is (meta, {axis: pprof})."""
    body = b"WtnB" + struct.pack("<I", 1) + part(json.dumps(head)) + struct.pack("<I", len(captures))
    for meta, axes in captures:
        body += part(json.dumps(meta)) + struct.pack("<I", len(axes))
        body += b"".join(part(name) + part(pprof) for name, pprof in axes.items())
    return body


def unbundle(body):
    """The head, with the captures under "captures"."""
    assert body[:8] == b"WtnB\1\0\0\0"
    rest = memoryview(body)[8:]

    def take(size):
        nonlocal rest
        taken, rest = bytes(rest[:size]), rest[size:]
        return taken

    def number():
        return int.from_bytes(take(4), "little")

    head = json.loads(take(number()))
    head["captures"] = [(json.loads(take(number())),
                         {take(number()).decode(): take(number()) for _ in range(number())})
                        for _ in range(number())]
    assert not rest
    return head


def certify(path, subject):
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-days", 1, "-subj", f"/CN={path.name}",
        "-addext", f"subjectAltName={subject}", "-keyout", path.with_suffix(".key"), "-out", path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, path.with_suffix(".key"))
    return context


class Tunnel:
    def __init__(self, handler):
        self.plane, self.socket, self.reader = handler.server, handler.connection, handler.rfile
        self.headers, self.done = handler.headers, threading.Event()
        self.socket.settimeout(PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send_frame(self, opcode, payload, last=True):
        size = bytes([len(payload)]) if len(payload) < 126 else struct.pack(">BH", 126, len(payload))
        self.socket.sendall(bytes([last << 7 | opcode]) + size + payload)

    def send(self, kind, /, **fields):
        self.send_frame(TEXT, json.dumps({"type": kind, **fields}).encode())

    def receive_frame(self):
        """A hang-up reads as CLOSE."""
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            if head := self.reader.read(2):
                size = head[1] - 128 if head[1] < 254 else int.from_bytes(self.reader.read(2), "big")
                mask = self.reader.read(4)
                return head[0] & 15, bytes(b ^ mask[i % 4] for i, b in enumerate(self.reader.read(size)))
        return CLOSE, b""

    def receive(self):
        """None once the agent has hung up."""
        while (frame := self.receive_frame())[0] == PING:
            self.send_frame(PONG, frame[1])
        self.plane.traffic.append(frame[1])
        return json.loads(frame[1]) if frame[0] == TEXT else None

    def challenge(self):
        self.nonce = secrets.token_bytes(32)
        self.send("challenge", nonce=self.nonce.hex())
        self.hello = self.receive()
        return self

    def welcome(self):
        self.plane.session = secrets.token_hex(16)
        self.send("welcome", session=self.plane.session)
        return self

    def order(self, message, **changes):
        """A change to None leaves that key out."""
        fields = {"id": secrets.token_hex(8), "workload": self.plane.workload, "version": "v1", "env": "",
                  "kind": "head", "duration_sec": 5, "warmup_sec": 0, **changes}
        self.send(message, **{key: value for key, value in fields.items() if value is not None})
        return fields["id"]

    def ask(self, message="offer", **changes):
        """Returns "accept", or (why, reason)."""
        request_id = self.order(message, **changes)
        answer = self.receive()
        assert answer["id"] == request_id
        return (answer["why"], answer["reason"]) if answer["type"] == "decline" else answer["type"]

    def start(self, **changes):
        """As a hub does it: an offer until the agent is free, then a start."""
        changes.setdefault("id", secrets.token_hex(8))
        while (answer := self.ask(**changes)) != "accept":
            assert answer[0] == "busy", answer
        return self.order("start", **changes)

    def close(self):
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.done.set()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        plane, route = self.server, self.path.partition("?")[0].rpartition("/")[2]
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        plane.traffic += [self.requestline.encode(), bytes(self.headers), body]
        plane.calls.append((route, self.path, self.headers["Authorization"], body))
        reply = plane.replies[route]
        status, content = reply() if callable(reply) else reply
        if route in ("baseline", "result") and self.headers["Authorization"] != f"Bearer {plane.session}":
            status, content = 401, b""
        if status == 101:
            return self.upgrade()
        if isinstance(content, str):
            content = json.dumps({"code": "refused", "message": content}).encode()
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)
        if route == "result" and status == 200:
            plane.results.put({"id": self.path.split("/")[-2], **unbundle(body)})

    do_GET = do_POST = answer

    def upgrade(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.send_response(101)
        self.send_header("Sec-WebSocket-Accept", accept)
        self.end_headers()
        tunnel = Tunnel(self)
        self.server.every_tunnel.append(tunnel)
        self.server.tunnels.put(tunnel)
        tunnel.done.wait()
        self.close_connection = True

    def log_message(self, *_):
        pass


class ControlPlane(http.server.ThreadingHTTPServer):
    """`replies` has (status, bytes or a message), or a function that gives them, for each route."""

    def __init__(self, host, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host, self.workload, self.session = host, host.name, None
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.tunnels, self.results = queue.Queue(), queue.Queue()
        self.calls, self.traffic, self.every_tunnel = [], [], []
        self.replies = {"enroll": (200, b"{}"), "tunnel": (101, b""), "result": (200, b"{}"),
                        "requests": (200, b"{}"), "elsewhere": (404, b""),
                        "baseline": (200, bundle({"baseline": None, "mislabelled": False, "base_count": 0}))}
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        host.cleanup.callback(self.stop)

    def stop(self):
        self.shutdown()
        for tunnel in self.every_tunnel:
            tunnel.close()
        self.server_close()

    def handle_error(self, *_):
        """Agents are killed in mid-sentence."""

    def agent(self, **settings):
        return Agent(self.host, self.url, TOKEN, **settings)

    def tunnel(self):
        return self.tunnels.get(timeout=PATIENCE)

    def connect(self):
        return self.tunnel().challenge().welcome()

    def result(self):
        return self.results.get(timeout=PATIENCE)

    def enrollments(self):
        return [(token, json.loads(body)) for route, _, token, body in self.calls if route == "enroll"]


@pytest.fixture(name="plane")
def plane_fixture(host):
    """With a stand-in for ptop."""
    use_stand_in(host)
    return ControlPlane(host)
