"""A tenant's view of the hub's profile store, with writers and readers that share no code with Witness."""
import gzip
import itertools
import json
import os
import struct
import time
from collections import Counter
from urllib.parse import urlencode

from profile_files import field, message, numbered, varint
from protobuf_reader import fields, numbers
from support import witness

CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
SAMPLES = "process_cpu:samples:count:cpu:nanoseconds"
PUSH = "/push.v1.PusherService/Push"
OTLP = "/v1development/profiles"
QUERIER = "/querier.v1.QuerierService/"
PROTO = {"Content-Type": "application/proto"}
# In seconds, two hours ago and on a whole hour.
START = int(time.time()) // 3600 * 3600 - 7200

tenant_numbers = itertools.count()


def timed_pprof(samples, at=START, types=("cpu/nanoseconds",), period_type="cpu/nanoseconds"):
    """A sample is a stack such as "main;work", its value or values, and perhaps a dict of labels."""
    strings, functions = {"": 0}, {}

    def pair(name):
        return message(*(numbered(strings, part) for part in name.split("/")))

    def label(key, value):
        is_text = isinstance(value, str)
        return field(3, field(1, numbered(strings, key)) +
                     field(2 if is_text else 3, numbered(strings, value) if is_text else value))

    out = [field(1, pair(name)) for name in types]
    for stack, values, *labels in samples:
        ids = [numbered(functions, name) + 1 for name in reversed(stack.split(";")) if name]
        out.append(field(2, message(ids, [values] if isinstance(values, int) else list(values)) +
                         b"".join(label(*item) for item in (labels or [{}])[0].items())))
    for name, row in functions.items():
        out.append(field(4, message(row + 1, 0, 0x1000 + row, message(row + 1, 7))))
        out.append(field(5, message(row + 1, numbered(strings, name), 0, numbered(strings, "app.go"))))
    out += [field(9, round(at * 1000) * 10**6), field(10, 15 * 10**9), field(11, pair(period_type)),
            field(12, 10**7)]
    return b"".join(out + [field(6, text.encode()) for text in strings])


def push_series(labels, *profiles):
    return field(1, b"".join(field(1, message(name.encode(), value.encode())) for name,
                             value in labels.items()) +
                 b"".join(field(2, message(profile)) for profile in profiles))


def form(**parts):
    """A body and its headers."""
    body = b"".join(b'--edge\r\nContent-Disposition: form-data; filename="x"; name="%s"\r\n'
                    b"Content-Type: application/octet-stream\r\n\r\n%s\r\n" % (name.encode(), content)
                    for name, content in parts.items())
    return body + b"--edge--\r\n", {"Content-Type": "multipart/form-data; boundary=edge"}


def read_pprof(data):
    """For each "type/unit", the value of each stack."""
    top = fields(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)

    def text(row, number):
        return top[6][sum(row[number])].decode()

    names = {row[1][0]: text(row, 2) for row in map(fields, top[5])}
    frames = {row[1][0]: [names[fields(line)[1][0]] for line in row[4]] for row in map(fields, top[4])}
    types = {f"{text(row, 1)}/{text(row, 2)}": Counter() for row in map(fields, top[1])}
    for row in map(fields, top[2]):
        stack = ";".join(reversed([name for location in numbers(row[1]) for name in frames[location]]))
        for stacks, value in zip(types.values(), numbers(row[2]), strict=True):
            stacks[stack] += value
    return {name: dict(+stacks) for name, stacks in types.items()}


def read_flame_graph(graph, column=0, columns=1):
    """The value of each stack, found from where the nodes lie, as Grafana finds it."""
    stacks, above, width = Counter(), [], 3 * columns + 1
    for depth, level in enumerate(graph["levels"]):
        values, edge, nodes = [int(value) for value in level["values"]], 0, []
        for at in range(0, len(values), width):
            gap, total, own = values[at + 3 * column:at + 3 * column + 3]
            start, edge = edge + gap, edge + gap + total
            if total:
                path = next(path for left, right, path in above if left <= start and edge <= right) + \
                    [graph["names"][values[at + width - 1]]] if depth else []
                nodes.append((start + own, edge, path))
                stacks[";".join(path)] += own
        above = nodes
    return dict(+stacks)


