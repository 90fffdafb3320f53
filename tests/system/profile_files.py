"""Writers of pprof and JFR files that share no code with Witness, and can be told to break the rules."""
import struct


def varint(number):
    number &= 2**64 - 1
    out = bytearray()
    while number >= 0x80:
        out.append(number & 0x7f | 0x80)
        number >>= 7
    return bytes(out + bytes([number]))


def field(number, value):
    """Bytes are a nested message or a string, and a list is packed."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    body = b"".join(map(varint, value)) if isinstance(value, list) else value
    return varint(number << 3 | 2) + varint(len(body)) + body


def message(*values):
    """Fields 1, 2, 3... in order."""
    return b"".join(field(number, value) for number, value in enumerate(values, 1))


def numbered(table, key):
    return table.setdefault(key, len(table))


def pprof(samples, types=("samples/count",), *, id_of=lambda row: row + 1, packed=True, function_ids=True,
          extra=b"", **texts):
    """`samples` maps a stack, root first, to its values. A frame is a name, or a tuple of inlined names."""
    strings, functions, locations = {"": 0}, {}, {}

    def text(value):
        return numbered(strings, value)

    def function_id(name):
        row = numbered(functions, name)
        return id_of(row) if function_ids else 0

    out = [field(1, message(*map(text, name.split("/")))) for name in types]
    for stack, values in samples.items():
        ids = [id_of(numbered(locations, frame)) for frame in reversed(stack)]
        loose = [] if packed else [field(1, n) for n in ids] + [field(2, n) for n in values]
        out.append(field(2, b"".join(loose) or message(ids, list(values))))
    for frame, row in locations.items():
        names = (frame,) if isinstance(frame, str) else frame
        lines = b"".join(field(4, message(function_id(name), 7)) for name in reversed(names))
        out.append(field(4, message(id_of(row), 1, 0x1000 + row) + lines))
    out += [field(5, message(function_id(name), text(name))) for name in functions]
    numbers = {"drop_frames": 7, "keep_frames": 8, "default_type": 14}
    out += [field(numbers[key], text(value)) for key, value in texts.items() if key != "binary"]
    if "binary" in texts:
        out.append(field(3, message(1, 0x1000, 2**32, 0, text(texts["binary"]))))
    out += [field(6, value.encode()) for value in strings]
    return b"".join(out) + extra


# A field is NAME:TYPE, with @ for a key into a pool and [] for an array.
JFR_TYPES = {
    "boolean": "", "int": "", "long": "", "double": "", "java.lang.String": "",
    "jdk.types.Symbol": "string:java.lang.String",
    "java.lang.Class": "name:@jdk.types.Symbol",
    "jdk.types.Method": "type:@java.lang.Class name:@jdk.types.Symbol",
    "jdk.types.StackFrame": "method:@jdk.types.Method lineNumber:int",
    "jdk.types.StackTrace": "truncated:boolean frames:[]jdk.types.StackFrame",
    "jdk.CPULoad": "load:double",
    "jdk.ActiveSetting": "id:long name:java.lang.String value:java.lang.String",
    "jdk.ExecutionSample": "stackTrace:@jdk.types.StackTrace state:java.lang.String",
    "profiler.WallClockSample": "stackTrace:@jdk.types.StackTrace samples:int",
    "jdk.JavaMonitorEnter": "duration:long stackTrace:@jdk.types.StackTrace",
    "jdk.ObjectAllocationInNewTLAB": "stackTrace:@jdk.types.StackTrace allocationSize:long tlabSize:long",
    "jdk.ObjectAllocationSample": "stackTrace:@jdk.types.StackTrace weight:long",
}


class JfrChunk:
    """Type ids start at `first_id`, as they differ from chunk to chunk in real files."""

    def __init__(self, first_id=10, ticks_per_sec=10**9, types=None):
        self.types = types or JFR_TYPES
        self.ids = {name: first_id + i for i, name in enumerate(self.types)}
        self.ticks_per_sec, self.pools, self.events = ticks_per_sec, {}, []

    @staticmethod
    def sized(body):
        """The size counts itself, and is padded to four bytes."""
        return varint(len(body) + 4 | 1 << 28)[:3] + bytes([len(body) + 4 >> 21]) + body

    @staticmethod
    def string(text):
        if text.isascii():
            return b"\3" + varint(len(text)) + text.encode()
        units = [unit for unit, in struct.iter_unpack(">H", text.encode("utf-16-be"))]
        return b"\4" + varint(len(units)) + b"".join(map(varint, units))

    def pooled(self, type_name, value):
        return varint(numbered(self.pools.setdefault(type_name, {}), value) + 1)

    def symbol(self, text):
        return self.pooled("jdk.types.Symbol", self.string(text))

    def frame(self, name):
        class_name, _, method = name.rpartition(".")
        method_value = self.pooled("java.lang.Class", self.symbol(class_name)) + self.symbol(method)
        return self.pooled("jdk.types.Method", method_value) + varint(7)

    def stack(self, *names, truncated=False):
        frames = b"".join(map(self.frame, reversed(names)))
        return self.pooled("jdk.types.StackTrace", bytes([truncated]) + varint(len(names)) + frames)

    def add(self, type_name, *values):
        encoders = {int: varint, str: self.string, bytes: bytes}
        body = b"".join(encoders[type(value)](value) for value in values)
        self.events.append(self.sized(varint(self.ids[type_name]) + body))

    def set(self, name, value):
        self.add("jdk.ActiveSetting", self.ids["jdk.ExecutionSample"], name, value)

    def metadata(self):
        strings = {}

        def element(tag, attributes, children=()):
            pairs = [varint(numbered(strings, str(text))) for pair in attributes.items() for text in pair]
            return b"".join([varint(numbered(strings, tag)), varint(len(attributes)), *pairs,
                             varint(len(children)), *children])

        def member(spec):
            name, kind = spec.split(":")
            marks = {"@": {"constantPool": "true"}, "[": {"dimension": 1}}.get(kind[0], {})
            return element("field", {"name": name, "class": self.ids[kind.lstrip("@[]")], **marks})

        classes = [element("class", {"id": self.ids[name], "name": name}, list(map(member, specs.split())))
                   for name, specs in self.types.items()]
        root = element("root", {}, [element("metadata", {}, classes)])
        return self.sized(bytes(4) + varint(len(strings)) + b"".join(map(self.string, strings)) + root)

    def __bytes__(self):
        pools = b"".join(varint(self.ids[name]) + varint(len(pool)) +
                         b"".join(varint(row + 1) + value for value, row in pool.items())
                         for name, pool in self.pools.items())
        events = b"".join(self.events)
        before = events + self.sized(b"\1" + bytes(4) + varint(len(self.pools)) + pools)
        body = before + self.metadata()
        return struct.pack(">4sHH7QI", b"FLR", 2, 0, 68 + len(body), 68 + len(events), 68 + len(before),
                           10**18, 5 * 10**9, 0, self.ticks_per_sec, 1) + body


def sample_recording(**options):
    chunk = JfrChunk(**options)
    chunk.add("jdk.CPULoad", struct.pack(">d", 0.5))
    chunk.add("jdk.ExecutionSample", chunk.stack("app/Main.run", "app/Größe.𝜋"), "STATE_RUNNABLE")
    chunk.add("jdk.ExecutionSample", chunk.stack("libc.so.6.read", truncated=True), "STATE_RUNNABLE")
    chunk.add("jdk.JavaMonitorEnter", 3000, chunk.stack("app/Main.run"))
    chunk.add("jdk.ObjectAllocationSample", chunk.stack("app/Main.run"), 700)
    return chunk
