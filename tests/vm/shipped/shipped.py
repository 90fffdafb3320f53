"""The artifacts that make has built, the targets to capture, and a hub as a guest sees it."""
import json
import re
import tempfile
from pathlib import Path

import rig
from guest import HOST_ARCH
from support import BUILD, ROOT, run, witness_json

VERSION = re.search(r"^VERSION = (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
DEB = BUILD / "deb" / f"witness_{VERSION}_{HOST_ARCH}.deb"
IMAGE = f"localhost/witness:{VERSION}"
ARCHIVE = BUILD / "image" / f"witness-{VERSION}-{HOST_ARCH}.tar"
TARGETS_IMAGE = "localhost/targets:1"
CAPABILITIES = ["BPF", "PERFMON", "SYS_PTRACE", "DAC_READ_SEARCH", "SYS_ADMIN"]
FIVE, NONE = "000000c000280004", "0" * 16
OOM_REASON = "collector (ptop) was killed by SIGKILL — OOM kill recorded in the container cgroup"


def service():
    """`service spin` is busy in hot()."""
    return rig.build("service", "gcc", "-O2", "-g", "-static", "-o", "{out}", "privilege/actor.c")


def go_service():
    """`records nap=MS` is Go, so its alloc axis needs its memory."""
    return rig.build("records", "/usr/bin/go", "build", "-o", "{out}", "go_records/records.go",
                     CGO_ENABLED="0")


def targets_archive(folder):
    """An image with both services. Left to itself it sleeps, so it also serves as a pod's sandbox."""
    with tempfile.TemporaryDirectory() as work:
        context = Path(work, "context")
        context.mkdir()
        run("cp", service(), go_service(), context)
        run("gcc", "-static", "-x", "c", "-o", context / "pause", "-",
            input="#include <unistd.h>\nint main(void) { return pause(); }")
        (context / "Containerfile").write_text('FROM scratch\nCOPY service records pause /\nCMD ["/pause"]\n')
        run("buildah", "--root", f"{work}/store", "--runroot", f"{work}/run", "--storage-driver", "vfs",
            "build", "--tag", f"docker-archive:{folder}/targets.tar:{TARGETS_IMAGE}", context)


def settings_in(text):
    return dict(re.findall(r"^(\w+)=(\S+)$", text, re.MULTILINE))


def write_targets(machine, *entries):
    text = json.dumps({"targets": entries})
    machine.run(f"mkdir -p /etc/witness; echo '{text}' >/etc/witness/targets.json")


def assert_unprivileged(machine, pid, profile):
    """The agent holds nothing, and ptop can still gain the five."""
    status = machine.status_of(pid)
    assert "0" not in status["Uid"].split()
    assert [status[f"Cap{kind}"] for kind in ("Inh", "Prm", "Eff", "Amb", "Bnd")] == [NONE] * 4 + [FIVE]
    assert status["NoNewPrivs"] == "0"
    assert machine.label_of(pid) == f"{profile} (enforce)"


class Hub:
    def __init__(self, machine, token, url="http://127.0.0.1:4747", curl_options=""):
        self.machine, self.url = machine, f"{url}/api/profiling/captures"
        self.curl = f"curl -sS --fail-with-body {curl_options} -H 'Authorization: Bearer {token}'"

    def capture(self, workload, version="v1"):
        """Returns the outcome."""
        body = json.dumps({"workload": workload, "version": version, "duration_sec": 5, "warmup_sec": 0})
        request = json.loads(self.machine.run(f"{self.curl} --json '{body}' {self.url}"))["request_id"]
        self.machine.until(f"""{self.curl} -o outcome {self.url}/{request} &&
                               ! grep -qE '"status": ?"(queued|running)"' outcome""", "cat outcome", pause=3)
        return {"id": request, **json.loads((self.machine.share / "outcome").read_text())}

    def functions(self, outcome, axis="cpu"):
        assert outcome["status"] == "pushed", outcome
        self.machine.run(f"{self.curl} -o profile {self.url}/{outcome['id']}/axes/{axis}")
        return [function["name"]
                for function in witness_json("report", self.machine.share / "profile")["functions"]]

    def assert_captures_native(self, workload="service", version="v1"):
        outcome = self.capture(workload, version)
        assert self.functions(outcome)[0] == "hot"
        assert outcome["capture"]["probes"]["missing"] == []
        return outcome

    def assert_captures_go(self):
        outcome = self.capture("records")
        assert "main.nap" in self.functions(outcome, "syscall")
        assert outcome["capture"]["axes"]["alloc"]["state"] == "complete", outcome
