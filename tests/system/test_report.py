"""`witness report` on capture folders."""
import json
import resource
import signal

import pytest
from profile_files import pprof
from support import witness, witness_json

META = {
    "format": 1, "workload": "shop", "version": "v2", "env": "prod", "duration_sec": 60.0, "hz": 97,
    "probes": {"attached": 1, "requested": 2, "missing": [{"name": "free", "reason": "no such symbol"}]},
    "notes": ["the target exited \x1b[2J"],
    "axes": {"cpu": {"state": "partial", "samples": 10, "lost": 2, "truncated": 1},
             "inuse": {"state": "unavailable", "reason": "no allocator was found"}},
}
SAMPLES = {("main", "walk", "walk", "walk"): [6, 1500 * 10**6], ("main", "walk", "[u8; 4]\x07"): [4, 10**9]}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "capture.json").write_text(json.dumps(META))
    (tmp_path / "cpu.pb.gz").write_bytes(pprof(SAMPLES, ["samples/count", "cpu/nanoseconds"]))
    return tmp_path


def test_text_says_how_complete_the_capture_is_and_stays_text(folder):
    assert witness("report", folder, "--top", 2).stdout == """\
shop, version v2, env prod, 60.0 s at 97 Hz
1 of 2 probes attached
missing probe free: no such symbol
axis cpu: partial, 2.50 s from 10 samples, 2 lost, 1 truncated
axis inuse: unavailable: no allocator was found
note: the target exited \\x1b[2J

Total cpu: 2.50 s
       SELF              TOTAL          FUNCTION
     1.50 s   60.0%     2.50 s  100.0%  walk
     1.00 s   40.0%     1.00 s   40.0%  [u8; 4]\\x07
                                        and 1 more
"""


def test_json_lists_every_function_and_counts_recursion_once(folder):
    assert witness_json("report", folder, "--type", "samples") == {
        "axis": "cpu", "type": "samples", "unit": "count", "total": 10, "capture": META,
        "functions": [{"name": "walk", "self": 6, "total": 10},
                      {"name": "[u8; 4]\\x07", "self": 4, "total": 4},
                      {"name": "main", "self": 0, "total": 10}]}


def test_a_semicolon_in_a_name_makes_no_extra_frame(folder):
    assert witness("report", folder, "--folded", "--type", "samples").stdout == \
        "main;walk;walk;walk 6\nmain;walk;[u8: 4]\\x07 4\n"


@pytest.mark.parametrize("options, cause", [
    (["--axis", "inuse"], "axis 'inuse' was not measured: no allocator was found"),
    (["--axis", "gpu"], "there is no axis 'gpu'; axis cpu has samples, cpu"),
    (["--type", "delay"], "there is no sample type 'delay'; axis cpu has samples, cpu"),
])
def test_what_was_not_measured_is_an_error_and_not_zero(folder, options, cause):
    assert witness("report", folder, *options, status=1).stderr == f"witness: {folder}: {cause}\n"


@pytest.mark.parametrize("name, content, cause", [
    ("capture.json", None, "not a capture folder: it has no capture.json"),
    ("capture.json", "{\n", "capture.json: line 2: string or '}' expected near end of file"),
    ("capture.json", json.dumps({**META, "format": 2}),
     "the capture has format 2, and this witness reads format 1: upgrade witness"),
    ("capture.json", json.dumps({**META, "axes": {"cpu": {}}}),
     "capture.json: the \"state\" of axis 'cpu' is not complete, partial or unavailable"),
    ("capture.json", json.dumps({**META, "axes": {"../cpu": {"state": "complete"}}}),
     "'../cpu' cannot be the name of an axis"),
    ("cpu.pb.gz", None, "cpu.pb.gz: No such file or directory"),
    ("cpu.pb.gz", "junk", "cpu.pb.gz: cut short, corrupt, or not a profile"),
])
def test_a_damaged_folder_is_refused_with_its_cause(folder, name, content, cause):
    (folder / name).unlink()
    if content is not None:
        (folder / name).write_text(content)
    assert witness("report", folder, status=1).stderr == f"witness: {folder}: {cause}\n"


def test_capture_json_may_have_been_saved_on_windows(folder):
    (folder / "capture.json").write_text(json.dumps(META, indent=1), encoding="utf-8-sig", newline="\r\n")
    assert witness_json("report", folder)["capture"] == META


@pytest.mark.parametrize("arguments, cause", [
    ([], "give one INPUT"), (["a", "b"], "give one INPUT"), (["a", "--json", "--folded"], "give only one of"),
    (["a", "--top", "0"], "--top takes a positive whole number"), (["a", "--html"], "--html needs a value"),
])
def test_bad_usage_is_named(arguments, cause):
    assert cause in witness("report", *arguments, status=2).stderr


def test_a_page_that_cannot_be_written_leaves_the_old_one_whole(folder):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    page = folder / "page.html"
    witness("report", folder, "--html", page)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = witness("report", folder, "--html", page, status=1, preexec_fn=limit_file_size)
    assert done.stderr == f"witness: cannot write {page}: File too large\n"
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_page_can_go_to_a_pipe(folder):
    assert witness("report", folder, "--html", "/dev/stdout").stdout.endswith("</html>\n")
