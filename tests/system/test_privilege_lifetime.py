"""ptop does not outlive witness, and takes nothing from it but one well-formed request."""
import os
import signal
import socket
from pathlib import Path

import pytest

import wire
from privilege import (LIST, actor, bpf_objects_of, children_of, collector_of, eventually, has_ended,
                       wait_for_window, wait_until_unloaded)
from privilege import host_fixture  # noqa: F401

REQUEST = wire.capture_request(pid=1)


def once_attached(monitor):
    eventually(lambda: any(kind == "link" for kind, _ in bpf_objects_of(monitor)))
    return bpf_objects_of(monitor)


@pytest.mark.parametrize("phase", ["warmup", "window", "naming"])
def test_killing_witness_leaves_no_process_and_no_probe(host, phase):
    service = host.start_service("ready", "idle")
    warmup = 60 if phase == "warmup" else 0
    agent = host.start_witness("--workload", host.name, "--duration", 60, "--warmup", warmup)
    if warmup:
        eventually(lambda: any(Path(f"/proc/{pid}/comm").read_text() == "ptop\n" and children_of(pid)
                               for pid in children_of(agent.pid) if not has_ended(pid)))
    else:
        wait_for_window(agent)
    monitor, worker = collector_of(agent.pid)
    objects = once_attached(monitor)
    if phase == "naming":
        os.kill(worker, signal.SIGSTOP)
        agent.send_signal(signal.SIGINT)
        assert "stopping" in agent.stderr.readline()
    agent.kill()
    eventually(lambda: has_ended(monitor) and has_ended(worker))
    wait_until_unloaded(objects)
    assert service.poll() is None


def test_killing_the_monitor_ends_the_worker_and_fails_the_capture(host):
    agent = host.start_witness("--", host.install(actor()), "idle")
    wait_for_window(agent)
    monitor, worker = collector_of(agent.pid)
    objects = bpf_objects_of(monitor)
    os.kill(worker, signal.SIGSTOP)
    os.kill(monitor, signal.SIGKILL)
    assert agent.stderr.read() == "witness: collector (ptop) was killed by SIGKILL before it finished\n"
    eventually(lambda: has_ended(worker))
    wait_until_unloaded(objects)


def test_a_hangup_ends_the_capture(host):
    host.start_service("ready", "idle")
    conversation = host.open_window()
    worker, objects = conversation.worker_pid, bpf_objects_of(conversation.process.pid)
    conversation.connection.close()
    assert conversation.process.wait(30) == 1 and has_ended(worker)
    wait_until_unloaded(objects)


def test_a_witness_that_stops_reading_cannot_keep_the_probes_attached(host):
    def fill_socket():
        with pytest.raises(BlockingIOError):
            theirs = socket.socket(fileno=os.dup(wire.PROTOCOL_FD))
            while True:
                theirs.send(bytes(1024), socket.MSG_DONTWAIT)

    service = host.start_service("ready", "idle")
    conversation = host.connect(prepare=fill_socket).ask(pid=service.pid, allowlist=LIST, duration_ms=600000)
    objects = once_attached(conversation.process.pid)
    worker = conversation.worker_pid
    assert conversation.process.wait(30) == 1 and has_ended(worker)
    wait_until_unloaded(objects)


@pytest.mark.parametrize("request_bytes, cause", [
    (REQUEST[:-1], "Bad message"),
    (REQUEST + b"\0", "Bad message"),
    (REQUEST + bytes(100000), "Bad message"),
    (wire.capture_request(workload="x" * 256), "Bad message"),
    (wire.capture_request(hz=1001), "Bad message"),
    (bytes([wire.VERSION, wire.STOP]), "Protocol error")],
    ids=["cut", "trailing", "oversize", "long name", "too fast", "out of order"])
def test_a_malformed_request_is_refused(host, request_bytes, cause):
    conversation = host.connect()
    conversation.connection.send(request_bytes)
    assert (conversation.finish(), conversation.failure) == (1, f"ptop cannot read the request: {cause}")


def test_a_request_with_a_descriptor_is_refused(host):
    conversation = host.connect()
    socket.send_fds(conversation.connection, [REQUEST], [0])
    assert (conversation.finish(), conversation.failure) == (1, "ptop cannot read the request: Bad message")


def test_a_request_of_another_release_is_refused_by_name(host):
    conversation = host.connect()
    conversation.connection.send(bytes([wire.VERSION + 1]) + REQUEST[1:])
    assert conversation.finish() == 1
    assert conversation.failure == "witness and ptop are from different releases: install them together"


def test_a_stop_closes_the_window_but_a_second_request_fails_it(host):
    host.start_service("ready", "idle")
    stopped = host.open_window().stop()
    assert (stopped.finish(), stopped.ending) == (0, "stopped")
    repeated = host.open_window().ask(pid=1)
    assert (repeated.finish(), repeated.failure) == (1, "ptop cannot read from witness: Protocol error")
    assert wire.PROFILE not in repeated.types
