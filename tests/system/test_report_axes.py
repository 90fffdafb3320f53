"""`witness report` on the behavioural axes: the overview, intervals and the wall view."""
import pytest

from batched_capture import SECOND, batched_pprof, write_capture
from support import witness, witness_json


@pytest.fixture
def folder(tmp_path):
    return write_capture(tmp_path)


def test_the_overview_has_the_gauges_every_axis_and_the_callers(folder):
    assert witness("report", folder, "--top", 2).stdout == """\
shop
process: CPU 3.00 s, RSS 2.00 MiB to 1.00 MiB (-2.00 KiB/s), peak 4.00 MiB, threads 2, descriptors 5 to 9
13 of 13 probes attached, overhead 0.42% against a budget of 1%
axis cpu: complete, 3.00 s from 291 samples
axis offcpu: complete, 17.00 s from 17 samples in 99% of the window
axis lock: complete, none seen in 0.4% of the window
axis syscall: complete, 17100 calls from 18 samples in 25% of the window, 1 lost: low
axis io: complete, none seen: as for syscall

Total cpu: 3.00 s
       SELF              TOTAL          FUNCTION
     2.00 s   66.7%     2.00 s   66.7%  parse
     1.00 s   33.3%     1.00 s   33.3%  save
                                        and 1 more

Axis offcpu, off_cpu by caller:
    17.00 s  100.0%  pthread_cond_wait in save

Axis syscall, calls by caller:
      17000   99.4%  write in log
        100    0.6%  fsync in save (0 to 859)
"""


def test_a_chosen_axis_is_shown_alone_and_an_empty_one_is_not_zero(folder):
    text = witness("report", folder, "--axis", "syscall").stdout
    assert "fsync in save" in text and "pthread_cond_wait" not in text
    assert witness("report", folder, "--axis", "lock").stdout.endswith(
        "\nTotal delay: none seen in 0.4% of the window (axis lock)\n")


def test_json_has_an_interval_wherever_there_are_batches(folder):
    report = witness_json("report", folder, "--axis", "syscall")
    intervals = {function["name"]: function["interval"] for function in report["functions"]}
    low, high = report["interval"]

    assert 16850 < low < report["total"] == 17100 < high < 17850
    assert intervals["main"] == [low, high] and intervals["log"] == [17000, 17000]
    assert intervals["save"] == intervals["fsync"] == [0, 859]
    for axis in ("cpu", "lock", "wall"):
        report = witness_json("report", folder, "--axis", axis)
        assert not any("interval" in part for part in (report, *report["functions"]))


def test_a_profile_that_is_only_partly_in_batches_has_no_interval(folder):
    (folder / "io.pb.gz").write_bytes(batched_pprof("operations/count", [("f", 1, 5), ("g", 18, 2)]))
    report = witness_json("report", folder, "--axis", "io")
    assert report["total"] == 7 and "interval" not in report


def test_wall_is_cpu_plus_offcpu_in_every_form(folder):
    report = witness_json("report", folder, "--axis", "wall")
    assert (report["unit"], report["total"]) == ("nanoseconds", 20 * SECOND)
    assert {"name": "save", "self": SECOND, "total": 18 * SECOND} in report["functions"]
    assert "\nTotal wall: 20.00 s\n" in witness("report", folder, "--axis", "wall").stdout
    assert witness("report", folder, "--axis", "wall", "--folded").stdout.splitlines() == [
        f"main;parse {2 * SECOND}", f"main;save {SECOND}",
        f"main;save;pthread_cond_wait;futex_wait;schedule {17 * SECOND}"]


@pytest.mark.parametrize("axis", ["cpu", "offcpu"])
def test_wall_is_refused_with_the_reason_when_a_part_is_missing(tmp_path, axis):
    write_capture(tmp_path, **{axis: {"state": "unavailable", "reason": "too old"}})
    assert witness("report", tmp_path, "--axis", "wall", status=1).stderr == (
        f"witness: {tmp_path}: axis '{axis}' was not measured: too old; "
        "the wall view needs both cpu and offcpu\n")
    assert '"name":"wall"' not in witness("report", tmp_path, "--html", "/dev/stdout").stdout


def test_wall_never_adds_counts_to_time(folder):
    (folder / "cpu.pb.gz").write_bytes(batched_pprof("samples/count", [("main", 0, 5)]))
    assert "'cpu' is not in nanoseconds" in witness("report", folder, "--axis", "wall", status=1).stderr
