"""witness push, and through it what each exporter sends."""
import base64
import gzip
import json
import random

import pytest

from profile_files import field, message, pprof
from receivers import READERS, receiving, totals
from support import witness

TIME_NS, DURATION_NS = 1_800_000_000 * 10**9, 15 * 10**9
CPU = {("main", ("serve", "parse")): (3, 30), ("main", "größe"): (1, 10)}
CPU_TYPES = ("samples/count", "cpu/nanoseconds")


def keep(folder, samples=None, types=CPU_TYPES, second=0, extra=b"", **labels):
    """Writes a profile as the folder exporter does, and returns the path of its labels."""
    name = folder / f"20270115T0800{second:02}Z-shop-process_cpu-0"
    times = field(9, TIME_NS + second * 10**9) + field(10, DURATION_NS)
    profile = pprof(samples or CPU, types, extra=times + extra)
    name.with_suffix(".pb.gz").write_bytes(gzip.compress(profile, 1))
    about = {"format": 1, "labels": {"__name__": "process_cpu", "service_name": "shop", **labels}}
    name.with_suffix(".json").write_text(json.dumps(about))
    return name.with_suffix(".json")


def push(server, folder, *options, **how):
    return witness("push", "--to", server.url, "--type", server.kind, *options, folder, **how)


@pytest.mark.parametrize("kind", READERS)
def test_each_server_gets_every_stack_and_label(tmp_path, kind):
    keep(tmp_path, version="v1", empty="", **{"team.name": "pay \"ments\""})
    with receiving(kind) as server:
        assert push(server, tmp_path).stdout == "1 sent, 0 sent before, 0 failed\n"
    assert totals(server.stored()) == {
        "samples:count": {("main", "serve", "parse"): 3, ("main", "größe"): 1},
        "cpu:nanoseconds": {("main", "serve", "parse"): 30, ("main", "größe"): 10}}
    profile = server.stored()[0]
    assert (profile.time_ns, profile.duration_ns) == (TIME_NS, DURATION_NS)
    assert profile.labels == (
        {"service.name": "shop", "service.version": "v1", "team.name": 'pay "ments"'} if kind == "otlp" else
        {"__name__": "process_cpu", "service_name": "shop", "version": "v1", "team_name": 'pay "ments"'})


