"""What each of Pyroscope's clients sends is stored under Pyroscope's names, and bad uploads store nothing."""
import base64
import gzip
import json
import os
import random
import subprocess
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from hub import Hub, until
from profile_files import JFR_TYPES, JfrChunk, field, message
from profile_store import (CPU, OTLP, PROTO, PUSH, SAMPLES, START, OtlpRequest, Tenant, form, push_series,
                           read_pprof, timed_pprof)
from support import BUILD, FIXTURES

WORK = timed_pprof([("main;work", 30), ("main", 5)])
STACKS = {"main;work": 30, "main": 5}
NAMED = {"__name__": "process_cpu", "service_name": "shop"}
SPAN, TRACE = "00f067aa0ba902b7", "4bf92f3577b34da6a3ce929d0e0e4736"
MIB = 2**20


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("ingest")) as running:
        yield running


@pytest.fixture
def tenant(hub):
    return Tenant(hub)


@pytest.fixture(scope="module")
def shared(hub):
    """For tests that store nothing."""
    return Tenant(hub)


def test_every_way_of_giving_the_token(tenant):
    def ways(token):
        return [{"Authorization": f"Bearer {token}"}, {"x-status200-token": token},
                {"x-witness-token": token},
                {"Authorization": "Basic " + base64.b64encode(f"anyone:{token}".encode()).decode()}]

    for number, (good, bad) in enumerate(zip(ways(tenant.sender), ways(tenant.sender[:-1]))):
        path = f"/pyroscope/ingest?name=shop{number}"
        assert tenant.hub.call("POST", path, None, WORK, bad).status == 401
        assert tenant.hub.call("POST", path, None, WORK, good).status == 200
        assert tenant.hub.call("GET", "/otlp/v1/validate", headers=bad).status == 401
        assert tenant.hub.call("GET", "/otlp/v1/validate", headers=good).json == \
            {"valid": True, "keyType": "Server"}
    assert tenant.hub.call("POST", "/ingest?name=shop", tenant.reader, WORK).status == 403
    assert tenant.hub.call("POST", "/querier.v1.QuerierService/LabelNames", tenant.sender, {}).status == 403
    assert tenant.totals() == {CPU: 4 * 35}


def test_pprof_in_every_wrapping(tenant):
    packed, (multipart, its_type) = gzip.compress(WORK), form(profile=gzip.compress(WORK))
    wrappings = [(WORK, {}, "pprof"), (packed, {}, "pprof"), (packed, {}, ""), (multipart, its_type, ""),
                 (multipart, its_type, "pprof"), (iter([packed[:9], packed[9:]]), {}, "pprof"),
                 (gzip.compress(packed), {"Content-Encoding": "gzip"}, "pprof"),
                 (gzip.compress(multipart), its_type | {"Content-Encoding": "gzip"}, ""),
                 (gzip.compress(WORK[:50]) + gzip.compress(WORK[50:]), {}, "pprof")]
    for number, (body, headers, kind) in enumerate(wrappings):
        tenant.send(body, headers, f"shop{number}", format=kind)
        assert tenant.stacks(CPU, f"service_name=shop{number}") == STACKS


def test_the_name_gives_labels(tenant):
    tenant.send(WORK,
                name="shop.api{ env = prod ,otel.scope.name=a/b c=d,env=test,__session_id__=77,empty=,}",
                spyName="gospy", sampleRate="", units="")
    tenant.send(WORK, name="app{service_name=pricing}")
    assert [upload["labels"] for upload in sorted(tenant.uploads(), key=lambda u: len(u["labels"]))] == [
        {"service_name": "pricing", "pyroscope_spy": "unknown"},
        {"service_name": "shop.api", "env": "test", "otel_scope_name": "a/b c=d", "pyroscope_spy": "gospy"}]
    assert tenant.stacks(CPU, '{"otel.scope.name"="a/b c=d"}') == STACKS


