"""witness capture: its options, its targets and where the result goes."""
import json
import os
import pty
import signal
import socket
import subprocess
import sys

import pytest

from capture_support import capture, capture_json, complaints, history, stand_in_fixture  # noqa: F401
from rig import needs_root, running
from standin import capturing
from support import BUILD, run, witness, witness_json

UNTIL_STOPPED = "start(); await_stop(); finish(ending=BY_STOP)"
ECHO_REQUEST = "target(); send(FAILED, repr(struct.unpack('=5I', request[-20:]))); sys.exit(1)"
SPIN = [sys.executable, "-Sc", "print(flush=True)\nwhile True: pass"]


@pytest.mark.parametrize("options, message", [
    ("", "name a target"),
    ("--", "name a target"),
    ("--pid 1 --workload a", "name only one target"),
    ("--pid 1 -- true", "name only one target"),
    ("1234", "unexpected argument '1234'"),
    ("--pid 0", "--pid must be a whole number from 1 to 2147483647, not '0'"),
    ("--pid 1 --duration 0.9", "--duration must be a number of seconds from 1 to 86400, not '0.9'"),
    ("--pid 1 --duration 5m", "--duration must be"),
    ("--pid 1 --duration nan", "--duration must be"),
    ("--pid 1 --warmup -1", "--warmup must be"),
    ("--pid 1 --hz 1001", "--hz must be a whole number from 1 to 1000"),
    ("--pid 1 --axes cpu,gpu", "unknown axis 'gpu'; --axes takes: cpu"),
    ("--pid 1 --budget 0.09", "--budget must be a percentage from 0.1 to 100, not '0.09'"),
    ("--pid 1 --budget 101", "--budget must be"),
    ("--pid 1 --budget nan", "--budget must be"),
    ("--pid 1 --kind base", "--kind must be head or replicate"),
    ("--pid 1 --version=", "--version is empty"),
    ("--pid 1 --version v\x1b", "--version must be printable text of at most 255 bytes, not 'v\\x1b'"),
    ("--pid 1 --fail-on-regression", "--fail-on-regression needs --version"),
    ("--warmup 1 -- true", "a command is captured from its start"),
])
def test_bad_usage_names_the_option(ptop, options, message):
    assert complaints(run(ptop.witness, "capture", *options.split(), status=2))[0].startswith(message)


@pytest.mark.parametrize("options, warmup_duration_hz_axes_budget", [
    ("", (5000, 60000, 97, 511, 10000)),
    ("--warmup 0 --duration 1 --hz 1000 --budget 100", (0, 1000, 1000, 511, 10**6)),
    ("--warmup 0.25 --duration 86400 --budget 0.1% --axes cpu,lock", (250, 86400000, 97, 5, 1000)),
    ("--warmup 0 -- true", (0, 86400000, 97, 511, 10000)),
])
def test_options_and_defaults_reach_ptop(ptop, options, warmup_duration_hz_axes_budget):
    ptop.script(ECHO_REQUEST)
    target = [] if "-- " in options else ["--pid", 4242]
    done = run(ptop.witness, "capture", *target, *options.split(), status=1)
    assert complaints(done) == [repr(warmup_duration_hz_axes_budget)]


def test_capture_json_holds_the_documented_keys_and_no_others(ptop):
    ptop.script("start(); send(PROBE, 'b', 0, 'too old'); send(NOTE, 'mind this'); finish()")
    result = capture_json(ptop, "--out", ptop.out / "deep", "--version", "1.0 é", "--env", "prod",
                          env={"RUNNER_INSTANCE_ID": "node-7"})
    saved = json.loads((ptop.out / "deep/capture.json").read_text())

    assert result == {**saved, "baseline": None, "diff": None}
    assert len(saved["target"].pop("identity")) == 16
    assert saved == {
        "format": 1, "workload": "shop", "version": "1.0 é", "env": "prod", "kind": "head",
        "instance": "node-7", "started_at": "2023-11-14T22:13:20Z", "duration_sec": 2.0, "hz": 97,
        "ended": "on_time",
        "target": {"kind": "pid", "pid": 4242, "executable": "shop-bin", "matched_by": "exe", "processes": 1},
        "probes": {"attached": 1, "requested": 2, "missing": [{"name": "b", "reason": "too old"}]},
        "overhead": {"budget_percent": 1.0, "spent_percent": 0.4},
        "gauges": {"cpu_sec": 1.5, "rss_bytes": {"start": 2**20, "end": 3 * 2**20},
                   "rss_peak_bytes": 4 * 2**20, "rss_bytes_per_sec": 2**20,
                   "threads": {"start": 2, "end": 4}, "descriptors": {"start": 5, "end": 9}},
        "axes": {"cpu": {"state": "complete", "samples": 4000, "lost": 0, "truncated": 0, "coverage": 1.0,
                         "effective_samples": 4000}},
        "notes": ["mind this"]}
    assert witness_json("report", ptop.out / "deep")["total"] == 4000
    assert capture_json(ptop, env={})["instance"] == socket.gethostname()