@pytest.mark.parametrize("count, name_bytes, pieces", [(16000, 1, 1), (16001, 1, 2), (1500, 3000, 4)])
def test_a_large_profile_is_cut_to_fit_pyroscope(tmp_path, count, name_bytes, pieces):
    chance = random.Random(1)
    samples = {("main", f"{'f' * name_bytes}{number}"): (chance.randint(1, 9),) for number in range(count)}
    keep(tmp_path, samples, ("cpu/nanoseconds",))
    with receiving("pyroscope") as server:
        push(server, tmp_path)
    stored = server.stored()
    assert len({profile.time_ns // 10**6 for profile in stored}) == len(stored) == pieces
    assert totals(stored) == {"cpu:nanoseconds": {stack: value for stack, (value,) in samples.items()}}


def test_parca_gets_live_memory_without_a_duration(tmp_path):
    keep(tmp_path, {("main",): (7, 5)}, ("alloc_space/bytes", "inuse_space/bytes"), __name__="memory")
    with receiving("parca") as server:
        push(server, tmp_path)
    assert [(*profile.values, profile.duration_ns) for profile in server.stored()] == [
        ("alloc_space:bytes", DURATION_NS), ("inuse_space:bytes", 0)]


def test_otlp_gets_trace_context_as_a_link(tmp_path):
    trace, span = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
    texts = ("trace_id", trace, "span_id", span, "thread_name", "worker")  # strings 4 to 9
    tags = b"".join(field(3, message(key, key + 1)) for key in (4, 6, 8))
    extra = field(2, message([1], [5]) + tags) + b"".join(field(6, text.encode()) for text in texts)
    keep(tmp_path, {("main",): (2,)}, ("cpu/nanoseconds",), extra=extra)
    with receiving("otlp") as server:
        push(server, tmp_path)
    assert server.stored()[0].values["cpu:nanoseconds"] == {
        (("main",), frozenset()): 2,
        (("main",), frozenset({("link", (trace, span)), ("thread.name", "worker")})): 5}


def test_an_otlp_rejection_inside_a_200_is_a_failure(tmp_path):
    keep(tmp_path)
    with receiving("otlp", [(200, {}, field(1, message(2, b"too old")))]) as server:
        done = push(server, tmp_path, status=1)
    assert done.stderr.endswith(f"{server.url} rejected 2 of its sample types: too old\n")


def test_a_second_push_sends_only_what_is_missing(tmp_path):
    for second in range(3):
        keep(tmp_path, second=second)
    with receiving("hub", [(200, {}, b""), (401, {}, b"")]) as server, receiving("hub") as other:
        done = push(server, tmp_path, status=1)
        assert done.stdout == "1 sent, 0 sent before, 0 failed\n"
        assert done.stderr == f"witness: {server.url} answered HTTP 401; check WITNESS_TOKEN\n"
        assert push(server, tmp_path).stdout == "2 sent, 1 sent before, 0 failed\n"
        assert push(other, tmp_path).stdout == "3 sent, 0 sent before, 0 failed\n"
    assert [(profile.time_ns - TIME_NS) // 10**9 for profile in server.stored()] == [0, 1, 2]


def test_retry_after_is_obeyed(tmp_path):
    keep(tmp_path)
    with receiving("pyroscope", [(429, {"Retry-After": 1}, b"")]) as server:
        push(server, tmp_path)
    first, second = server.requests
    assert second.at - first.at >= 1 and second.body == first.body


def test_a_damaged_or_refused_profile_does_not_stop_the_rest(tmp_path):
    cut, newer, refused, marked = (keep(tmp_path, second=second) for second in range(4))
    cut.with_suffix(".pb.gz").write_bytes(cut.with_suffix(".pb.gz").read_bytes()[:-9])
    newer.write_text('{"format": 2}')
    marked.write_bytes(b"\xef\xbb\xbf" + marked.read_bytes() + b"\r\n")
    (tmp_path / "notes.json").write_text("not a profile")
    with receiving("hub", [(400, {}, b'{"message": "too old\\u001b"}')]) as server:
        done = push(server, tmp_path, status=1)
    assert done.stdout == "1 sent, 0 sent before, 3 failed\n"
    first, second, third = done.stderr.splitlines()
    assert first.startswith(f"witness: {cut.with_suffix('')}: ") and "gzip" in first
    assert second.startswith(f"witness: {newer} has format 2, and this witness reads up to format 1;")
    assert third == f"witness: {refused.with_suffix('')}: {server.url} answered HTTP 400: too old\\x1b"


def test_the_token_goes_as_a_bearer_or_as_a_password(tmp_path):
    keep(tmp_path)
    with receiving("pyroscope") as server:
        server.url += "/prefix/"
        push(server, tmp_path, env={"WITNESS_TOKEN": "secret\n"})
        push(server, tmp_path, "--user", "1234", "--header", "X-Scope-OrgID: shop",
             env={"WITNESS_TOKEN": "secret"})
    bearer, basic = server.requests
    assert (bearer.path, bearer.headers["Authorization"]) == ("/prefix/push.v1.PusherService/Push",
                                                              "Bearer secret")
    assert basic.headers["Authorization"] == "Basic " + base64.b64encode(b"1234:secret").decode()
    assert basic.headers["X-Scope-OrgID"] == "shop"


@pytest.mark.parametrize("options, status, complaint", [
    (("--type", "jaeger"), 2, "--type must be hub, pyroscope, parca or otlp, not 'jaeger'"),
    (("--header", "A: b\r\nC: d"), 2, "the header A holds a control character"),
    (("--header", "A b: c"), 2, "'A b' is not the name of a header"),
    ((), 1, "holds no profiles from a folder exporter")])
def test_bad_usage_sends_nothing(tmp_path, options, status, complaint):
    with receiving("hub") as server:
        assert complaint in push(server, tmp_path, *options, status=status).stderr
    assert not server.requests
