"""A stand-in for witness that speaks to ptop directly, so that tests can ask for what witness never would.

`wire.py PTOP` asks for the self-check, which loads every probe, and lets ptop's own stderr through.
"""
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

(CAPTURE, CHECK, STOP, TARGET, PROBE, STARTED, PROGRESS, NOTE, PROFILE, AXIS, END, FAILED,
 CHECKED, GAUGES, FIND, WATCH, WATCHING, REPLICA, WORN) = range(19)
KINDS = {"workload": 0, "pid": 1, "command": 2}
ENDINGS = ["on_time", "stopped", "exited", "exec"]
VERSION = 1
PROTOCOL_FD = 3
CPU_AXIS, ALL_AXES = 1, 511


def string(text):
    return struct.pack("<I", len(text.encode())) + text.encode()


def capture_request(kind="pid", pid=0, workload="", allowlist="", warmup_ms=0, duration_ms=300, hz=997,
                    axes=CPU_AXIS):
    return (struct.pack("<BBII", VERSION, CAPTURE, KINDS[kind], pid) + string(workload) + string(allowlist)
            + struct.pack("<IIIII", warmup_ms, duration_ms, hz, axes, 10000))


class Conversation:
    """Starts `command`, which must end by exec'ing ptop. `prepare` runs in the child, before the exec."""

    def __init__(self, *command, prepare=lambda: None, **options):
        self.connection, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.connection.settimeout(60)
        self.frames = []

        def hand_over():
            os.dup2(theirs.fileno(), PROTOCOL_FD)
            os.set_inheritable(PROTOCOL_FD, True)
            prepare()

        with theirs:
            self.process = subprocess.Popen([str(word) for word in command], preexec_fn=hand_over,
                                            close_fds=False, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()
        self.process.kill()
        self.process.wait()

    def ask(self, **request):
        self.connection.send(capture_request(**request))
        return self

    def watch(self, allowlist, names, window_ms=100, hz=19):
        request = capture_request(allowlist=allowlist, duration_ms=window_ms, hz=hz)[2:]
        self.connection.send(bytes([VERSION, WATCH]) + request + struct.pack("<I", True)
                             + string("/".join(["", *names, ""])))
        return self

    def read_until(self, wanted):
        """Reads up to a frame of that type or, for None, until ptop hangs up."""
        while True:
            try:
                frame = self.connection.recv(1 << 16)
            except ConnectionResetError:
                continue
            if not frame:
                assert wanted is None, f"ptop hung up: {self.failure}"
                return self
            self.frames.append((frame[1], frame[2:]))
            if frame[1] == wanted:
                return self

    def stop(self):
        self.connection.send(bytes([VERSION, STOP]))
        return self

    def finish(self):
        """Returns ptop's exit status."""
        return self.read_until(None).process.wait(60)

    def bodies(self, wanted):
        return [body for kind, body in self.frames if kind == wanted]

    @property
    def types(self):
        return [kind for kind, _ in self.frames]

    @property
    def failure(self):
        return "".join(body[4:].decode() for body in self.bodies(FAILED))

    @property
    def notes(self):
        return [body[4:].decode() for body in self.bodies(NOTE)]

    @property
    def target(self):
        body = self.bodies(TARGET)[0]
        target, rest = dict(zip(("pid", "processes"), struct.unpack_from("<II", body))), body[16:]
        for key in ("workload", "executable", "matched_by"):
            end = 4 + struct.unpack_from("<I", rest)[0]
            target[key], rest = rest[4:end].decode(), rest[end:]
        return target

    @property
    def ending(self):
        return ENDINGS[self.bodies(END)[0][0]]

    @property
    def samples(self):
        return struct.unpack_from("<IIQ", self.bodies(AXIS)[0])[2]

    @property
    def profile(self):
        return b"".join(body[8:] for body in self.bodies(PROFILE))

    @property
    def worker_pid(self):
        pid = self.process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


if __name__ == "__main__":
    with Conversation(sys.argv[1]) as conversation:
        conversation.connection.send(bytes([VERSION, CHECK]))
        sys.exit(conversation.finish())