def test_an_unavailable_axis_has_a_reason_and_no_counts(ptop):
    ptop.script("start(); close(); commit(0, UNAVAILABLE, 'no clock'); end()")
    assert capture_json(ptop)["axes"] == {"cpu": {"state": "unavailable", "reason": "no clock"}}


@pytest.mark.parametrize("readings, keys", [
    (0, {"cpu_sec"}), (1, {"cpu_sec", "rss_bytes", "rss_peak_bytes", "threads", "descriptors"})])
def test_a_gauge_that_was_not_read_is_absent_and_not_zero(ptop, readings, keys):
    ptop.script(f"start(); gauges({readings}); axis(); end()")
    assert set(capture_json(ptop)["gauges"]) == keys


def test_gaps_are_told_once_in_the_summary_and_missing_probes_with_a_verdict_too(ptop):
    script = "start({}); send(PROBE, 'b', 0, 'too old'); close(); send(PROFILE, 0, profile())\n" \
             "commit(4000, PARTIAL, 'fell behind'); end()"
    ptop.script(script.format(1))
    done = capture(ptop, "--version", "v1")
    assert complaints(done) == ["stored as version v1; there is no prior version to compare with"]
    assert done.stdout.count("too old") == done.stdout.count("fell behind") == 1

    ptop.script(script.format(2))
    done = capture(ptop, "--version", "v2")
    assert complaints(done) == []
    assert done.stdout.endswith("missing probe b: too old\n") and "fell behind" in done.stdout