def test_types_are_named_as_pyroscope_names_them(tenant):
    def sent(types, period_type, **config):
        config = {"sample_type_config": json.dumps(config).encode()} if config else {}
        profile = timed_pprof([("main", [1] * len(types))], START, types, period_type)
        tenant.send(*form(profile=profile, prev_profile=b"", **config))

    locks = ["contentions/count", "delay/nanoseconds"]
    sent(["samples/count", "wall/nanoseconds", "cpu/nanoseconds"], "wall/nanoseconds")
    sent(["alloc-size/bytes", "inuse_space/bytes"], "space/bytes")
    sent(locks, "contentions/count")
    sent(locks, "contentions/count", contentions={"display-name": "block_count"})
    sent(["goroutine/count"], "goroutine/count")
    sent(["widgets/boxes"], "/")
    assert {entry["id"]: entry["group"]
            for entry in json.loads(tenant.query("--types", "--json").stdout)} == {
        "wall:samples:count:wall:nanoseconds": "wall", "wall:wall:nanoseconds:wall:nanoseconds": "wall",
        "process_cpu:cpu:nanoseconds:wall:nanoseconds": "cpu",
        "memory:alloc_size:bytes:space:bytes": "allocations",
        "memory:inuse_space:bytes:space:bytes": "memory",
        "mutex:contentions:count:contentions:count": "locks",
        "mutex:delay:nanoseconds:contentions:count": "locks",
        "block:contentions:count:contentions:count": "locks",
        "block:delay:nanoseconds:contentions:count": "locks",
        "goroutines:goroutine:count:goroutine:count": "goroutines", "widgets:widgets:boxes::": "other"}


def test_text_takes_its_type_from_the_name(tenant):
    tenant.send(b"main;a b 3\r\n\r\nmain 2\r\n", name="one", sampleRate=50)
    tenant.send(b"main;work\nmain;work\nmain\n", name="two.cpu", format="lines", sampleRate=0)
    tenant.send(b"main 4096\n", name="three.api.alloc_space", format="folded", units="bytes")
    tenant.send(b"main 1\n", name="four.api")
    tenant.send(b"", name="five", format="folded")
    tenant.send(*form(profile=b""), name="six")
    assert tenant.stacks(CPU, "service_name=one") == {"main;a b": 60_000_000, "main": 40_000_000}
    assert tenant.stacks(SAMPLES, "service_name=two") == {"main;work": 2, "main": 1}
    assert tenant.totals("service_name=three.api") == {"memory:alloc_space:bytes::": 4096}
    assert tenant.totals("service_name=four.api") == {CPU: 10**7, SAMPLES: 1}
    assert tenant.values("service_name") == ["four.api", "one", "three.api", "two"]


@pytest.mark.parametrize("own, given, expected", [
    (START + 15, START, START + 15), (START, None, START), (1.5, START * 10**9, START),
    (0, START * 10**3, START),
    (0, START * 10**6, START), (1600000000, START, START), (1600000000, None, 1600000000),
    (0, "20240301", time.mktime((2024, 3, 1, 0, 0, 0, 0, 0, -1)))])
def test_an_upload_has_its_own_time_unless_from_is_far_from_it(tenant, own, given, expected):
    tenant.send(timed_pprof([("main", 1)], own), from_=given or "")
    assert [upload["time_ms"] for upload in tenant.uploads()] == [expected * 1000]


def java_recording():
    chunk = JfrChunk(ticks_per_sec=2 * 10**9, types=JFR_TYPES | {
        "jdk.ExecutionSample": JFR_TYPES["jdk.ExecutionSample"] + " contextId:long spanId:long spanName:long",
        "jdk.ObjectAllocationOutsideTLAB": "stackTrace:@jdk.types.StackTrace allocationSize:long"})
    stack = chunk.stack("app/Main.run", "app/Cart.add")
    for context, span, span_name in [(0, 0, 0), (9, 0, 0), (9, 0, 0), (9, int(SPAN, 16), 3)]:
        chunk.add("jdk.ExecutionSample", stack, "STATE_RUNNABLE", context, span, span_name)
    chunk.add("jdk.JavaMonitorEnter", 3000, stack)
    chunk.add("jdk.ObjectAllocationInNewTLAB", stack, 16, 4096)
    chunk.add("jdk.ObjectAllocationOutsideTLAB", stack, 70000)
    labels = field(1, message(9, field(1, message(1, 2)))) + \
        b"".join(field(2, message(key, text)) for key, text in [(3, b"GET /"), (1, b"route"), (2, b"cart")])
    return bytes(chunk), labels


