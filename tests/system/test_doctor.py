"""witness doctor, run by an ordinary user on the real ptop."""
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from capture_support import NOBODY, privately, stand_in_fixture  # noqa: F401
from rig import needs_root
from support import BUILD, run

CAPABILITIES = "cap_bpf,cap_perfmon,cap_sys_ptrace,cap_dac_read_search,cap_sys_admin"


@pytest.fixture(name="home")
def programs_that_anyone_can_reach():
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        for program in ("witness", "ptop"):
            shutil.copy(BUILD / program, name)
        grant(Path(name))
        yield Path(name)


def grant(home, group=65534, mode=0o750, capabilities=CAPABILITIES + "=p"):
    os.chown(home / "ptop", 0, group)
    os.chmod(home / "ptop", mode)
    run("/usr/sbin/setcap", capabilities, home / "ptop")


def doctor(home, *setpriv, status, prepare="true", env=()):
    """Lines by check, in a namespace whose /etc holds only a good target list."""
    done = privately('mount -t tmpfs -o mode=755 tmpfs /etc; mkdir -m 755 /etc/witness; umask 022;'
                     'echo \'{"targets": [{"workload": "a"}]}\' >/etc/witness/targets.json;'
                     f'{prepare}; exec "$@"', *NOBODY, *setpriv, "env", "-i",
                     "HOME=/tmp/witness-no-such-home", *env, home / "witness", "doctor", status=status)
    return {line[9:].partition(": ")[0]: line for line in done.stdout.splitlines()[:-2]}


def problems(checks):
    return [line for line in checks.values() if not line.startswith("ok ")]


@needs_root
def test_a_sound_install_is_all_ok(home):
    checks = doctor(home, status=0)
    assert problems(checks) == []
    assert set(checks) >= {*CAPABILITIES.upper().split(","), "ptop", "cpu-clock", "target list", "history"}
    assert not os.path.exists("/tmp/witness-no-such-home")


@needs_root
@pytest.mark.parametrize("granted, setpriv, status, start, advice", [
    ({}, ["--bounding-set=-bpf"], 1, "FAILED   CAP_BPF", "bounding set"),
    ({"capabilities": CAPABILITIES + "=ep"}, ["--bounding-set=-bpf"], 1, "FAILED   ptop", "set them with =p"),
    ({"group": 0}, [], 1, "FAILED   ptop", "usermod -aG witness"),
    ({"mode": 0o755}, [], 0, "warning  ptop: every user may run", "mode 0750"),
])
def test_each_fault_of_ptop_is_named_with_its_remedy(home, granted, setpriv, status, start, advice):
    grant(home, **granted)
    [problem] = problems(doctor(home, *setpriv, status=status))
    assert problem.startswith(start) and advice in problem


@needs_root
@pytest.mark.parametrize("prepare, env, status, words", [
    ("rm /etc/witness/targets.json", [], 0, "so no running process may be captured"),
    ("true", ["RUNNER_PROFILE_TARGETS_FILE=/etc/absent"], 1, "/etc/absent does not exist"),
    ("echo '{\"targets\": []}' >/etc/witness/targets.json", [], 1, '"targets" is empty'),
    ("chown 65534 /etc/witness", [], 1, "the calling user owns /etc/witness"),
    ("true", ["RUNNER_PROFILE_TARGETS_FILE=/dev/null"], 1, "must be a file under /etc"),
    ("true", ["RUNNER_IDENTITY_DIR=/etc/state"], 0, "cannot write to /etc/state: Permission denied"),
])
def test_faults_of_the_list_and_the_history_are_named(home, prepare, env, status, words):
    [problem] = problems(doctor(home, status=status, prepare=prepare, env=env))
    assert words in problem


@pytest.mark.parametrize("script, status, line", [
    ("send(PROBE, 'a', 1, ''); send(PROBE, 'b', 0, 'too old'); end()", 0, "warning  b: too old"),
    ("send(PROBE, 'b', 0, 'too old'); end()", 1, "FAILED   probes: none could be attached"),
    ("send(PROBE, 'a', 1, '')", 1,
     "FAILED   self-check: collector (ptop) exited with status 0 before it finished"),
    ("while True: send(CHECKED, 'a', 1, '')", 1,
     "FAILED   self-check: collector (ptop) sent too many checks"),
])
def test_doctor_is_never_green_and_blind(ptop, script, status, line):
    ptop.script(script)
    assert line in run(ptop.witness, "doctor", status=status, env={"HOME": str(ptop.folder)}).stdout