def test_only_a_terminal_gets_the_progress_line(ptop):
    ptop.script("start(); send(PROGRESS, [123]); finish()")
    controller, terminal = pty.openpty()
    subprocess.run(ptop.command(), stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with open(controller, "rb", buffering=0) as screen, pytest.raises(OSError):
        while True:
            shown += screen.read(4096)
    assert shown.endswith(b" of 60 s, 123 samples; Ctrl-C keeps them\r\x1b[K")

    done = capture(ptop)
    assert done.stderr == "witness: capturing shop (pid 4242) at 97 Hz for 60 s\n"
    assert "parse" in done.stdout


@pytest.mark.parametrize("option", ["--out", "--state-dir"])
def test_a_bad_folder_is_refused_before_capturing(ptop, option):
    (ptop.folder / "file").touch()
    done = capture(ptop, "--version", "v1", option, ptop.folder / "file" / "below", status=1)
    assert done.stderr.endswith(f"{ptop.folder}/file/below: Not a directory\n")
    assert "capturing" not in done.stderr


def test_a_failed_folder_does_not_cost_the_history(ptop):
    ptop.script(f"start(); Path('{ptop.out}').touch(); finish()")
    done = capture(ptop, "--version", "v1", "--out", ptop.out, "--json", status=1)
    assert complaints(done)[0].startswith("the capture folder was not written: ")
    assert json.loads(done.stdout)["version"] == history(ptop)[0]["version"] == "v1"


@pytest.mark.parametrize("ending, words", [("BY_EXIT", "exited"), ("BY_EXEC", "executed another program")])
def test_a_target_that_leaves_is_kept_but_not_in_the_history(ptop, ending, words):
    ptop.script(f"start(); finish(ending={ending})")
    message = f"shop (pid 4242) {words} 2.0 s into a window of 60 s; what was measured is kept"

    assert complaints(capture(ptop)) == [message]
    assert complaints(capture(ptop, "--version", "v1", "--out", ptop.out, status=1)) == [
        message + ", but does not enter the history"]
    assert (ptop.out / "cpu.pb.gz").exists() and history(ptop) == []


def test_a_named_list_binds_root_too(ptop):
    targets = ptop.folder / "targets.json"
    env = {"RUNNER_PROFILE_TARGETS_FILE": str(targets)}
    ptop.script("start(); send(NOTE, str(b'targets.json' in request)); finish()")

    assert "targets.json does not exist" in capture(ptop, "--workload", "shop", env=env, status=1).stderr
    targets.write_text('{"targets": [{"workload": "shop", "user": 1}]}')
    assert 'targets[0]: unknown key "user"' in capture(ptop, "--workload", "shop", env=env, status=1).stderr
    targets.write_text('{"targets": [{"workload": "shop"}]}')
    assert "workload 'sho' is not listed in" in capture(ptop, "--workload", "sho", env=env, status=1).stderr
    assert capture_json(ptop, "--workload", "shop", env=env)["notes"] == ["True"]
    assert capture_json(ptop, "--pid", 1, env=env)["notes"] == [str(os.getuid() != 0)]


def test_a_command_never_runs_unless_the_capture_starts(ptop):
    mark = ptop.folder / "ran"
    ptop.script("target(); send(FAILED, 'no probes'); sys.exit(1)")
    assert complaints(capture(ptop, "--", "touch", mark, status=1)) == ["no probes"]
    assert not mark.exists()

    ptop.script(UNTIL_STOPPED)
    result = capture_json(ptop, "--", "/usr/bin/touch", mark)
    assert mark.exists()
    assert (result["workload"], result["ended"], result["target"]["exit_status"]) == ("touch", "exited", 0)


def test_a_command_that_cannot_run_is_one_message(ptop):
    ptop.script(UNTIL_STOPPED)
    assert capture(ptop, "--", "./absent", status=1).stderr == (
        "witness: cannot run './absent': No such file or directory\n")


def test_a_command_gets_no_token_no_blocked_signal_and_not_the_json_stream(ptop):
    ptop.script(UNTIL_STOPPED)
    done = capture(ptop, "--json", "--", "grep", "-ahz", "-e", "^SigBlk", "-e", "Name:", "-e", "canary",
                   "/proc/self/environ", "/proc/self/status",
                   env={"WITNESS_TOKEN": "canary-token", "OTHER": "canary-other"})
    assert "canary-other" in done.stderr and "SigBlk:\t0000000000000000" in done.stderr
    assert "canary-token" not in done.stderr and "canary" not in done.stdout
    assert json.loads(done.stdout)["target"]["kind"] == "command"


@pytest.mark.parametrize("script, words, status", [("exit 3", "exited with status 3", 3),
                                                   ("kill -9 $$", "was killed by SIGKILL", 137)])
def test_a_failed_command_is_kept_but_not_in_the_history(ptop, script, words, status):
    ptop.script(UNTIL_STOPPED)
    done = capture(ptop, "--json", "--version", "v1", "--", "sh", "-c", script, status=1)
    assert complaints(done) == [f"sh {words}; what was measured is kept, but does not enter the history"]
    assert json.loads(done.stdout)["target"]["exit_status"] == status and history(ptop) == []


def test_a_command_that_outlives_the_window_is_ended(ptop):
    done = capture(ptop, "--version", "v1", "--duration", 2, "--", "sleep", 600)
    assert complaints(done)[0] == "the window has closed, so the command is ended with SIGTERM"
    assert [(entry["ended"], entry["target"]["exit_status"]) for entry in history(ptop)] == [("on_time", 143)]


def test_a_command_that_cannot_be_followed_is_left_to_finish(ptop):
    ptop.script("start(); finish(ending=BY_EXEC)")
    done = capture(ptop, "--json", "--", "sleep", 0.5)
    assert complaints(done)[0].startswith("sleep ran a program that gains privileges")
    assert json.loads(done.stdout)["target"]["exit_status"] == 0


@needs_root
def test_ctrl_c_on_a_real_command_keeps_it_in_the_history(tmp_path):
    command = [BUILD / "witness", "capture", "--version", "v1", "--state-dir", tmp_path, "--", *SPIN]
    with capturing(command, start_new_session=True) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 0
    assert [entry["ended"] for entry in witness_json("history", "--state-dir", tmp_path)] == ["stopped"]


@needs_root
def test_real_workloads_that_are_unlisted_absent_or_twins_get_three_messages(tmp_path):
    name = f"twin{os.getpid()}"
    (tmp_path / name).symlink_to(sys.executable)
    (tmp_path / "list").write_text(json.dumps({"targets": [{"workload": name}]}))

    def attempt(workload, status):
        return witness("capture", "--workload", workload, "--warmup", 0, "--duration", 1, "--json",
                       status=status, env={"RUNNER_PROFILE_TARGETS_FILE": str(tmp_path / "list")})

    assert "is not listed" in attempt("other", 1).stderr
    assert "no running process matches" in attempt(name, 1).stderr
    with running(tmp_path / name, *SPIN[1:]) as first:
        with running(tmp_path / name, *SPIN[1:]):
            assert "unrelated processes match" in attempt(name, 1).stderr
        result = json.loads(attempt(name, 0).stdout)
    assert (result["workload"], result["target"]["pid"]) == (name, first.pid)
    assert result["axes"]["cpu"]["samples"] > 0
