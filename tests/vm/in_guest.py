"""A plugin for the pytest that runs in a guest."""
import json
import time
from pathlib import Path

import rig
from support import run
from toolchain import POLL_SEC, write_whole


def ask_host(program, command, env):
    request = Path("/mnt", f"{program.parent.name}.request")
    if not program.exists():
        write_whole(request, json.dumps([str(program), list(map(str, command)), env]))
        while not request.with_suffix(".answer").exists():
            time.sleep(POLL_SEC)
        assert not (problem := request.with_suffix(".answer").read_text()), problem
        request.with_suffix(".answer").unlink()
        program.parent.mkdir(parents=True, exist_ok=True)
        run("cp", "-r", request.with_suffix(".program"), program)
    return program


def pytest_configure():
    rig.compile_fixture = ask_host


def pytest_runtest_logreport(report):
    """The run is long, so a failure is shown at once."""
    if report.failed:
        print(f"\n{report.longreprtext}")
