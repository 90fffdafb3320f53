"""What every language runtime promises, tested on live ones. A runtime joins with a fixture and one class:

    class TestLua(Promises):
        versions = [Live("debian", "lua5.4", "runtimes/shop.lua")] + matrix(Live(...), ...)

The fixture takes `v1` or `v2`, prints a line when it is warm, and then runs for ever in `serve`, which spends
50, 30 and 20% of its time in `half`, `three_tenths` and `fifth`. In v2, `fifth` itself does thrice the work.
"""
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from privilege import pprof_rows
from protobuf_reader import fields
from rig import Capture, build, needs_root, running
from support import BUILD, FIXTURES, ROOT, run, witness_json

SPLIT = {"half": 50, "three_tenths": 30, "fifth": 20}
NAMELESS = re.compile(r"^\[.*\]$|\+0x[0-9a-f]+$")
PREFIXES = Path.home() / ".cache" / "witness" / "runtimes"


def matrix(*versions):
    """Versions that only `make test-runtimes` runs."""
    return list(versions) if os.environ.get("RUNTIMES") == "all" else []


def conda(program, *packages):
    """Returns a function that gives the path of a program from conda-forge, and installs it if need be."""
    def path():
        prefix = PREFIXES / re.sub(r"[^\w.]+", "-", " ".join(packages))
        if not (prefix / "bin" / program).exists():
            if not shutil.which("micromamba"):
                pytest.skip(f"{' '.join(packages)} comes from conda-forge, and micromamba is not installed")
            run("micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *packages, timeout=900)
        return prefix / "bin" / program
    return path


def default_node():
    """The one on the path, which is mostly an official build, unless it is as old as Debian's."""
    found = shutil.which("node")
    if found and re.match(r"v2[0246]\.", run(found, "--version").stdout):
        return Path(found).resolve()
    return conda("node", "nodejs=24")()


class Live:
    """One version of a runtime, and how to start the fixture in it.

    A word of the command may be a function that gives it, or a path below tests/fixtures. `name` is how the
    runtime spells a function of the fixture, such as "Shop.{}".
    """

    def __init__(self, label, *command, name="{}"):
        self.label, self.words, self.name = label, command, name.format

    def command(self, *arguments, without_script=False):
        words = (word() if callable(word) else word for word in self.words[:-1 if without_script else None])
        return [FIXTURES / word if (FIXTURES / word).is_file() else word for word in words] + [*arguments]

    def script(self, path, *arguments):
        """The command for another script, in place of the last word."""
        return self.command(FIXTURES / path, *arguments, without_script=True)


def cpu_seconds(pid):
    """Of the process and its descendants, living or waited for."""
    try:
        ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def capture_work(pid, folder, seconds, axes="cpu", hz=997):
    """Captures until the target has had that much CPU, so that a busy machine gives as many samples."""
    command = (BUILD / "witness", "capture", "--pid", pid, "--duration", 300, "--warmup", 0, "--axes", axes,
               "--hz", hz, "--out", folder)
    with subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                          text=True) as process:
        try:
            assert any("capturing" in line for line in process.stderr), "the window never opened"
            goal = cpu_seconds(pid) + seconds
            while process.poll() is None and cpu_seconds(pid) < goal:
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == 0, errors
    return Capture(folder)


def capture_running(command, folder, seconds, **options):
    with running(*command) as process:
        return capture_work(process.pid, folder, seconds, **options)


def named_share(capture, root):
    """The share of samples that pass through `root` and have a name for every frame."""
    stacks = capture.stacks()
    return sum(count for stack, count in stacks.items()
               if root in stack and not any(map(NAMELESS.search, stack))) / sum(stacks.values())


def places(capture, axis="cpu"):
    """Every (function, file's base name, line) in the profile."""
    packed = (capture.folder / f"{axis}.pb.gz").read_bytes()
    strings = [text.decode() for text in pprof_rows(packed, 6)]

    def numbers(message):
        return {number: values[0] for number, values in fields(message).items()}
    functions = {function[1]: function for function in map(numbers, pprof_rows(packed, 5))}
    lines = (numbers(line) for row in pprof_rows(packed, 4) for line in fields(row).get(4, []))
    return {(strings[function.get(2, 0)], os.path.basename(strings[function.get(4, 0)]), line.get(2, 0))
            for line in lines for function in [functions[line[1]]]}


def line_of(path, text):
    """The number of the one line of a fixture that holds this text."""
    found, = (number for number, line in enumerate((FIXTURES / path).read_text().splitlines(), 1)
              if text in line)
    return found


def in_order(stack, *names):
    rest = iter(stack)
    return all(name in rest for name in names)


def total_in_order(capture, *names, sample_type="samples"):
    return sum(value for stack, value in capture.stacks(sample_type).items() if in_order(stack, *names))


@needs_root
class Promises:
    """Subclass it as TestNAME, and list the `versions`. Further tests there can take `live` too."""
    versions = []
    seconds = 2  # of the target's CPU time in each capture

    def pytest_generate_tests(self, metafunc):
        if "live" in metafunc.fixturenames:
            metafunc.parametrize("live", self.versions, ids=lambda live: live.label, scope="class")

    @pytest.fixture(scope="class")
    def base(self, live, tmp_path_factory):
        return capture_running(live.command("v1"), tmp_path_factory.mktemp("base") / "capture", self.seconds)

    def verdict(self, live, base, version, folder):
        head = capture_running(live.command(version), folder / "head", self.seconds)
        return witness_json("diff", "--base", base.folder, "--head", head.folder)

    def test_time_is_split_between_functions_as_it_was_spent(self, live, base):
        shares = {function: 100 * base.share(live.name(function)) for function in SPLIT}
        assert shares == pytest.approx(SPLIT, abs=3)

    def test_nearly_every_sample_is_fully_named(self, live, base):
        assert named_share(base, live.name("serve")) >= 0.99, base.stacks().most_common(40)

    def test_a_regression_is_blamed_on_its_source_function(self, live, base, tmp_path):
        verdict = self.verdict(live, base, "v2", tmp_path)
        assert verdict["verdict"] == "regressed"
        assert verdict["findings"][0]["function"] == live.name("fifth")

    def test_two_runs_of_one_version_give_no_finding(self, live, base, tmp_path):
        assert self.verdict(live, base, "v1", tmp_path)["findings"] == []


def assert_layout(source, table, *flags):
    """Builds a check of one of ptop's tables against a runtime's own headers, and runs it."""
    with tempfile.TemporaryDirectory() as folder:
        run("gcc", "-w", "-D_GNU_SOURCE", "-I", ROOT, "-c", "-o", f"{folder}/table.o", ROOT / table)
        run("gcc", "-w", "-I", ROOT, *flags, "-o", f"{folder}/check", FIXTURES / source, f"{folder}/table.o")
        assert int(run(f"{folder}/check").stdout.split()[0]) > 20


def assert_declined(folder, define, note):
    """A program that claims to be a runtime keeps its native frames, and the capture says why."""
    program = build("impostor", "gcc", "-O1", "-rdynamic", f"-D{define}", "-o", "{out}",
                    "runtimes/impostor.c")
    capture = capture_running([program], folder / "capture", 0.1)
    assert capture.meta["notes"] == [note]
    assert capture.share("main", "native_work") > 0.9
