"""An agent that shares no code with Witness, does what a test tells it, and can break the rules."""
import base64
import gzip
import hashlib
import json
import os
import socket
import struct

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from profile_files import pprof

REQUESTS = "/api/agents/requests"
TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
ACCEPT_SUFFIX = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
PROFILE = gzip.compress(pprof({("main", "serve"): [7]}))


def part(value):
    value = json.dumps(value) if isinstance(value, dict) else value
    value = value.encode() if isinstance(value, str) else value
    return struct.pack("<I", len(value)) + value


def frame(payload, opcode=TEXT):
    """A mask of zeros is a mask."""
    size = len(payload)
    length = bytes([0x80 | size]) if size < 126 else struct.pack(">BH", 0x80 | 126, size)
    return bytes([0x80 | opcode]) + length + bytes(4) + payload


def result_bundle(order, status="pushed", reason="", process=None, profile=PROFILE, meta=None, **head):
    head = {"status": status, "reason": reason, "baseline": None, "mislabelled": False, "diff": None} | head
    meta = {key: order[key] for key in ("workload", "version", "env", "kind")} | {
        "format": 1, "request": order["id"], "target": {"identity": process or order["id"]},
        "axes": {"cpu": {"state": "complete"}}} | (meta or {})
    captures = [part(meta) + struct.pack("<I", 1) + part("cpu") + part(profile)] * (status == "pushed")
    return b"WtnB" + struct.pack("<I", 1) + part(head) + struct.pack("<I", len(captures)) + b"".join(captures)


def read_baseline(bundle):
    """Its head, with "base" and "earlier" as the ids of the requests that were pooled."""
    rest = memoryview(bundle)[8:]

    def take(size):
        nonlocal rest
        taken, rest = bytes(rest[:size]), rest[size:]
        return taken

    def number():
        return struct.unpack("<I", take(4))[0]

    head, ids = json.loads(take(number())), []
    for _ in range(number()):
        ids.append(json.loads(take(number()))["request"])
        axes = {take(number()): take(number()) for _ in range(number())}
        assert gzip.decompress(axes[b"cpu"])
    count = head.pop("base_count")
    return head | {"base": ids[:count], "earlier": ids[count:]}


class Agent:
    def __init__(self, hub, tenant, instance):
        self.hub, self.tenant, self.instance = hub, tenant, instance
        self.key = Ed25519PrivateKey.generate()
        self.socket, self.session, self.pending = None, None, b""

    def sign(self, purpose, *fields):
        return self.key.sign(b"".join(map(part, (purpose, self.tenant, self.instance, *fields)))).hex()

    def enrollment(self):
        public = self.key.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
        return {"type": "enroll", "tenant": self.tenant, "instance": self.instance,
                "public_key": public.hex(), "signature": self.sign("witness enroll 1", public)}

    def enroll(self, token):
        return self.hub.call("POST", "/api/agents/enroll", token, self.enrollment())

    def dial(self, host=None):
        """Opens a tunnel, and returns the hub's nonce."""
        self.close()
        self.socket = socket.create_connection(("127.0.0.1", self.hub.port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.hub.tls:
            self.socket = self.hub.tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        key = base64.b64encode(os.urandom(16))
        self.socket.sendall(b"GET /api/agents/tunnel HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\n"
                            b"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
                            b"Sec-WebSocket-Key: %s\r\n\r\n" % ((host or self.host).encode(), key))
        while b"\r\n\r\n" not in self.pending:
            assert self.read_more()
        head, _, self.pending = self.pending.partition(b"\r\n\r\n")
        assert base64.b64encode(hashlib.sha1(key + ACCEPT_SUFFIX).digest()) in head, head
        return bytes.fromhex(self.expect("challenge")["nonce"])

    @property
    def host(self):
        return f"127.0.0.1:{self.hub.port}"

    def hello(self, nonce, host=None, holding=()):
        host = host or self.host
        return {"type": "hello", "protocol": 1, "tenant": self.tenant, "instance": self.instance,
                "host": host, "version": "simulated", "holding": list(holding),
                "signature": self.sign("witness tunnel 1", host, nonce)}

    def connect(self, holding=()):
        self.send(self.hello(self.dial(), holding=holding))
        self.session = self.expect("welcome")["session"]
        return self

    def close(self):
        if self.socket:
            self.socket.close()
        self.socket, self.pending = None, b""

    def send(self, message):
        self.socket.sendall(frame(json.dumps(message).encode()))

    def read_more(self):
        try:
            more = self.socket.recv(65536)
        except ConnectionResetError:
            more = b""
        self.pending += more
        return bool(more)

    def take_frame(self):
        """(opcode, payload), or None until a whole frame has come."""
        if len(self.pending) < 2:
            return None
        start = 4 if self.pending[1] == 126 else 2
        end = start + int.from_bytes(self.pending[2:4] if start == 4 else self.pending[1:2], "big")
        if len(self.pending) < end:
            return None
        taken, self.pending = (self.pending[0] & 15, self.pending[start:end]), self.pending[end:]
        return taken

    def receive(self):
        """The next message. A pong reads as one too, and the end of the tunnel as "closed"."""
        while not (taken := self.take_frame()):
            if not self.read_more():
                return {"type": "closed"}
        opcode, payload = taken
        return json.loads(payload) if opcode == TEXT else {"type": "pong" if opcode == PONG else "closed"}

    def expect(self, kind):
        message = self.receive()
        assert message["type"] == kind, message
        return message

    def expect_nothing(self):
        """The hub answers a ping after all that it had to say."""
        self.socket.sendall(frame(b"", PING))
        self.expect("pong")

    def accept(self, order):
        self.send({"type": "accept", "id": order["id"]})

    def decline(self, order, why="absent", reason=""):
        self.send({"type": "decline", "id": order["id"], "why": why, "reason": reason})

    def take(self):
        """Accepts the next offer, and returns the order to start."""
        self.accept(self.expect("offer"))
        return self.expect("start")

    def baseline(self, order, process=None):
        path = f"{REQUESTS}/{order['id']}/baseline?process={process or order['id']}"
        reply = self.hub.call("GET", path, self.session)
        assert reply.status == 200, reply
        return read_baseline(reply.body)

    def deliver(self, order, **result):
        return self.hub.call("POST", f"{REQUESTS}/{order['id']}/result", self.session,
                             result_bundle(order, **result))
