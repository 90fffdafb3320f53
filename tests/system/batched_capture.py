"""A made-up capture folder with behavioural axes, laid out as ptop lays them out."""
import json

from profile_files import field, message, numbered

MODULES = {"": "shop", "c": "libc.so.6", "k": "[kernel.kallsyms]", "b": "[behaviour]"}
EVERY_BATCH = range(1, 18)
SECOND = 10**9
META = {
    "format": 1, "workload": "shop", "probes": {"attached": 13, "requested": 13, "missing": []},
    "overhead": {"budget_percent": 1.0, "spent_percent": 0.42},
    "gauges": {"cpu_sec": 3.0, "rss_bytes": {"start": 2**21, "end": 2**20}, "rss_peak_bytes": 2**22,
               "rss_bytes_per_sec": -2048, "threads": {"start": 2, "end": 2},
               "descriptors": {"start": 5, "end": 9}},
    "axes": {"cpu": {"state": "complete", "samples": 291, "coverage": 1.0},
             "offcpu": {"state": "complete", "samples": 17, "coverage": 0.9999},
             "lock": {"state": "complete", "samples": 0, "coverage": 0.004},
             "syscall": {"state": "complete", "samples": 18, "lost": 1, "coverage": 0.25, "reason": "low"},
             "io": {"state": "complete", "samples": 0, "coverage": 1.0, "reason": "low"}},
}
WAIT = "main save c:pthread_cond_wait c:futex_wait k:schedule"
PROFILES = {
    "cpu": ("cpu/nanoseconds", [("main parse", 0, 2 * SECOND), ("main save", 0, SECOND)]),
    "offcpu": ("off_cpu/nanoseconds", [(WAIT, batch, SECOND) for batch in EVERY_BATCH]),
    "lock": ("delay/nanoseconds", []),
    "syscall": ("calls/count", [*(("main log c:fputs c:write b:write", batch, 1000) for batch in EVERY_BATCH),
                                ("main save save c:fsync b:fsync", 3, 100)]),
    "io": ("operations/count", []),
}


def batched_pprof(sample_type, samples):
    """A sample is its frames from the root, each MODULE:NAME or NAME, its batch or 0, and its value."""
    strings, frames = {"": 0}, {}
    out = [field(1, message(*(numbered(strings, word) for word in sample_type.split("/"))))]
    for stack, batch, value in samples:
        label = field(3, message(numbered(strings, "batch"), 0, batch)) if batch else b""
        ids = [numbered(frames, frame) + 1 for frame in reversed(stack.split())]
        out.append(field(2, message(ids, [value]) + label))
    out += [field(3, message(row, 0, 0, 0, numbered(strings, file)))
            for row, file in enumerate(MODULES.values(), 1)]
    for row, frame in enumerate(frames, 1):
        module, _, name = frame.rpartition(":")
        out.append(field(4, message(row, list(MODULES).index(module) + 1, row, message(row))))
        out.append(field(5, message(row, numbered(strings, name))))
    return b"".join(out + [field(6, text.encode()) for text in strings])


def write_capture(folder, **changed_axes):
    (folder / "capture.json").write_text(json.dumps({**META, "axes": {**META["axes"], **changed_axes}}))
    for axis, profile in PROFILES.items():
        (folder / f"{axis}.pb.gz").write_bytes(batched_pprof(*profile))
    return folder
