"""What leaves the host is a closed list. Every axis is captured here."""
import gzip
import http.server
import os
import re
import threading
from pathlib import Path

import pytest

from privilege import AGENT, STRANGER, actor, as_user, pprof_rows
from protobuf_reader import fields
from privilege import host_fixture  # noqa: F401
from support import run

MAPPING, LOCATION, FUNCTION, STRING = 3, 4, 5, 6
# Larger than any offset in the fixture's files, and far below where code is loaded.
OFFSET_LIMIT = 1 << 26


@pytest.fixture
def control_plane():
    """Yields its URL, and the list of all that it is sent."""
    received = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.headers.as_bytes() + self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/", received
        server.shutdown()


def capture_every_axis(host, *options):
    done = host.run(*host.capture_arguments("--workload", host.name, *options, axes=()))
    return done, [path.read_bytes() for path in host.out.glob("*.pb.gz")]


def kernel_functions(profile):
    strings = [text.decode() for text in pprof_rows(profile, STRING)]
    mappings, locations, functions = ([fields(row) for row in pprof_rows(profile, table)]
                                      for table in (MAPPING, LOCATION, FUNCTION))
    kernel = [row[1] for row in mappings if strings[row[5][0]].startswith("[kernel")]
    names = {row[1][0]: strings[row[2][0]] for row in functions}
    return {names[fields(line)[1][0]] for row in locations if row.get(2) in kernel for line in row.get(4, [])}


def test_profiles_hold_no_kernel_or_randomized_address(host):
    host.start_service("helper", "ready", "churn")
    _, profiles = capture_every_axis(host)
    assert any(kernel_functions(profile) for profile in profiles)
    for profile in profiles:
        addresses = [value for table, numbers in ((MAPPING, (2, 3, 4)), (LOCATION, (3,)))
                     for row in pprof_rows(profile, table) for number in numbers
                     for value in fields(row).get(number, [])]
        assert max(addresses, default=0) < OFFSET_LIMIT
        assert not re.findall(rb"\b(?:0x)?(?:ffff[0-9a-f]{12}|[57][0-9a-f]{11})\b",
                              b" ".join(pprof_rows(profile, STRING)))


def test_kernel_frames_are_named_though_kallsyms_shows_the_caller_only_zeros(host):
    addresses = run(*as_user(AGENT), "cut", "-c1-16", "/proc/kallsyms").stdout
    if set(addresses) != {"0", "\n"}:
        pytest.skip("this kernel's settings show its addresses to every user")
    host.start_service("ready", "churn")
    capture = host.capture("--workload", host.name)
    names = kernel_functions((host.out / "cpu.pb.gz").read_bytes())
    real = {line.split()[2] for line in Path("/proc/kallsyms").read_text().splitlines()}
    # The probes' own names have left kallsyms by now.
    assert len(names) > 5 and not {name.split()[0] for name in names if "bpf_prog_" not in name} - real
    # A real name in a wrong place would break this order.
    forks = [stack for stack in capture.stacks() if any("copy_process" in name for name in stack)]
    assert forks and all(re.search("_Fork.*kernel_clone.*copy_process", ";".join(stack)) for stack in forks)


def test_no_canary_reaches_the_control_plane_the_capture_or_the_log(host, control_plane):
    url, received = control_plane
    (host.root / "memory").write_text("CANARY-memory " * 16)
    host.install(host.root / "memory", "home/key", 0o600, AGENT)
    host.allow({"cmdline": "CANARY-argument"}, {"workload": "CANARY-listed"})
    host.start(host.install(actor("hot_neighbour"), "apps/CANARY-other"), "ready", "spin", user=STRANGER)
    program = host.install(actor(), f"apps/CANARY-folder/{host.name}")
    with open(program, "ab") as file:
        file.write(b"CANARY-binary")
    host.start(program, "CANARY-argument", "keep", host.root / "memory", "helper", "ready", "churn",
               env={**os.environ, "SECRET": "CANARY-environment"})

    done, profiles = capture_every_axis(host, "--json", "--push", url)
    assert len(received) == 1 and host.name.encode() in received[0]
    everything = b"".join([*received, *map(gzip.decompress, profiles), (done.stdout + done.stderr).encode(),
                           (host.out / "capture.json").read_bytes()])
    assert b"hot" in everything
    assert not re.findall(rb"CANARY-?\w*|hot_neighbour", everything)


def test_a_name_that_a_terminal_would_obey_is_escaped(host):
    program = host.install(actor(), "apps/a\x1b[2Jb")
    service = host.start(program, "ready", "spin")
    done = host.run(*host.capture_arguments("--pid", service.pid), user=0)
    strings = b" ".join(pprof_rows((host.out / "cpu.pb.gz").read_bytes(), STRING)).decode()
    for text in (done.stdout + done.stderr, strings):
        assert "\x1b" not in text and "a\\x1b[2Jb" in text
