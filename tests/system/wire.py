"""A stand-in for witness that speaks to ptop directly, so that tests can ask for what witness never would.

Run as a program, it sends one request and prints ptop's answer as JSON.
"""
import json
import os
import socket
import struct
import subprocess
import sys

CAPTURE, CHECK, STOP, TARGET, PROBE, STARTED, PROGRESS, NOTE, PROFILE, AXIS, END, FAILED, CHECKED = range(13)
KINDS = {"workload": 0, "pid": 1, "command": 2}
VERSION = 1
PROTOCOL_FD = 3


def string(text):
    return struct.pack("<I", len(text.encode())) + text.encode()


def capture_request(kind="pid", pid=0, workload="", allowlist="", warmup_ms=0, duration_ms=300, hz=97):
    return (struct.pack("<BBII", VERSION, CAPTURE, KINDS[kind], pid) + string(workload) + string(allowlist)
            + struct.pack("<IIII", warmup_ms, duration_ms, hz, 1))


def spawn(ptop, env=None, close_stdio=False, stray_fds=()):
    """Returns our end of the socket, and the process."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)

    def prepare():
        os.dup2(theirs.fileno(), PROTOCOL_FD)
        os.set_inheritable(PROTOCOL_FD, True)
        for fd in stray_fds:
            os.dup2(PROTOCOL_FD, fd)
        if close_stdio:
            os.closerange(0, 3)

    process = subprocess.Popen([ptop], env=env or {}, preexec_fn=prepare, close_fds=False)
    theirs.close()
    return ours, process


def frames(connection):
    """Yields (type, body) until ptop hangs up."""
    while True:
        try:
            frame = connection.recv(1 << 16)
        except ConnectionResetError:
            continue
        if not frame:
            return
        yield frame[1], frame[2:]


def converse(ptop, request, **options):
    connection, process = spawn(ptop, **options)
    connection.send(request)
    answer = list(frames(connection))
    return {
        "status": process.wait(),
        "types": [kind for kind, _ in answer],
        "failure": "".join(body[4:].decode() for kind, body in answer if kind == FAILED),
        "profile": b"".join(body[8:] for kind, body in answer if kind == PROFILE).hex(),
    }


if __name__ == "__main__":
    print(json.dumps(converse(sys.argv[1], capture_request(**json.loads(sys.argv[2])))))
