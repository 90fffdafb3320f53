"""Trace ids and other labels on samples, from Go's pprof labels and OpenTelemetry's thread context."""
import gzip
import os
from collections import Counter
from pathlib import Path

import pytest

from continuous import Profile
from privilege import collector_of, host_fixture  # noqa: F401
from rig import build, capture_command, capture_pid, capturing, needs_root, running
from runtimes import capture_running
from support import ON_ARM64

pytestmark = needs_root
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
DESCRIPTORS, TRADITIONAL = (f"-mtls-dialect={name}" for name in (("desc", "trad") if ON_ARM64 else
                                                                 ("gnu2", "gnu")))


def samples(capture, axis="cpu"):
    return Profile((capture.folder / f"{axis}.pb.gz").read_bytes()).samples


def labels_in(capture, function, axis="cpu"):
    """The labels that every sample of a function has, apart from those that Witness sets."""
    found = Counter(tuple(sorted((key, value) for key, value in sample.labels.items()
                                 if key not in ("thread_name", "batch")))
                    for sample in samples(capture, axis) if function in sample.stack)
    assert len(found) == 1, (function, axis, found)
    return dict(*found)


def span(digits, trace=TRACE):
    return {"trace_id": trace, "span_id": digits.zfill(16)}


def assert_no_canary(capture):
    for path in capture.folder.iterdir():
        content = path.read_bytes()
        assert b"canary" not in (gzip.decompress(content) if path.suffix == ".gz" else content)


@pytest.fixture(scope="module", name="go", params=["debian", "newest"])
def go_fixture(request):
    return "/usr/bin/go" if request.param == "debian" else os.environ.get("GO_NEWEST") or pytest.skip(
        "GO_NEWEST names no recent Go; `make test` fetches one with micromamba")


@pytest.fixture(scope="module", name="labelled")
def labelled_fixture(go):
    return build("labelled", go, "build", "-ldflags=-s -w", "-o", "{out}", "labels/labelled.go",
                 CGO_ENABLED="0")


def test_go_samples_carry_their_ids_and_nothing_else(labelled, tmp_path):
    capture = capture_running([labelled], tmp_path / "capture", 0.4, axes="cpu,offcpu")
    assert labels_in(capture, "main.checkout") == span("aa")
    assert labels_in(capture, "main.search") == span("bb")
    assert labels_in(capture, "main.malformed") == labels_in(capture, "main.unlabelled") == {}
    assert labels_in(capture, "main.wait", "offcpu") == {"span_id": "00000000000000cc"}
    assert_no_canary(capture)


def test_only_the_labels_that_the_entry_names_leave(labelled, host):
    host.allow({"workload": "another", "labels": ["secret"]}, {"labels": ["tenant", "route", "query"]})
    host.start(host.install(labelled))
    capture = host.capture("--workload", host.name)
    assert labels_in(capture, "main.checkout") == {**span("aa"), "tenant": "acme", "route": 100 * "r"}
    assert_no_canary(capture)


def traced(*flags):
    return build("traced", "gcc", "-O1", "-fno-optimize-sibling-calls", "-o", "{out}", "labels/traced.c",
                 *flags)


def sdk(*flags):
    return build("libsdk.so", "gcc", "-O1", "-shared", "-fPIC", *flags, "-o", "{out}", "labels/sdk.c")


def with_sdk_inside():
    return [traced("labels/sdk.c", "-Wl,--export-dynamic-symbol=otel_thread_ctx_v1")]


WAYS = {
    "executable": with_sdk_inside,
    "descriptor": lambda: [traced("-Wl,--no-as-needed", sdk(DESCRIPTORS))],
    "descriptor loaded late": lambda: [traced(), sdk(DESCRIPTORS, "-DSCRATCH_SIZE=65536")],
    "traditional": lambda: [traced(), sdk(TRADITIONAL)],
    "initial exec": lambda: [traced(), sdk("-ftls-model=initial-exec")],
}


@pytest.mark.parametrize("way", WAYS)
def test_a_thread_context_is_read_however_its_variable_is_reached(way, tmp_path):
    capture = capture_running(WAYS[way](), tmp_path / "capture", 0.2, axes="cpu,offcpu")
    assert labels_in(capture, "checkout") == span("aa", 16 * "4b")
    assert labels_in(capture, "search") == span("bb", 16 * "4b")
    assert labels_in(capture, "nap", "offcpu") == span("cc", 16 * "4b")
    assert [labels_in(capture, name) for name in ("invalid", "between_spans", "detached")] == [{}] * 3


def test_ids_are_on_the_other_axes_too(tmp_path):
    with running(*with_sdk_inside()) as process:
        capture = capture_pid(process.pid, tmp_path / "capture", "--budget", 20, axes="syscall,fault,alloc")
    for axis in "syscall", "fault", "alloc":
        assert labels_in(capture, "checkout", axis) == span("aa", 16 * "4b")


def test_a_command_is_labelled_soon_after_it_starts(tmp_path):
    capture = capture_command(tmp_path / "capture", "sh", "-c", 'timeout 1 "$0" || :', *with_sdk_inside())
    assert [sample for sample in samples(capture) if "span_id" in sample.labels]


def test_a_go_program_without_labels_is_left_alone(go, labelled, tmp_path):
    """No recipe is taken for a process whose memory was not lent."""
    def lends_memory(program):
        with running(program) as process, capturing(process.pid, tmp_path / program.name) as witness:
            _, worker = collector_of(witness.pid)
            opened = [os.readlink(path) for path in Path(f"/proc/{worker}/fd").iterdir()]
            process.kill()
        return f"/proc/{process.pid}/mem" in opened

    plain = build("plain", go, "build", "-o", "{out}", "labels/plain/plain.go", CGO_ENABLED="0")
    assert (lends_memory(plain), lends_memory(labelled)) == (False, True)