def test_the_java_sdk_sends_a_recording_and_its_labels_in_chunks(tenant):
    recording, labels = java_recording()
    body, headers = form(jfr=gzip.compress(recording), labels=gzip.compress(labels))
    tenant.send(iter([body[:100], body[100:]]), headers, format="jfr", sampleRate=50, from_=START,
                until=START + 10)
    assert tenant.totals() == {
        CPU: 80_000_000, SAMPLES: 4, "mutex:contentions:count:mutex:count": 1,
        "mutex:delay:nanoseconds:mutex:count": 1500,
        "memory:alloc_in_new_tlab_objects:count:space:bytes": 1,
        "memory:alloc_in_new_tlab_bytes:bytes:space:bytes": 4096,
        "memory:alloc_outside_tlab_objects:count:space:bytes": 1,
        "memory:alloc_outside_tlab_bytes:bytes:space:bytes": 70000}
    assert tenant.stacks(SAMPLES, "route=cart") == {"app/Main.run;app/Cart.add": 3}
    assert tenant.stacks(SAMPLES, 'span_name="GET /"',
                         spanSelector=[SPAN]) == {"app/Main.run;app/Cart.add": 1}
    tenant.send(recording, name="bare", format="jfr")
    assert tenant.totals("service_name=bare")[CPU] == 40_000_000


def test_push_as_protobuf_and_as_json(tenant):
    body = push_series(NAMED | {"process.runtime.name": "CPython 3"}, gzip.compress(WORK),
                       timed_pprof([("main", 1)], START + 1)) + \
        push_series({"__name__": "godeltaprof_memory", "__delta__": "false"},
                    timed_pprof([("new", 8)], START, ["alloc_space/bytes"], "space/bytes"))
    reply = tenant.post(PUSH, gzip.compress(body), PROTO | {"Content-Encoding": "gzip"})
    assert (reply.status, reply.headers["Content-Type"], reply.body) == (200, "application/proto", b"")
    reply = tenant.post("/pyroscope" + PUSH, {"series": [{
        "labels": [{"name": "__name__", "value": "process_cpu"}, {"name": "service_name", "value": "json"}],
        "samples": [{"rawProfile": base64.b64encode(WORK).decode(), "ID": "a"},
                    {"raw_profile": base64.urlsafe_b64encode(WORK).decode().rstrip("="), "ID": "b"}]}]})
    assert (reply.status, reply.headers["Content-Type"], reply.json) == (200, "application/json", {})
    assert tenant.stacks(CPU, 'process_runtime_name="CPython 3"') == {"main;work": 30, "main": 6}
    assert tenant.totals("service_name=json") == {CPU: 70}
    assert tenant.totals("service_name=unknown_service") == {"memory:alloc_space:bytes:space:bytes": 8}


def test_otlp_as_protobuf(tenant):
    request = OtlpRequest()
    request.add({"service.name": "shop", "process.pid": 42}, [
        request.sample("main;work", [2, 3], {"thread.name": "io"}, (TRACE, SPAN)),
        request.sample("main;libc.so", timestamps=4),
        request.sample("main", [7], {"service.name": "sidecar"})])
    request.add({"process.executable.name": "cron"}, [request.sample("sleep", [900])], "off_cpu/nanoseconds",
                None)
    reply = tenant.post(OTLP, gzip.compress(bytes(request)), {"Content-Type": "application/x-protobuf"})
    assert (reply.status, reply.headers["Content-Type"], reply.body) == (200, "application/x-protobuf", b"")
    assert tenant.stacks(CPU, "service_name=shop,process_pid=42") == {"main;work": 250, "main;[libc.so]": 200}
    assert tenant.stacks(SAMPLES, "thread_name=io", traceIdSelector=[TRACE]) == {"main;work": 5}
    assert tenant.totals("service_name=sidecar") == {CPU: 350, SAMPLES: 7}
    assert tenant.totals("service_name=unknown_service:cron") == {"off_cpu:off_cpu:nanoseconds::": 900}