class OtlpRequest:
    def __init__(self):
        self.tables = {number: {b"": 0} for number in range(1, 8)}
        self.resources = []

    def entry(self, table, value):
        return numbered(self.tables[table], value)

    def string(self, text):
        return self.entry(5, text.encode())

    def pair(self, name):
        return message(*map(self.string, name.split("/")))

    def location(self, name):
        """A name that ends in .so is a library with no symbols."""
        if name.endswith(".so"):
            return self.entry(2,
                              message(self.entry(1, message(0x1000, 0x2000, 0, self.string(name))), 0x1234))
        return self.entry(2, field(3, message(self.entry(3, message(self.string(name))), 7)))

    def sample(self, stack, values=(), attributes=None, link=None, timestamps=0):
        indices = [self.entry(6, message(self.string(key), message(value.encode())))
                   for key, value in (attributes or {}).items()]
        locations = [self.location(name) for name in reversed(stack.split(";"))]
        return message(self.entry(7, message(locations)), indices,
                       self.entry(4, message(*map(bytes.fromhex, link))) if link else 0, list(values),
                       bytes(8 * timestamps))

    def add(self, attributes, samples, sample_type="samples/count", period_type="cpu/nanoseconds", at=START):
        profile = field(1, self.pair(sample_type)) + b"".join(field(2, sample) for sample in samples) + \
            varint(3 << 3 | 1) + struct.pack("<Q", at * 10**9)
        if period_type:
            profile += field(5, self.pair(period_type)) + field(6, 50)
        resource = b"".join(field(1, message(key.encode(), field(3, value) if isinstance(value, int)
                                             else message(value.encode()))) for key,
                            value in attributes.items())
        self.resources.append(field(1, message(resource, field(2, profile))))
        return self

    def __bytes__(self):
        return b"".join(self.resources) + field(2, b"".join(
            field(number, value) for number, table in self.tables.items() for value in table))


class Tenant:
    """A new tenant of the hub, with an ingest and a read token."""

    def __init__(self, hub):
        self.hub, self.name = hub, hub.tenant(f"t{next(tenant_numbers)}", enabled=False)
        self.sender, self.reader = hub.token(self.name, "ingest"), hub.token(self.name, "read")

    def admin(self, *words, **options):
        return self.hub.admin(*words, "--tenant", self.name, **options)

    def usage(self):
        return json.loads(self.admin("profiles", "show", "--json").stdout)

    def post(self, path, body, headers=None):
        return self.hub.call("POST", path, self.sender, body, headers)

    def ingest(self, body, headers=None, name="shop", path="/ingest", **parameters):
        """A parameter may end in an underscore, as from_ must."""
        query = urlencode({"name": name} | {key.rstrip("_"): value for key, value in parameters.items()})
        return self.post(f"{path}?{query}", body, headers)

    def send(self, *arguments, **options):
        reply = self.ingest(*arguments, **options)
        assert (reply.status, reply.body) == (200, b"")

    def get(self, path):
        return self.hub.call("GET", path, self.reader)

    def call(self, method, body, headers=None):
        return self.hub.call("POST", QUERIER + method, self.reader, body, headers)

    def ask(self, method, **request):
        reply = self.call(method, request)
        assert reply.status == 200, reply
        return reply.json

    def types(self, **request):
        return [entry["ID"] for entry in self.ask("ProfileTypes", **request)["profileTypes"]]

    def values(self, name, *matchers, **request):
        return self.ask("LabelValues", name=name, matchers=matchers, **request)["names"]

    def graph(self, type_id=CPU, selector="{}", **request):
        return self.ask("SelectMergeStacktraces", profileTypeID=type_id, labelSelector=selector,
                        **request)["flamegraph"]

    def stacks(self, *arguments, **request):
        return read_flame_graph(self.graph(*arguments, **request))

    def totals(self, selector="{}"):
        return {type_id: int(self.graph(type_id, selector)["total"])
                for type_id in self.values("__profile_type__", selector)}

    def uploads(self, **parameters):
        return self.get("/api/profiles/uploads?" + urlencode(parameters)).json["uploads"]

    def query(self, *arguments, env=None, **options):
        return witness("query", "--hub", self.hub.url, *arguments,
                       env=os.environ | {"WITNESS_TOKEN": self.reader} | (env or {}), **options)
