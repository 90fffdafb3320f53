"""The package and its units, then the image under podman, in order and in one boot of Debian 12."""
import json
import re

import pytest

from machine import booted, disk
from shipped import (ARCHIVE, CAPABILITIES, DEB, IMAGE, OOM_REASON, TARGETS_IMAGE, VERSION, Hub,
                     assert_unprivileged, go_service, service, settings_in, targets_archive, write_targets)
from support import run

PTOP = "/usr/libexec/witness/ptop"
AGENT = "witness-agent"
JOURNAL = f"journalctl -o cat _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID {AGENT})"
PODMAN = "podman --cgroup-manager cgroupfs --events-backend none"


def debian12():
    depends = re.findall(r"(?:^|, )([^ ,\n]+)", run("dpkg-deb", "--field", DEB, "Depends").stdout)
    return disk("bookworm", [*depends, "podman", "crun"])


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with booted(debian12(), tmp_path_factory.mktemp("share")) as machine:
        machine.put(DEB, service(), go_service())
        machine.run(f"install service records /usr/local/bin; dpkg --install {DEB.name}")
        yield machine


@pytest.fixture(scope="module")
def hub(machine):
    """As docs/install-debian.md has it."""
    machine.run("systemctl enable --now witness-hub || { journalctl -u witness-hub; false; }")
    settings = settings_in(machine.run("witness hub init acme"))
    write_targets(machine, {"workload": "service"}, {"workload": "records"})
    machine.run(f"""
        printf '%s\\n' RUNNER_TENANT=acme RUNNER_ENROLL_URL=http://127.0.0.1:4747 >>/etc/witness/agent.env
        install -d -m 0700 /etc/credstore
        echo {settings["RUNNER_BOOTSTRAP_TOKEN"]} >/etc/credstore/witness.bootstrap-token
        systemctl enable --now {AGENT} || {{ journalctl -u {AGENT}; dmesg | grep DENIED; false; }}""")
    hub = Hub(machine, settings["WITNESS_TOKEN"])
    hub.settings = settings
    return hub


@pytest.fixture
def start_service(machine):
    yield lambda words: machine.run(f"systemd-run --unit target --uid nobody {words}")
    machine.run("systemctl stop target")


def agent_pid(machine):
    return int(machine.run(f"systemctl show -P MainPID {AGENT}"))


def assert_ptop_is_set_up(machine):
    assert machine.run(f"stat -c '%U:%G %a' {PTOP}; getcap {PTOP}").split() == [
        "root:witness", "750", PTOP, "cap_dac_read_search,cap_sys_ptrace,cap_sys_admin,cap_perfmon,cap_bpf=p"]


def test_installing_sets_ptop_up_and_starts_nothing(machine):
    assert_ptop_is_set_up(machine)
    assert machine.run("id -nG witness; id -nG witness-hub").split() == ["witness", "witness-hub"]
    assert machine.run(f"systemctl is-active {AGENT} witness-hub", status=3).split() == ["inactive"] * 2
    assert machine.run(f"systemctl is-enabled {AGENT} witness-hub", status=1).split() == ["disabled"] * 2
    assert machine.run(f"systemd-analyze verify --man=no {AGENT}.service witness-hub.service") == ""


def test_the_units_start_and_the_agent_holds_no_capability(machine, hub):
    assert_unprivileged(machine, agent_pid(machine), "witness")
    status = machine.status_of("$(systemctl show -P MainPID witness-hub)")
    assert (status["NoNewPrivs"], status["Seccomp"], int(status["CapBnd"], 16)) == ("1", "2", 0)


def test_a_capture_through_the_hub_succeeds(machine, hub, start_service):
    start_service("service spin")
    hub.assert_captures_native()
    assert machine.denials() == []


def test_the_unit_can_read_a_go_targets_memory(machine, hub, start_service):
    start_service("records nap=9999999")
    hub.assert_captures_go()
    assert machine.denials() == []


def test_a_denial_of_memory_costs_only_the_axes_that_need_it_and_names_the_mend(machine, hub, start_service):
    machine.run("""echo 'abi <abi/3.0>, profile guarded flags=(attach_disconnected) {
                         file, signal, unix, ptrace (readby, tracedby), }' | apparmor_parser --replace""")
    start_service("-p AppArmorProfile=guarded records nap=9999999")
    denied = hub.capture("records", "v2")

    assert "main.nap" in hub.functions(denied, "syscall")
    assert "/etc/apparmor.d/local/witness-ptop" in denied["capture"]["axes"]["alloc"]["reason"]
    assert 'peer="guarded"' in machine.denials()[0]
    machine.run("""echo 'ptrace (trace) peer=guarded,' >/etc/apparmor.d/local/witness-ptop
                   apparmor_parser --replace --skip-cache /etc/apparmor.d/witness""")
    hub.assert_captures_go()