def test_otlp_as_json(tenant):
    assert tenant.post(OTLP, {
        "resourceProfiles": [{
            "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]},
            "scopeProfiles": [{"profiles": [{
                "sampleType": {"typeStrindex": 1, "unitStrindex": 2}, "timeUnixNano": str(START * 10**9),
                "periodType": {"typeStrindex": 1, "unitStrindex": 2},
                "samples": [{"stackIndex": 1, "linkIndex": 1, "values": ["12"]}]}]}]}],
        "dictionary": {"stringTable": ["", "cpu", "nanoseconds", "main"],
                       "functionTable": [{}, {"nameStrindex": 3}],
                       "locationTable": [{}, {"lines": [{"functionIndex": 1}]}],
                       "stackTable": [{}, {"locationIndices": [1]}],
                       "linkTable": [{}, {"traceId": TRACE, "spanId": SPAN}]}}).json == {}
    assert tenant.stacks(CPU, "service_name=shop", spanSelector=[SPAN]) == {"main": 12}


def test_a_retry_counts_once(tenant):
    request = OtlpRequest()
    request.add({}, [request.sample("main", [2])])
    for _ in range(2):
        tenant.send(WORK)
        tenant.send(b"main 1\n", name="text", from_=START)
        tenant.send(b"main 1\n", name="timeless")
        tenant.send(java_recording()[0], name="java", from_=START)
        assert tenant.post(PUSH, push_series(NAMED | {"service_name": "push"}, WORK), PROTO).status == 200
        assert tenant.post(OTLP, bytes(request), PROTO).status == 200
    tenant.send(WORK, name="shop{replica=2}")
    assert Counter(upload["labels"]["service_name"] for upload in tenant.uploads(type=CPU)) == \
        {"shop": 2, "text": 1, "timeless": 2, "java": 1, "push": 1, "unknown_service": 1}


def test_ids_and_numbers_make_no_series(tenant):
    samples = [("main", 1, {"span_id": f"{n:016x}", "trace_id": f"{n // 2 + 1:032x}", "bytes": n})
               for n in range(1, 501)]
    tenant.send(timed_pprof(samples + [("main", 1, {"span_id": "not hex"}), ("main;negative", -9)]))
    assert tenant.usage()["series"] == 1
    assert tenant.stacks() == {"main": 501}


def otlp_with(sample, count=1, depth=1):
    request = OtlpRequest()
    request.sample(";".join(["main"] * depth))
    return bytes(request.add({}, [sample] * count))


def many_names():
    return gzip.compress(b"".join(b"%x;" % n for n in range(10**6)) + b"main 1\n", 1)


def bomb():
    return gzip.compress(bytes(MIB), 9) * 65


