"""A stand-in for ptop, beside a copy of witness: it says whatever a test tells it to, and needs no privilege.

A test's script runs with the public names of this module.
"""
import contextlib
import gzip
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

from profile_files import pprof

(CAPTURE, CHECK, STOP, TARGET, PROBE, STARTED, PROGRESS, NOTE, PROFILE, AXIS, END, FAILED,
 CHECKED, GAUGES) = range(14)
ON_TIME, BY_STOP, BY_EXIT, BY_EXEC = range(4)
COMPLETE, PARTIAL, UNAVAILABLE = range(3)
PROTOCOL_FD = 3
USUAL = {"parse": 2000, "price": 1500, "validate": 500}
SLOW = {**USUAL, "validate": 2500}


def send(kind, *fields):
    """An int takes 4 bytes and a list 8 for each item; text and bytes come after their length."""
    body = b""
    for field in fields:
        field = field.encode() if isinstance(field, str) else field
        if isinstance(field, bytes):
            body += struct.pack("=I", len(field)) + field
        elif isinstance(field, list):
            body += struct.pack(f"={len(field)}Q", *field)
        else:
            body += struct.pack("=I", field)
    os.write(PROTOCOL_FD, bytes([1, kind]) + body)


def receive():
    return os.read(PROTOCOL_FD, 65536)


def send_descriptor():
    socket.send_fds(socket.socket(fileno=os.dup(PROTOCOL_FD)), [bytes([1, STARTED])], [0])


def target(pid=4242):
    send(TARGET, pid, 1, [77], "shop", "shop-bin", "exe")


def start(pid=4242):
    target(pid)
    send(STARTED)


def gauges(readings=3):
    send(GAUGES, [1500 * 10**6, 8 * 10**6, 2**20, 2, 5, 3 * 2**20, 4, 9, 4 * 2**20, 2**20], readings)


def close():
    """What comes between the window and the profiles."""
    send(PROBE, "cpu-clock", 1, "")
    gauges()


def await_stop():
    assert receive() == bytes([1, STOP])


def profile(work=USUAL):
    return gzip.compress(pprof({("main", name): [count] for name, count in work.items()}))


def commit(samples, state=COMPLETE, reason="", number=0):
    send(AXIS, number, state, [samples, 0, 0], 10**6, [samples], reason)


def axis(work=USUAL):
    whole = profile(work)
    send(PROFILE, 0, whole[:20])
    send(PROFILE, 0, whole[20:])
    commit(sum(work.values()))


def end(ending=ON_TIME):
    send(END, ending, [1_700_000_000 * 10**9, 2 * 10**9])


def finish(work=USUAL, ending=ON_TIME):
    close()
    axis(work)
    end(ending)


class StandIn:
    """A folder with witness, the stand-in, and room for a history and a capture."""

    def __init__(self, folder, witness):
        self.folder, self.state, self.out = folder, folder / "state", folder / "out"
        self.witness = shutil.copy(witness, folder)
        self.script("start(); finish()")

    def script(self, text):
        """The request is in `request`."""
        ptop = self.folder / "ptop"
        ptop.write_text(f"#!{sys.executable} -BS\nimport sys\n"
                        f"sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
                        f"from standin import *\nrequest = receive()\n{text}\n")
        ptop.chmod(0o755)

    def command(self, *options):
        pid = [] if {"--", "--pid", "--workload"} & set(options) else ["--pid", 4242]
        words = [self.witness, "capture", "--axes", "cpu", "--state-dir", self.state, *pid, *options]
        return [str(word) for word in words]


@contextlib.contextmanager
def capturing(command, **options):
    """Starts a capture, and yields its process once the window is open."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True, **options) as process:
        try:
            process.first_line = process.stderr.readline()
            assert process.first_line.startswith("witness: capturing "), process.first_line
            yield process
        finally:
            process.kill()