def test_an_upgrade_keeps_the_identity_and_the_history(machine, hub, start_service, tmp_path):
    run("dpkg-deb", "--raw-extract", DEB, tmp_path / "next")
    run("sed", "-i", f"s/^Version: .*/Version: {VERSION}+1/", tmp_path / "next/DEBIAN/control")
    run("dpkg-deb", "-Znone", "--build", tmp_path / "next", machine.share / "next.deb")
    start_service("service spin")
    as_agent = "runuser -u witness -- witness {} --state-dir /var/lib/witness/agent"
    machine.run(as_agent.format("capture --workload service --version old --axes cpu --duration 1"))
    identity, pid = machine.run("cat /var/lib/witness/agent/identity.json"), agent_pid(machine)

    machine.run("mv /etc/credstore/witness.bootstrap-token /root; dpkg --install next.deb")

    assert_ptop_is_set_up(machine)
    assert agent_pid(machine) not in (0, pid)
    assert machine.run("cat /var/lib/witness/agent/identity.json") == identity
    assert '"old"' in machine.run(as_agent.format("history --json"))
    outcome = json.loads(machine.run(f"""
        WITNESS_TOKEN={hub.settings["WITNESS_TOKEN"]} witness request --hub http://127.0.0.1:4747 --json \\
            --workload service --version v2 --duration 5 --warmup 0 --wait 2>/dev/null"""))
    assert outcome["status"] == "pushed" and outcome["diff"], outcome


def test_too_little_memory_gives_the_oom_reason_and_the_agent_lives_on(machine, hub, start_service):
    start_service("service spin")
    pid = agent_pid(machine)
    machine.run(f"systemctl set-property --runtime {AGENT} MemoryMax=12M")
    outcome = hub.capture("service", "v3")
    machine.run(f"systemctl set-property --runtime {AGENT} MemoryMax=512M")

    assert outcome["status"] == "failed"
    assert f"{OOM_REASON} (memory limit 12 MiB, swap limit 0 MiB" in outcome["reason"]
    hub.assert_captures_native(version="v3")
    assert agent_pid(machine) == pid


@pytest.mark.parametrize("setting, cause", [
    *((f"CapabilityBoundingSet=~CAP_{name}", f"CAP_{name} is missing") for name in CAPABILITIES),
    ("ProtectKernelTunables=yes", "no_new_privs is set")])
def test_a_unit_that_would_blind_ptop_stops_the_boot_with_the_cause(machine, hub, setting, cause):
    machine.run(f"""mkdir -p /run/systemd/system/{AGENT}.service.d
                    printf '[Service]\\n{setting}\\n' >/run/systemd/system/{AGENT}.service.d/test.conf
                    systemctl daemon-reload; systemctl reset-failed {AGENT}""")
    machine.run(f"systemctl restart {AGENT}", status=1)
    log = machine.run(f"journalctl --sync; {JOURNAL}")

    assert cause in log
    assert "no_new_privs" in cause or set(re.findall(r"CAP_\w+ is missing", log)) == {cause}
    assert machine.run(f"systemctl is-active {AGENT}", status=3) == "failed\n"


def test_under_podman_the_agent_sheds_ambient_capabilities_and_captures_another_container(machine, hub):
    machine.put(ARCHIVE)
    targets_archive(machine.share)
    machine.run(f"""
        systemctl stop {AGENT}
        {PODMAN} load -q -i {ARCHIVE.name}; {PODMAN} load -q -i targets.tar
        {PODMAN} run -d --name target --network none --user 1000 {TARGETS_IMAGE} /records nap=9999999
        {PODMAN} run -d --name agent --pid host --network host --cgroupns host --read-only --cap-drop ALL \\
            --cap-add {",".join(CAPABILITIES)} --security-opt apparmor=witness \\
            --memory 512m --memory-swap 512m -e RUNNER_INSTANCE_ID=podman \\
            -v witness:/var/lib/witness -v /etc/witness:/etc/witness:ro --env-file /etc/witness/agent.env \\
            -v /root/witness.bootstrap-token:/run/secrets/token:ro \\
            -e RUNNER_BOOTSTRAP_TOKEN_FILE=/run/secrets/token {IMAGE}""")
    pid_of = f"$({PODMAN} inspect -f '{{{{.State.Pid}}}}' %s)"
    machine.until("witness hub agent list | grep -q podman", f"{PODMAN} logs agent", pause=3)

    assert_unprivileged(machine, pid_of % "agent", "witness")
    assert machine.label_of(pid_of % "target").startswith("containers-default-")
    hub.assert_captures_go()
    assert machine.denials() == []
    machine.run(f"{PODMAN} kill agent target")


def test_a_purge_stops_the_hub_and_keeps_what_cannot_be_made_again(machine, hub):
    machine.run("dpkg --purge witness")

    assert machine.run("pgrep -x witness", status=1) == ""
    assert machine.run(f"dpkg-statoverride --list {PTOP}", status=1) == ""
    machine.run(f"test ! -e {PTOP}; ls /var/lib/witness/agent/identity.json /var/lib/witness-hub/hub.db")
