"""A short boot of the kernel that Debian ships, whose verifier and settings are what users have."""
import pytest

import rig
from guest import CHECKOUT, PROCESSORS, Guest
from toolchain import building_for

SCRIPT = f"""
as() {{ id=$1; shift; setpriv --reuid "$id" --regid "$id" --clear-groups "$@"; }}

uname -r >release
cat /proc/sys/kernel/perf_event_paranoid >paranoid
cat /proc/self/cgroup >cgroup
as 61001 grep -E '^Cap(Prm|Eff|Amb)' /proc/self/status >capabilities

mkdir -p /etc/witness
echo '{{"targets": [{{"workload": "service", "uid": 61002}}]}}' >/etc/witness/targets.json
mkfifo /run/ready
as 61002 service ready spin >/run/ready &
read -r pid </run/ready

as 61001 witness capture --workload service --warmup 0 --duration 2 --out /tmp/capture
cp -r /tmp/capture .
if ! grep -q '"missing": *\\[\\]' capture/capture.json; then
    echo "The self-check as root, who is shown the verifier's log:"
    exec python3 {CHECKOUT}/tests/system/wire.py /run/bin/ptop
fi

# Another process uses up the memory of the cgroup that witness is in.
kill "$pid"
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/box
echo 96M >/sys/fs/cgroup/box/memory.max
echo 0 >/sys/fs/cgroup/box/cgroup.procs
as 61001 witness capture --axes cpu -- sh -c 'head -c 200M /dev/zero | tail' 2>oom
"""


@pytest.fixture(scope="module", params=PROCESSORS)
def guest(request, tmp_path_factory):
    share, machine = tmp_path_factory.mktemp("guest"), Guest(request.param)
    with building_for(machine):
        service = rig.build("service", "gcc", "-O2", "-g", "-o", "{out}", "privilege/actor.c")
    _, output = machine.run(SCRIPT, share, [service])
    print(output)
    assert (share / "capture").exists(), "the capture failed; the guest's output follows"
    return share


def test_the_guest_has_debians_settings_and_an_ordinary_user(guest):
    assert (guest / "release").read_text().startswith("6.1.")
    assert (guest / "paranoid").read_text() == "3\n"
    assert (guest / "cgroup").read_text() == "0::/\n"
    assert (guest / "capabilities").read_text().split()[1::2] == ["0" * 16] * 3


def test_every_probe_attaches(guest):
    probes = rig.Capture(guest / "capture").meta["probes"]
    assert probes["attached"] == probes["requested"] > 0, f"{probes}\n{(guest / 'output').read_text()}"


def test_another_users_hot_function_is_named_with_a_complete_stack(guest):
    capture = rig.Capture(guest / "capture")
    assert capture.meta["axes"]["cpu"]["state"] == "complete"
    assert capture.meta["axes"]["cpu"]["samples"] > 50
    assert capture.share("_start", "main", "spin", "hot") > 0.8
    assert {stack[0] for stack in capture.stacks() if "hot" in stack} == {"_start"}


def test_ptop_is_killed_first_when_memory_runs_out_and_witness_says_so(guest):
    assert ("witness: collector (ptop) was killed by SIGKILL — OOM kill recorded in the container cgroup "
            "(memory limit 96 MiB") in (guest / "oom").read_text()
