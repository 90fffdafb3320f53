"""The history: which captures are compared with which, and that nothing stored is lost."""
import contextlib
import gzip
import itertools
import json
import shutil
import sqlite3
import subprocess

import pytest

from capture_support import (capture, capture_json, complaints, history, privately,  # noqa: F401
                             stand_in_fixture)
from rig import needs_root
from support import FIXTURES, run, witness_json

PIDS = itertools.count(100)


def deploy(ptop, version, *options, work="USUAL", pid=None, **settings):
    ptop.script(f"start({pid or next(PIDS)}); finish({work})")
    return capture_json(ptop, "--version", version, *options, **settings)


def execute(ptop, script):
    ptop.state.mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(ptop.state / "history.db")) as database:
        database.executescript(script)


def findings(result):
    return [(finding["function"], finding["confirmed"]) for finding in result["diff"]["findings"]]


def test_a_regression_is_named_confirmed_and_listed(ptop):
    assert deploy(ptop, "v1", "--fail-on-regression")["diff"] is None
    first = deploy(ptop, "v2", "--fail-on-regression", work="SLOW", status=3)
    assert findings(first) == [("validate", False)]
    assert findings(deploy(ptop, "v2", "--kind", "replicate", work="SLOW")) == [("validate", True)]
    assert "validate" in capture(ptop, "--version", "v2").stdout.splitlines()[0]

    table = run(ptop.witness, "history", "--state-dir", ptop.state).stdout
    assert [line.split() for line in table.splitlines()[:3]] == [
        "ID STARTED WORKLOAD ENV VERSION KIND SECONDS BASELINE VERDICT".split(),
        "1 2023-11-14T22:13:20Z shop - v1 head 2.0 - -".split(),
        "2 2023-11-14T22:13:20Z shop - v2 head 2.0 v1 regressed: validate".split()]


def test_a_replicate_withdraws_what_does_not_repeat(ptop):
    deploy(ptop, "v1")
    assert deploy(ptop, "v2", work="SLOW")["diff"]["verdict"] == "regressed"
    diff = deploy(ptop, "v2", "--kind", "replicate")["diff"]
    assert (diff["findings"], [finding["function"] for finding in diff["withdrawn"]]) == ([], ["validate"])


def test_the_baseline_is_the_latest_other_head_of_the_series(ptop):
    steps = [("v1", [], None), ("v1", [], None), ("v2", [], "v1"), ("v9", ["--env", "staging"], None),
             ("v3", [], "v2"), ("v2", ["--kind", "replicate"], "v1"), ("v4", [], "v3"),
             ("'; --", ["--kind", "replicate"], "v4"), ("v1", [], "v4")]
    assert [deploy(ptop, version, *options)["baseline"] for version, options, _ in steps] == [
        baseline for _, _, baseline in steps]


def test_a_new_label_on_the_old_process_is_inconclusive_and_never_pooled(ptop):
    deploy(ptop, "v1", pid=7)
    early = deploy(ptop, "v2", pid=7)["diff"]
    assert early["verdict"] == "inconclusive" and "the deploy has not arrived" in json.dumps(early)
    assert deploy(ptop, "v3", pid=7)["baseline"] == "v1"
    assert findings(deploy(ptop, "v2", work="SLOW")) == [("validate", False)]


def test_concurrent_captures_are_all_stored_in_private_files(ptop):
    processes = [subprocess.Popen(ptop.command("--version", "v1"), stdout=subprocess.DEVNULL, umask=0)
                 for _ in range(8)]
    assert [process.wait(120) for process in processes] == [0] * 8
    assert len(history(ptop)) == 8
    assert [path.stat().st_mode & 0o777 for path in (ptop.state, ptop.state / "history.db")] == [0o700, 0o600]


def test_the_state_folder_follows_the_environment_and_listing_creates_nothing(ptop):
    env = {}
    for name, suffix in (("HOME", "/.local/state/witness"), ("XDG_STATE_HOME", "/witness"),
                         ("RUNNER_IDENTITY_DIR", "")):
        env[name] = str(ptop.folder / name)
        assert f"no captures in {env[name]}{suffix};" in run(ptop.witness, "history", env=env).stderr
        assert not (ptop.folder / name).exists()


@pytest.mark.parametrize("script, message", [
    ("PRAGMA user_version = 2", "has format 2, and this witness reads up to format 1"),
    ("PRAGMA application_id = 5", "is a database, but not a witness history"),
])
def test_a_newer_or_foreign_file_is_refused_untouched(ptop, script, message):
    deploy(ptop, "v1")
    execute(ptop, script)
    before = (ptop.state / "history.db").read_bytes()
    done = capture(ptop, "--version", "v2", status=1)
    assert message in done.stderr and "capturing" not in done.stderr
    assert (ptop.state / "history.db").read_bytes() == before


def test_a_damaged_baseline_does_not_cost_the_new_capture(ptop):
    deploy(ptop, "v1")
    execute(ptop, "UPDATE profiles SET pprof = x'1f8b00'")
    ptop.script("start(); finish()")
    [complaint] = complaints(capture(ptop, "--version", "v2", status=1))
    assert complaint.startswith("cannot compare with the prior version: ")
    assert deploy(ptop, "v3")["diff"]["verdict"] == "unchanged"


@needs_root
def test_a_full_disk_leaves_the_history_whole(ptop):
    deploy(ptop, "v1")
    shutil.copy(ptop.state / "history.db", ptop.folder)
    ptop.script("start(); os.system('cat /dev/zero >state/filler 2>&-'); finish()")

    done = privately('mount -t tmpfs -o size=256k tmpfs state; cp history.db state;'
                     '"$@" || echo "status $?" >&2; cp state/history.db* .',
                     *ptop.command("--version", "v2", "--out", ptop.out), cwd=ptop.folder)

    assert complaints(done) == [
        f"the capture did not enter the history: {ptop.state}/history.db: database or disk is full",
        "status 1"]
    assert (ptop.out / "cpu.pb.gz").exists()
    ptop.state = ptop.folder
    assert [entry["version"] for entry in history(ptop)] == ["v1"]
    assert deploy(ptop, "v2")["diff"]["verdict"] == "unchanged"


def test_a_format_1_history_is_still_read(ptop):
    execute(ptop, (FIXTURES / "format1/history.sql").read_text())
    assert {entry["version"]: entry["verdict"] for entry in history(ptop)} == {"v1": None, "v2": "unchanged"}
    result = deploy(ptop, "v3", work="SLOW")
    assert (result["baseline"], findings(result)) == ("v2", [("validate", False)])


def test_a_format_1_capture_folder_is_still_read(tmp_path):
    shutil.copy(FIXTURES / "format1/capture.json", tmp_path)
    profile = bytes.fromhex((FIXTURES / "format1/cpu.pb.hex").read_text())
    (tmp_path / "cpu.pb.gz").write_bytes(gzip.compress(profile))
    report = witness_json("report", tmp_path)
    assert (report["total"], report["functions"][0]["name"]) == (4000, "parse")
