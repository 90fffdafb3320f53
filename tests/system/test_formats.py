"""Other tools' files read the same however they were saved, and bad ones are refused by name and cause."""
import codecs
import gzip
import os
import subprocess

import pytest
from profile_files import JFR_TYPES, JfrChunk, field, message, pprof, sample_recording
from support import BUILD, witness, witness_json

FOLDED = "main;parse request;café 3\nmain;reply 2\nmain;parse request;café 1\n"
SAMPLES = {("main", "parse request", "café"): [4], ("main", "reply"): [2]}
STACKS = {"main;parse request;café": 4, "main;reply": 2}
HEAP_TYPES = ("alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes")


@pytest.fixture
def saved(tmp_path):
    """The name misleads, since only content may count."""
    def save(content):
        path = tmp_path / "input.jfr"
        path.write_bytes(content.encode() if isinstance(content, str) else bytes(content))
        return path
    return save


def stacks(path, *options):
    lines = witness("report", path, "--folded", *options).stdout.splitlines()
    return {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}


def refusal(path):
    done = witness("report", path, status=1, timeout=20)
    assert done.stdout == "" and done.stderr.startswith(f"witness: {path}: ")
    return done.stderr.removeprefix(f"witness: {path}: ").removesuffix("\n")


SAME_PROFILE = {
    "folded": FOLDED,
    "crlf": FOLDED.replace("\n", "\r\n"),
    "cr": FOLDED.replace("\n", "\r"),
    "bom": "\ufeff" + FOLDED,
    "joined with marks": "".join("\ufeff" + line for line in FOLDED.splitlines(True)),
    "utf-16le": codecs.BOM_UTF16_LE + FOLDED.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16be": codecs.BOM_UTF16_BE + FOLDED.encode("utf-16-be"),
    "blank lines": "\n \n" + FOLDED.replace("\n", "\n\n"),
    "no last newline": FOLDED.rstrip(),
    "padding": " " + FOLDED.replace("\n", " \t\n  "),
    "tabs": FOLDED.replace(" 3", "\t3").replace(" 2", " \t 2"),
    "comments": "# taken in 2026\n#\n" + FOLDED,
    "whole floats": FOLDED.replace("\n", ".0\n"),
    "zero count": FOLDED + "main;idle 0\n",
    "folded gzip": gzip.compress(FOLDED.encode()),
    "gzip members": b"".join(gzip.compress(line.encode()) for line in FOLDED.splitlines(True)),
    "pprof": pprof(SAMPLES),
    "pprof gzip": gzip.compress(pprof(SAMPLES)),
    "unpacked numbers": pprof(SAMPLES, packed=False),
    "sparse ids": pprof(SAMPLES, id_of=lambda row: 2**63 - 1000 * row),
    "ids out of order": pprof(SAMPLES, id_of=lambda row: [1, 4, 2, 3][row]),
    "old .NET ids": pprof(SAMPLES, function_ids=False),
    "unknown field": pprof(SAMPLES, extra=field(99, b"later")),
    "inlined": pprof({(("main", "parse request"), "café"): [4], (("main", "reply"),): [2]}),
}


@pytest.mark.parametrize("form", SAME_PROFILE)
def test_every_form_of_a_profile_reads_the_same(saved, form):
    assert stacks(saved(SAME_PROFILE[form]), "--axis", "cpu") == STACKS


def test_a_pipe_is_an_input():
    done = subprocess.run([BUILD / "witness", "report", "/dev/stdin", "--folded"], check=True,
                          input=SAME_PROFILE["pprof gzip"], capture_output=True)
    assert done.stdout.decode() == "main;parse request;café 4\nmain;reply 2\n"


