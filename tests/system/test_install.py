"""make install, make uninstall and make demo."""
import json
import os
import re
import tempfile
from pathlib import Path

from capture_support import privately
from hub import CAPTURES, Hub
from rig import needs_root
from support import BUILD, ROOT, run

# The programs are built already, and a test must not rebuild them under another.
MAKE = ["make", "-C", ROOT, "--no-print-directory", "--assume-old=all", f"BUILD={BUILD}"]
CAPABILITIES = "cap_dac_read_search,cap_sys_ptrace,cap_sys_admin,cap_perfmon,cap_bpf=p"


def files(folder):
    return {str(path.relative_to(folder)): path.stat().st_mode & 0o7777
            for path in folder.rglob("*") if path.is_file()}


def test_destdir_stages_the_files_and_tells_the_packager_the_rest(tmp_path):
    stage = tmp_path / "a stage"
    done = run(*MAKE, "install", "PREFIX=/opt/w", f"DESTDIR={stage}")

    assert files(stage).items() >= {"opt/w/bin/witness": 0o755, "opt/w/libexec/witness/ptop": 0o750,
                                    "opt/w/share/man/man8/witness.8": 0o644,
                                    "opt/w/share/man/man5/witness-targets.5": 0o644}.items()
    assert done.stdout.endswith("cap_sys_admin=p /opt/w/libexec/witness/ptop\n")
    assert run("/usr/sbin/getcap", "-r", stage).stdout == ""
    run(*MAKE, "uninstall", "PREFIX=/opt/w", f"DESTDIR={stage}")
    assert files(stage) == {}


@needs_root
def test_after_install_only_the_group_can_capture(tmp_path):
    script = """
        mkdir upper work; mount -t overlay -o lowerdir=/etc,upperdir=upper,workdir=work overlay /etc
        "$@" install >&2
        stat -c '%U:%G %a' "$PREFIX/libexec/witness/ptop"
        /usr/sbin/getcap "$PREFIX/libexec/witness/ptop" | cut -d' ' -f2
        capture() { setpriv --reuid=65534 --regid=65534 "$1" "$PREFIX/bin/witness" capture --json -- true; }
        capture --clear-groups 2>&1 || true
        capture --groups=witness
    """
    with tempfile.TemporaryDirectory() as prefix:
        os.chmod(prefix, 0o755)
        done = privately(script, *MAKE, cwd=tmp_path, env={**os.environ, "PREFIX": prefix, "MAKEFLAGS": ""})

    owner, capabilities, refusal, result = done.stdout.split("\n", 3)
    assert (owner, capabilities) == ("root:witness 750", CAPABILITIES)
    assert "Permission denied; only root and the group that owns it may" in refusal
    assert json.loads(result)["axes"]["cpu"]["state"] == "complete"


@needs_root
def test_the_demo_names_the_culprit_and_leaves_only_the_pages_data(tmp_path):
    done = run(*MAKE, "demo", env={**os.environ, "TMPDIR": str(tmp_path)})

    assert "regressed: validate_coupon\n" in done.stdout
    pids = [line.split()[4] for line in done.stdout.splitlines() if line.startswith("$ witness capture")]
    assert len(pids) == 2 and not any(Path("/proc", pid).exists() for pid in pids)
    assert list(tmp_path.iterdir()) == []

    hub, token = Hub(tmp_path), done.stdout.split()[-1]
    [hub.data_dir] = re.findall(r"witness hub --data-dir (.+)", done.stdout)
    with hub:
        requests = hub.call("GET", CAPTURES, token).json["requests"]
        versions = hub.call("GET", "/api/page/versions", token).json["versions"]
    assert [(each["version"], each["status"]) for each in requests] == [("v2", "pushed"), ("v1", "pushed")]
    assert [version["value"] for version in versions] == ["v1", "v2"]
