"""The system tests that involve the kernel or the processor, run by pytest inside each guest."""
import os
import shlex

import pytest

from guest import CHECKOUT, Guest, needs
from support import ROOT, run
from toolchain import serving

MACHINES = [("amd64", "6.1"), ("arm64", "6.1"), ("amd64", "6.12"), ("arm64", "6.12"), ("arm64", "6.12-16k")]
FILES = ["test_cpu*.py", "test_axes*.py", "test_go_records.py", "test_privilege_*.py", "test_doctor.py"]
RUNTIMES = [f"test_{name.lower()}.py::Test{name}::test_{promise}"
            for name in ("Python", "Ruby", "Php", "Java")
            for promise in ("time_is_split_between_functions_as_it_was_spent",
                            "nearly_every_sample_is_fully_named")]
# The guest's clock counts its instructions, so it is a steady 500 million a second however busy the host is.
STEADY_CLOCK = ("-icount", "shift=1")
SLOWNESS = 10


def configure(root):
    """Does what the packages' own scripts would have."""
    run("/usr/bin/python3", "-m", "compileall", "-q", *root.glob("usr/lib/python3*"), status=None,
        timeout=600)
    run("ln", "-sf", next(root.glob("usr/bin/php[0-9]*")).name, root / "usr/bin/php")


@pytest.mark.parametrize("arch, kernel", MACHINES)
def test_the_system_tests_pass(arch, kernel, tmp_path):
    """GUEST_ARGS picks tests, as pytest's own arguments do in tests/system."""
    guest = Guest(arch, kernel, needs("guest"))
    files = [path.name for pattern in FILES for path in sorted((ROOT / "tests" / "system").glob(pattern))]
    chosen = shlex.split(os.environ.get("GUEST_ARGS", "")) or files + RUNTIMES
    if not guest.is_native:
        configure(guest.root)
    script = f"""
        [ -e /etc/ld.so.cache ] || ldconfig -X
        mkdir /tmp/build
        cp /run/bin/* /tmp/build
        cd {CHECKOUT}/tests/system
        export SLOWNESS={SLOWNESS}
        CI=true GO_NEWEST={os.environ.get("GO_NEWEST", "")} WITNESS_BUILD=/tmp/build PYTHONPATH=.:../vm \\
            python3 -Bum pytest -p in_guest -v --tb=short {shlex.join(chosen)}"""
    print(f"{guest.release}: progress is in {tmp_path}/output")
    with serving(guest, tmp_path):
        status, output = guest.run(script, tmp_path, options=STEADY_CLOCK, timeout=3 * 3600)
    print(output.splitlines()[-1])
    assert status == 0, output