BAD_LINE = "expected a folded stack and a whole count, as in 'main;work 12', but it ends"
REFUSED = {
    "the file is empty": b"",
    "holds no samples": "\n\n",
    f"line 4: {BAD_LINE} 'main;rep'": FOLDED + "main;rep",
    f"line 3: {BAD_LINE} 'a 1.5'": "a 1\r\n\r\na 1.5\r\n",
    f"line 1: {BAD_LINE} 'a -1'": "a -1\n",
    f"line 1: {BAD_LINE} '12'": "12\n",
    "line 2: the values add up to more than 63 bits can hold": f"a {2**63 - 1}\nb 1\n",
    "line 4: holds a NUL byte, so this is not folded text in UTF-8": FOLDED + "\0\0\0",
    "the UTF-16 text is cut short or corrupt": FOLDED.encode("utf-16")[:-1],
    "the gzip data is cut short or corrupt": SAME_PROFILE["pprof gzip"][:-1],
    "cut short, corrupt, or not a profile": pprof(SAMPLES)[:-1],
    "corrupt pprof: string 6 is missing; the file may be cut short":
        pprof(SAMPLES).removesuffix(field(6, b"reply")),
    "corrupt pprof: location 9 is missing": pprof(SAMPLES, extra=field(2, message([9], [1]))),
    "corrupt pprof: a sample has 2 values for 1 sample types": pprof({("a",): [1, 2]}),
    "corrupt pprof: there is no sample type": pprof({}, ()),
    "corrupt pprof: a function has the reserved id 0": pprof(SAMPLES, id_of=lambda row: row),
    "corrupt pprof: function 1 is defined twice, as when two files are joined": pprof(SAMPLES) * 2,
    "more than the limit of 16 sample types": pprof({}, [f"t{i}/count" for i in range(17)]),
    "one Sample decodes to more than the limit of 16 MiB":
        pprof(SAMPLES, extra=field(2, field(1, b"\1" * (2**21 + 1)))),
    "its stacks hold more than the limit of 200000000 frames":
        pprof({("a",): [1]}, extra=field(4, message(2) + field(4, message(1)) * 20000) +
              field(2, message([2] * 20000, [1]))),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(saved, cause):
    assert refusal(saved(REFUSED[cause])) == cause


def test_a_missing_file_is_named(tmp_path):
    assert refusal(tmp_path / "absent") == "No such file or directory"


def test_the_size_limit_holds_packed_and_unpacked(saved):
    mebibyte = gzip.compress(b"# " + b"x" * (2**20 - 7) + b"\na 1\n")
    assert stacks(saved(mebibyte * 256)) == {"a": 256}
    one_byte_more = mebibyte * 256 + gzip.compress(b"\n")
    assert refusal(saved(one_byte_more)) == "unpacks to more than the limit of 256 MiB"
    path = saved(b"")
    os.truncate(path, 256 * 2**20 + 1)
    assert refusal(path) == "larger than the limit of 256 MiB"


@pytest.mark.parametrize("types, axes", [
    (["samples/count", "cpu/nanoseconds"], ["cpu"]),
    (["samples/count", "wall/microseconds"], ["wall"]),
    (["contentions/count", "delay/nanoseconds"], ["lock"]),
    (HEAP_TYPES, ["inuse", "alloc"]),
    (["alloc-size/bytes", "cpu/nanoseconds"], ["cpu", "alloc"]),
    (["goroutine/count"], ["goroutine"]),
])
def test_sample_types_find_their_axes(saved, types, axes):
    report = witness_json("report", saved(pprof({("a",): [1] * len(types)}, types)))
    assert list(report["capture"]["axes"]) == axes
    assert [report["axis"], f"{report['type']}/{report['unit']}"] == [axes[0], types[-1]]


def test_a_type_alone_finds_its_axis_and_only_its_samples(saved):
    path = saved(pprof({("freed",): [1, 20, 0, 0], ("kept",): [3, 40, 5, 60]}, HEAP_TYPES))
    assert stacks(path, "--type", "alloc_space") == {"freed": 20, "kept": 40}
    assert stacks(path, "--type", "inuse_objects") == {"kept": 5}


def test_the_default_type_is_the_files_unless_that_is_all_zero(saved):
    def default(values):
        return witness_json("report", saved(pprof({("a",): values}, HEAP_TYPES, default_type="alloc_space")))

    assert default([1, 1, 1, 1])["type"] == "alloc_space"
    assert default([0, 0, 1, 1])["axis"] == "inuse"


def test_code_with_no_function_goes_by_its_binary(saved):
    assert stacks(saved(pprof({((),): [3]}, binary="/srv/app"))) == {"[app]": 3}
    assert stacks(saved(pprof({((),): [3], (): [1]}))) == {"[unknown]": 3, "[no stack]": 1}


def test_dropped_frames_go_with_what_they_call(saved):
    samples = {("main", "malloc", "brk"): [1], ("main", ("f", "malloc", "g"), "h"): [2], ("malloc", "f"): [4],
               ("main", "malloc_kept"): [8], ("main", "my_malloc"): [16], ("main", "new(long)"): [32]}
    assert stacks(saved(pprof(samples, drop_frames="malloc.*|new", keep_frames=".*kept"))) == {
        "main": 33, "main;f": 2, "malloc;f": 4, "main;malloc_kept": 8, "main;my_malloc": 16}


@pytest.mark.parametrize("pattern, cause", [("(", "missing closing parenthesis"),
                                            ("(a+)+", "match limit exceeded")])
def test_a_bad_drop_pattern_drops_nothing_and_says_so(saved, pattern, cause):
    path = saved(pprof({("main", "aa", "a" * 60 + "!"): [1]}, drop_frames=pattern))
    assert stacks(path) == {"main;aa;" + "a" * 60 + "!": 1}
    assert f"note: no frames were dropped, since the file's drop_frames pattern fails: {cause}\n" in \
        witness("report", path).stdout


def test_jfr_chunks_have_their_own_ids_and_clocks(saved):
    first = sample_recording()
    first.set("period", "20 ms")
    path = saved(gzip.compress(bytes(first) + bytes(sample_recording(first_id=13, ticks_per_sec=3 * 10**9))))
    assert stacks(path) == {"app/Main.run;app/Größe.𝜋": 2, "[truncated];read": 2}
    assert witness_json("report", path, "--type", "cpu")["total"] == 4 * 20 * 10**6
    assert stacks(path, "--axis", "lock") == {"app/Main.run": 3000 + 1000}
    assert stacks(path, "--axis", "alloc") == {"app/Main.run": 1400}
    assert witness_json("report", path)["capture"]["duration_sec"] == 10


def test_jfr_gives_no_cpu_time_without_an_interval(saved):
    assert "there is no sample type 'cpu'" in witness("report", saved(sample_recording()), "--type", "cpu",
                                                      status=1).stderr


def test_jfr_sleeping_threads_count_as_wall_and_not_as_cpu(saved):
    chunk = JfrChunk()
    chunk.set("event", "wall")
    chunk.add("jdk.ExecutionSample", chunk.stack("A.spin"), "STATE_RUNNABLE")
    chunk.add("jdk.ExecutionSample", chunk.stack("A.wait"), "STATE_SLEEPING")
    chunk.add("profiler.WallClockSample", chunk.stack("A.wait"), 9)
    assert stacks(saved(chunk), "--axis", "cpu") == {"A.spin": 1}
    assert stacks(saved(chunk), "--type", "wall") == {"A.spin": 50 * 10**6, "A.wait": 500 * 10**6}


def test_jfr_allocations_are_not_counted_twice(saved):
    chunk = sample_recording()
    chunk.add("jdk.ObjectAllocationInNewTLAB", chunk.stack("A.grow"), 24, 4096)
    assert stacks(saved(chunk), "--axis", "alloc") == {"A.grow": 4096}


def endless_recording(layout, *values):
    chunk = JfrChunk(types={**JFR_TYPES, "Empty": "", "jdk.ExecutionSample": layout})
    chunk.add("jdk.ExecutionSample", *values)
    return chunk


GOOD_JFR = bytes(sample_recording())
REFUSED_JFR = {
    "JFR chunk 2: the file is cut short": GOOD_JFR + GOOD_JFR[:-1],
    "JFR chunk 1: the recording was not finished": GOOD_JFR[:24] + bytes(8) + GOOD_JFR[32:],
    "JFR chunk 1: an event has an impossible size": GOOD_JFR[:68] + b"\0" + GOOD_JFR[69:],
    "JFR chunk 1: its types nest too deeply": endless_recording("again:jdk.ExecutionSample"),
    "JFR chunk 1: its values stand for far more data than it holds": endless_recording("all:[]Empty", 2**55),
    "the recording holds no CPU, wall, lock or allocation events": JfrChunk(),
}


@pytest.mark.parametrize("cause", REFUSED_JFR)
def test_a_bad_recording_is_refused_with_its_cause(saved, cause):
    assert refusal(saved(REFUSED_JFR[cause])) == cause