INGEST = "/ingest?name=shop"
PPROF = INGEST + "&format=pprof"
LABELS = ",".join(f"k{n}=v" for n in range(64))
REFUSALS = {
    "no name": ("/ingest", WORK, {}, 400, "the parameter name is needed"),
    "open name": (INGEST + "%7Ba=b", WORK, {}, 400, "it lacks the }"),
    "bare label": (INGEST + "%7Ba%7D", WORK, {}, 400, "the label 'a' in the name has no ="),
    "many labels": (INGEST + f"%7B{LABELS}%7D", WORK, {}, 400, "more than the limit of 64 labels"),
    "long value": (INGEST + f"%7Ba={'v' * 2049}%7D", WORK, {}, 400, "over the limit of 2048 bytes"),
    "bad time": (INGEST + "&from=soon", WORK, {}, 400, "from must be a time"),
    "old format": (INGEST + "&format=trie", WORK, {}, 400, "must be pprof, jfr, folded or lines, not 'trie'"),
    "encoding": (PPROF, WORK, {"Content-Encoding": "br"}, 415, "the only Content-Encoding is gzip, not 'br'"),
    "empty": (PPROF, b"", {}, 422, "the body is empty"),
    "cut pprof": (PPROF, WORK[:-3], {}, 422, "cut short, corrupt, or not a profile"),
    "cut gzip": (PPROF, gzip.compress(WORK)[:-9], {}, 422, "the gzip data is cut short or corrupt"),
    "nested gzip": (INGEST, gzip.compress(gzip.compress(gzip.compress(WORK))), {}, 422, "more than twice"),
    "future": (PPROF, timed_pprof([], time.time() + 86400), {}, 422, "minutes ahead of the hub's clock"),
    "overflow": (PPROF, timed_pprof([("a", 2**62), ("b", 2**62)]), {}, 422, "more than 63 bits"),
    "many types": (PPROF, timed_pprof([], types=[f"t{n}/count" for n in range(17)]), {}, 422,
                   "16 sample types"),
    "type twice": (PPROF, timed_pprof([], types=["cpu/nanoseconds"] * 2), {}, 422, f"the type {CPU} twice"),
    "long type": (PPROF, timed_pprof([], types=["t" * 64 + "/count"]), {}, 422, "the limit of 63 bytes"),
    "bad count": (INGEST, b"main 1\nmain;work lots\n", {}, 422, "line 2: expected a folded stack"),
    "huge count": (INGEST, b"main %d\n" % 2**62, {}, 422, "more than 63 bits"),
    "untyped": (INGEST + "&units=bytes", b"main 1\n", {}, 422, "needs its type at the end of the name"),
    "not JFR": (INGEST + "&format=jfr", WORK, {}, 422, "this is not a JFR recording"),
    "cut JFR": (INGEST + "&format=jfr", java_recording()[0][:-5], {}, 422, "JFR chunk 1: "),
    "JFR labels": (INGEST, *form(jfr=java_recording()[0], labels=b"\xff"), 422,
                   "labels are cut short or corrupt"),
    "cut form": (INGEST, form(profile=WORK)[0][:-12], form()[1], 422, "the multipart body is cut short"),
    "no boundary": (INGEST, WORK, {"Content-Type": "multipart/form-data"}, 422, "needs a boundary"),
    "no part": (INGEST, *form(other=WORK), 422, "no part named profile or jfr"),
    "cumulative": (INGEST, *form(profile=WORK, prev_profile=WORK), 422, "prev_profile is not taken"),
    "bad config": (INGEST, *form(profile=WORK, sample_type_config=b"["), 422, "must be a JSON object"),
    "oversize": (PPROF, lambda: bytes(16 * MIB + 1), {}, 413, "over this route's limit of 16777216 bytes"),
    "oversize chunks": (PPROF, lambda: iter([bytes(MIB)] * 17), {}, 413, "over this route's limit"),
    "bomb": (PPROF, bomb, {}, 413, "unpacks to more than the limit of 64 MiB"),
    "names": (INGEST, many_names, {}, 413, "decodes to more than the limit of 128 MiB"),
    "push type": (PUSH, push_series(NAMED, WORK), {"Content-Type": "text/plain"}, 415,
                  "Content-Type must be"),
    "push garbage": (PUSH, b"\x0a\xff", PROTO, 400, "not this route's protobuf message"),
    "push unnamed": (PUSH, push_series({"a": "b"}, WORK), PROTO, 400,
                     "series 1: the label __name__ is needed"),
    "push half": (PUSH, push_series(NAMED, WORK) + push_series(NAMED, WORK[:-3]), PROTO, 400,
                  "series 2: cut short"),
    "push twice": (PUSH, field(1, field(1, message(b"a", b"b")) * 2), PROTO, 400,
                   "the label a is given twice"),
    "push many": (PUSH, lambda: push_series(NAMED, *[WORK] * 10001), PROTO, 413, "limit of 10000 profiles"),
    "push bomb": (PUSH, lambda: push_series(NAMED, WORK, bomb()), PROTO, 413,
                  "series 1: the request unpacks to"),
    "push rows": (PUSH, lambda: gzip.compress(b"\x0a\0" * 4 * MIB), PROTO, 413,
                  "decodes to more than the limit"),
    "push JSON": (PUSH, {"series": [{"samples": [{"rawProfile": "?"}]}]}, {}, 400,
                  "rawProfile must be base64"),
    "push values": (PUSH, lambda: {"series": [{}] * 400000}, {}, 413,
                    "more than the limit of 1000000 values"),
    "push nested": (PUSH, b"[" * 5000, {"Content-Type": "application/json"}, 400, "maximum parsing depth"),
    "OTLP index": (OTLP, otlp_with(message(5, [], 0, [1])), PROTO, 400, "stack 5 is not in the dictionary"),
    "OTLP negative": (OTLP, otlp_with(message(1, [-1], 0, [1])), PROTO, 400, "attribute -1 is not in the"),
    "OTLP empty": (OTLP, otlp_with(message(1)), PROTO, 400, "neither values nor timestamps"),
    "OTLP old": (OTLP, field(1, b""), PROTO, 400, "the layout must be that of OTLP 1.10 or later"),
    "OTLP frames": (OTLP, lambda: otlp_with(message(1, [], 0, [1]), 3000, 10000), PROTO, 413,
                    "50000000 frames"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_bad_upload_gets_its_cause_and_stores_nothing(shared, case):
    path, body, headers, status, cause = REFUSALS[case]
    reply = shared.post(path, body() if callable(body) else body, headers)
    assert reply.status == status and cause in reply.json["message"], reply
    assert reply.json["code"] == ("resource_exhausted" if status == 413 else "invalid_argument")
    assert shared.ask("GetProfileStats")["dataIngested"] is False


def test_uploads_just_within_the_limits_are_taken(tenant):
    def padded(size):
        return WORK + field(6, bytes(size - len(WORK) - 5))

    tenant.send(padded(16 * MIB), name="body")
    tenant.send(gzip.compress(padded(64 * MIB), 1), name="unpacked")
    tenant.send(WORK, name=f"labels{{{LABELS.split(',', 3)[3]},a={'v' * 2048}}}")
    tenant.send(timed_pprof([("main", 35)], time.time() + 540), name="ahead")
    assert tenant.totals() == {CPU: 4 * 35}


def test_damaged_uploads_never_fail_the_hub(tenant):
    rng, request, (recording, labels) = random.Random(8), OtlpRequest(), java_recording()
    request.add({"service.name": "shop"}, [request.sample("main;libc.so", [2], {"a": "b"}, (TRACE, SPAN))])
    statuses = Counter()
    for path, body, headers in [(PUSH, push_series(NAMED, WORK), PROTO), (OTLP, bytes(request), PROTO),
                                (INGEST, *form(labels=labels, jfr=recording))] * 150:
        damaged = bytearray(body)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(body))] = rng.choice([0, 1, 0x7f, 0xff, rng.randrange(256)])
        statuses[tenant.post(path, bytes(damaged), headers).status] += 1
    assert set(statuses) == {200, 400, 422}
    assert tenant.totals()[CPU] > 0


