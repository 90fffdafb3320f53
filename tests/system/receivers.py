"""Servers that hold uploads to the rules of Pyroscope, Parca and OTLP. They share no code with Witness.

Each reader turns a request into Received profiles, and asserts what its server demands.
"""
import base64
import contextlib
import gzip
import http.server
import json
import re
import threading
import time
from collections import Counter, defaultdict, namedtuple

from protobuf_reader import fields, numbers

# `values` is by sample type, then by the stack, root first, and the sample's labels.
Received = namedtuple("Received", "labels values time_ns duration_ns")
Request = namedtuple("Request", "path headers body at status")


class Message:
    def __init__(self, data):
        self.fields = fields(data, "<Q")

    def number(self, field):
        return self.fields[field][-1] if self.fields[field] else 0

    def bytes(self, field):
        return self.number(field) or b""

    def text(self, field):
        return self.bytes(field).decode()

    def one(self, field):
        return Message(self.bytes(field))

    def all(self, field):
        return [Message(data) for data in self.fields[field]]

    def numbers(self, field):
        return numbers(self.fields[field])


def read_pprof(gzipped, labels):
    profile = Message(gzip.decompress(gzipped))
    strings = [data.decode() for data in profile.fields[6]]
    mappings, locations, functions = map(profile.all, (3, 4, 5))
    for table in (mappings, locations, functions):
        assert [row.number(1) for row in table] == list(range(1, len(table) + 1)), "Parca wants ids 1..N"
    frames = [[strings[functions[line.number(1) - 1].number(2)] for line in row.all(4)] for row in locations]
    types = [f"{strings[row.number(1)]}:{strings[row.number(2)]}" for row in profile.all(1)]
    values = {name: Counter() for name in types}
    for sample in profile.all(2):
        stack = tuple(name for id_ in sample.numbers(1) for name in frames[id_ - 1])[::-1]
        tags = frozenset((strings[tag.number(1)], strings[tag.number(2)] or tag.number(3))
                         for tag in sample.all(3))
        for name, value in zip(types, sample.numbers(2), strict=True):
            values[name][stack, tags] += value
    assert strings[0] == "" and types and profile.number(9)
    return Received(labels, values, profile.number(9), profile.number(10)), len(profile.fields[2])


def check_series_labels(pairs):
    labels = dict(pairs)
    assert len(labels) == len(pairs) <= 30 and labels["__name__"]
    assert all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and value for name, value in pairs)
    return labels


def read_push(request):
    assert request.path.endswith("/push.v1.PusherService/Push")
    assert request.headers["Content-Type"] == "application/proto"
    for series in Message(request.body).all(1):
        labels = check_series_labels([(pair.text(1), pair.text(2)) for pair in series.all(1)])
        assert labels["service_name"] and labels.pop("__delta__") == "false"
        for sample in series.all(2):
            profile, sample_count = read_pprof(sample.bytes(1), labels)
            assert sample_count <= 16000 and len(gzip.decompress(sample.bytes(1))) <= 2_000_000
            assert not any("-" in name for name in profile.values)
            yield profile


def read_write_raw(request):
    assert request.path.endswith("/api/profiles/writeraw")
    assert request.headers["Content-Type"] == "application/json"
    body = json.loads(request.body)
    assert body["normalized"] is True
    for series in body["series"]:
        labels = check_series_labels([(pair["name"], pair["value"]) for pair in series["labels"]["labels"]])
        for sample in series["samples"]:
            profile, _ = read_pprof(base64.b64decode(sample["rawProfile"], validate=True), labels)
            assert re.fullmatch(r"[\w:]+", ":".join([labels["__name__"], *profile.values]), re.ASCII)
            yield profile


def read_otlp(request):
    assert request.path.endswith("/v1development/profiles")
    assert request.headers["Content-Type"] == "application/x-protobuf"
    assert request.headers["Content-Encoding"] == "gzip"
    body = Message(gzip.decompress(request.body))
    tables = body.one(2)
    assert [tables.fields[number][0] for number in (1, 2, 3, 5, 6, 7)] == [b""] * 6
    assert all(len(set(tables.fields[number])) == len(tables.fields[number]) for number in range(1, 8))
    strings = [data.decode() for data in tables.fields[5]]
    locations, functions, links, attributes, stacks = map(tables.all, (2, 3, 4, 6, 7))
    assert (links[0].bytes(1), links[0].bytes(2)) == (bytes(16), bytes(8))

    def stack_of(sample):
        lines = [line for index in stacks[sample.number(1)].numbers(1) for line in locations[index].all(3)]
        return tuple(strings[functions[line.number(1)].number(1)] for line in reversed(lines))

    def tags_of(sample):
        tags = {strings[attributes[index].number(1)]:
                attributes[index].one(2).text(1) or attributes[index].one(2).number(3)
                for index in sample.numbers(2)}
        if sample.number(3):
            link = links[sample.number(3)]
            tags["link"] = link.bytes(1).hex(), link.bytes(2).hex()
        return frozenset(tags.items())

    for resource in body.all(1):
        labels = {pair.text(1): pair.one(2).text(1) for pair in resource.one(1).all(1)}
        assert labels["service.name"]
        for profile in (profile for scope in resource.all(2) for profile in scope.all(2)):
            values = Counter()
            for sample in profile.all(2):
                value, = sample.numbers(4)
                values[stack_of(sample), tags_of(sample)] += value
            name = f"{strings[profile.one(1).number(1)]}:{strings[profile.one(1).number(2)]}"
            by_type = {name: values}
            if name == "samples:count" and strings[profile.one(5).number(1)] == "cpu":
                by_type["cpu:nanoseconds"] = {key: count * profile.number(6) for key, count in values.items()}
            yield Received(labels, by_type, profile.number(3), profile.number(4))


READERS = {"hub": read_push, "pyroscope": read_push, "parca": read_write_raw, "otlp": read_otlp}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, headers, reply = (self.server.replies or [self.server.usual_reply]).pop(0)
        self.server.requests.append(Request(self.path, self.headers, body, time.monotonic(), status))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


class Receiver(http.server.ThreadingHTTPServer):
    """Gives `replies`, each a status, headers and a body, and after them `usual_reply`."""

    def __init__(self, kind, replies=()):
        super().__init__(("127.0.0.1", 0), Handler)
        self.kind, self.replies, self.usual_reply, self.requests = kind, list(replies), (200, {}, b""), []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def stored(self):
        return [profile for request in list(self.requests) if request.status == 200
                for profile in READERS[self.kind](request)]


@contextlib.contextmanager
def receiving(kind, replies=()):
    with Receiver(kind, replies) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def totals(profiles):
    """By sample type, then by stack."""
    sums = defaultdict(Counter)
    for profile in profiles:
        for name, values in profile.values.items():
            for (stack, _), value in values.items():
                sums[name][stack] += value
    return {name: +stacks for name, stacks in sums.items()}