def test_the_real_nodejs_client(tenant):
    """A relay between them keeps what was sent."""
    modules = BUILD / "pyroscope_node" / "node_modules"
    if not modules.exists():
        pytest.skip("@pyroscope/nodejs is not installed; 'make test-system' installs it")
    sent, statuses = [], set()

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if len(body) < int(self.headers["Content-Length"]):
                return
            reply = tenant.hub.call("POST", self.path, None, body, dict(self.headers))
            statuses.add(reply.status)
            sent.append(read_pprof(body))
            self.send_response_only(reply.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        settings = {"NODE_PATH": str(modules), "PYROSCOPE_AUTH_TOKEN": tenant.sender,
                    "PYROSCOPE_SERVER_ADDRESS": f"http://127.0.0.1:{relay.server_port}/pyroscope"}
        try:
            with subprocess.Popen(["node", FIXTURES / "pyroscope_node" / "app.js"], stdin=subprocess.PIPE,
                                  env=os.environ | settings) as node:
                until(lambda: node.poll() is not None or len(sent) >= 6)
        finally:
            relay.shutdown()
    assert (node.returncode, statuses) == (0, {200})
    for name, type_id in {"wall/nanoseconds": "wall:wall:nanoseconds:wall:nanoseconds",
                          "samples/count": "wall:samples:count:wall:nanoseconds",
                          "cpu/nanoseconds": "process_cpu:cpu:nanoseconds:wall:nanoseconds",
                          "inuse_space/bytes": "memory:inuse_space:bytes:inuse_space:bytes"}.items():
        expected = sum((Counter(upload.get(name, {})) for upload in sent), Counter())
        assert any("spin" in stack for stack in expected)
        assert tenant.stacks(type_id, '{service_name="shop.web", region="eu west"}') == expected
    assert tenant.values("route") == ["checkout"]
