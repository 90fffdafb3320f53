"""The compose file under Docker, then the chart and the sidecar under a kubelet, in order and in one boot.

The guest has Debian 12's kernel and Debian 13's programs, since Debian 12's Docker does not know CAP_BPF.
"""
import json
import re

import pytest

from cluster import TOOLS, api_server, wait_for
from machine import booted, disk
from shipped import (ARCHIVE, IMAGE, OOM_REASON, TARGETS_IMAGE, VERSION, Hub, assert_unprivileged, service,
                     settings_in, targets_archive, write_targets)
from support import ROOT, run

PACKAGES = ["docker.io", "docker-cli", "docker-compose", "containerd", "containernetworking-plugins"]
# QEMU gives the guest the second address, and takes the first to mean the loopback of its own namespace.
HOST, NODE = "10.0.2.2", "10.0.2.15"
NETWORK = ("-netdev", "user,id=net,hostfwd=tcp:127.0.0.1:10250-:10250", "-device", "virtio-net,netdev=net")
# The hub's pod is made first, so it has the first address.
PODS, HUB_POD = "10.88.0.0/24", "10.88.0.2"
AGENT = "witness-agent-1"
CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{TARGETS_IMAGE}"
cni.bin_dir = "/usr/lib/cni"
containerd.runtimes.runc = {{ runtime_type = "io.containerd.runc.v2", options = {{ SystemdCgroup = true }} }}
"""
CNI = {"cniVersion": "0.4.0", "name": "pods", "plugins": [{
    "type": "bridge", "isDefaultGateway": True, "ipam": {"type": "host-local", "subnet": PODS}}]}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "cgroupDriver": "systemd",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"}, "makeIPTablesUtilChains": False, "runtimeRequestTimeout": "10m"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def machine(tmp_path_factory, cluster):
    with booted(disk("trixie", PACKAGES), tmp_path_factory.mktemp("share"), NETWORK,
                cluster.inside) as machine:
        machine.put(ARCHIVE, service(), ROOT / "packaging/compose/compose.yaml", ROOT / "apparmor/witness")
        targets_archive(machine.share)
        machine.run("apparmor_parser --replace --skip-cache witness")
        yield machine


@pytest.fixture(scope="module")
def hub(machine):
    """A hub from the image, and the compose file's agent, as docs/install-container.md has them."""
    machine.run(f"""
        echo '{{"bridge": "none", "iptables": false, "ip6tables": false}}' >/etc/docker/daemon.json
        systemctl start docker
        docker load -i {ARCHIVE.name}; docker load -i targets.tar
        docker run -d --name hub --network host --read-only --tmpfs /tmp --cap-drop ALL \\
            --security-opt no-new-privileges -v witness-hub:/var/lib/witness-hub {IMAGE} hub""")
    machine.until("curl -sf http://127.0.0.1:4747/healthz", "docker logs hub")
    settings = settings_in(machine.run("docker exec hub witness hub init acme"))
    write_targets(machine, {"workload": "service", "cgroup": "/system.slice/target.service"},
                  {"workload": "records"})
    machine.run(f"""
        printf '%s\\n' RUNNER_TENANT=acme RUNNER_ENROLL_URL=http://127.0.0.1:4747 >/etc/witness/agent.env
        install -d -m 0700 /etc/credstore
        echo {settings["RUNNER_BOOTSTRAP_TOKEN"]} >/etc/credstore/witness.bootstrap-token
        install service /usr/local/bin; systemd-run --unit target --uid nobody service idle spin
        docker compose up -d""")
    await_connection(machine)
    return Hub(machine, settings["WITNESS_TOKEN"])


def await_connection(machine):
    machine.until(f"docker logs {AGENT} 2>&1 | grep -qE 'connected to|cannot|missing'",
                  f"docker logs {AGENT}", pause=5)
    assert "connected to" in (log := machine.run(f"docker logs {AGENT}")), (log, machine.denials())
    return log


def pid_of(machine, container):
    return int(machine.run(f"docker inspect -f '{{{{.State.Pid}}}}' {container}"))


def test_compose_captures_a_host_process_with_no_tracefs(machine, hub):
    pid = pid_of(machine, AGENT)
    assert_unprivileged(machine, pid, "witness")
    assert not re.search("tracefs|debugfs", machine.run(f"cat /proc/{pid}/mountinfo"))
    machine.run("systemctl kill -s USR1 target")
    hub.assert_captures_native()
    machine.run("systemctl kill -s USR1 target")
    assert machine.denials() == []


def test_compose_captures_a_process_in_another_container(machine, hub):
    machine.run(f"docker run -d --name target --network none -u 1000 {TARGETS_IMAGE} /records nap=9999999")
    assert machine.label_of(pid_of(machine, "target")) == "docker-default (enforce)"
    hub.assert_captures_go()
    assert machine.denials() == []


def test_too_little_memory_gives_the_oom_reason_and_the_container_lives_on(machine, hub):
    pid = pid_of(machine, AGENT)
    machine.run(f"docker update --memory 12m --memory-swap 12m {AGENT}")
    outcome = hub.capture("records", "v2")
    machine.run("docker kill target")

    assert outcome["status"] == "failed", outcome
    assert f"{OOM_REASON} (memory limit 12 MiB" in outcome["reason"]
    assert pid_of(machine, AGENT) == pid


def test_a_new_container_keeps_the_identity(machine, hub):
    machine.run(": >/etc/credstore/witness.bootstrap-token; docker compose up -d --force-recreate")
    assert "enrolled as" not in await_connection(machine)
    machine.run("docker compose down")


def test_under_the_default_profile_doctor_and_a_capture_name_the_denial_and_its_mend(machine, hub):
    machine.run("grep -v security_opt compose.yaml >default.yaml; systemd-run --unit idle service idle")
    write_targets(machine, {"workload": "service"})
    mend = (r"AppArmor keeps ptop \(profile docker-default\) from reading process %s \(profile unconfined\): "
            "load apparmor/witness on the host, and run the agent under the profile witness")
    witness = "docker compose -f default.yaml run --rm -T agent"

    assert re.search("FAILED +AppArmor: " + mend % 1, machine.run(f"{witness} doctor", status=1))
    assert re.search(mend % r"\d+", machine.run(f"{witness} capture --workload service", status=1))
    machine.run("systemctl stop idle; docker kill hub")


@pytest.fixture(scope="module")
def node(machine, cluster):
    machine.put(TOOLS / "kubelet")
    for name, text in ("containerd.toml", CONTAINERD), ("pods.conflist", json.dumps(CNI)), (
            "kubelet.json", json.dumps(KUBELET)), ("kubeconfig", cluster.config_for(HOST)):
        (machine.share / name).write_text(text)
    machine.run(f"""
        systemctl stop docker.socket docker
        ip address add {NODE}/24 dev eth0; ip link set eth0 up
        install -D containerd.toml /etc/containerd/config.toml; install -D -t /etc/cni/net.d pods.conflist
        systemctl restart containerd
        for archive in {ARCHIVE.name} targets.tar; do ctr -n k8s.io images import $archive; done
        install kubelet /usr/local/bin; install -d -o 65532 /srv/hub
        systemd-run --unit kubelet kubelet --config /mnt/kubelet.json --kubeconfig /mnt/kubeconfig \\
            --node-ip {NODE} --hostname-override localhost""")
    cluster.start_controllers()
    for namespace in "witness", "prod", "staging":
        cluster.kubectl("create", "namespace", namespace)


def await_log(cluster, namespace, source, text):
    def log():
        return cluster.kubectl("-n", namespace, "logs", *source, status=None).stdout

    wait_for(lambda: text in log(),
             lambda: log() + cluster.kubectl("-n", namespace, "describe", "pods").stdout, pause=5)
    return log()


def apply(cluster, kind, name, spec, namespace="default"):
    cluster.kubectl("-n", namespace, "create", "-f", "-",
                    input=json.dumps({"apiVersion": "v1", "kind": kind, "metadata": {"name": name},
                                      "spec": spec}))


@pytest.fixture(scope="module")
def release(machine, cluster, node):
    """As docs/install-kubernetes.md has it, but with the hub's own address, since this cluster has no DNS."""
    certificate, key = machine.share / "ca.crt", cluster.folder / "tls.key"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes",
        "-subj",
        "/CN=hub", "-addext", f"subjectAltName=IP:{HUB_POD}", "-out", certificate, "-keyout", key)
    cluster.kubectl("-n", "witness", "create", "secret", "generic", "tls", "--type=kubernetes.io/tls",
                    f"--from-file=tls.crt={certificate}", f"--from-file=tls.key={key}",
                    f"--from-file={certificate}")
    apply(cluster, "PersistentVolume", "hub",
          {"capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"],
           "hostPath": {"path": "/srv/hub"}})
    cluster.helm("install", "-n", "witness", "witness", values={
        "image": {"repository": "localhost/witness"}, "hub": {"enabled": True, "tlsSecret": "tls"},
        "agent": {"tenant": "acme", "hubUrl": f"https://{HUB_POD}:4747", "tokenSecret": "bootstrap",
                  "caSecret": "tls",
                  "targets": [{"namespace": "prod", "workload": "service"}]}})
    await_log(cluster, "witness", ["witness-hub-0"], "listening")
    settings = settings_in(
        cluster.kubectl("-n", "witness", "exec", "witness-hub-0", "--", "witness", "hub", "init",
                        "acme").stdout)
    for namespace, name in ("witness", "bootstrap"), ("default", "witness-bootstrap"):
        cluster.kubectl("-n", namespace, "create", "secret", "generic", name,
                        f"--from-literal=token={settings['RUNNER_BOOTSTRAP_TOKEN']}")
    return Hub(machine, settings["WITNESS_TOKEN"], f"https://{HUB_POD}:4747", "--cacert ca.crt")


def test_the_daemonset_captures_the_twin_in_the_listed_namespace(machine, cluster, release):
    for namespace, step in ("prod", "spin"), ("staging", "idle"):
        apply(cluster, "Pod", "twin", {"terminationGracePeriodSeconds": 0, "containers": [
            {"name": "twin", "image": TARGETS_IMAGE, "command": ["/service", "ready", "idle", step]}]},
              namespace)
    await_log(cluster, "witness", ["daemonset/witness-agent"], "connected to")
    for namespace in "prod", "staging":
        await_log(cluster, namespace, ["twin"], "1")
    pid = int(machine.run("pgrep -f '^/usr/bin/witness run'"))
    machine.run("kill -USR1 $(pgrep -f '^/service ready idle spin')")

    assert release.assert_captures_native()["instance"] == "localhost"
    cluster.kubectl("-n", "prod", "delete", "pod", "twin")
    assert_unprivileged(machine, pid, "witness")
    assert "serviceaccount" not in machine.run(f"cat /proc/{pid}/mountinfo")
    assert machine.denials() == []


def test_a_nodes_new_pod_keeps_its_identity(cluster, release):
    cluster.kubectl("-n", "witness", "delete", "pods", "--selector=app.kubernetes.io/component=agent")
    assert "enrolled as" not in await_log(cluster, "witness", ["daemonset/witness-agent"], "connected to")


def test_new_values_roll_the_pods_and_continuous_mode_works_under_the_profile(machine, cluster, release):
    cluster.helm("upgrade", "--reuse-values", "-n", "witness", "witness", values={"agent": {
        "targets": [{"namespace": "staging", "workload": "service", "continuous": True}],
        "settings": {"window_sec": 2, "listen": "127.0.0.1:7071",
                     "exporters": [{"type": "folder", "path": "/var/lib/witness/profiles"}]}}})
    exported = "/var/lib/witness-kubernetes/witness/witness/profiles/*.json"
    machine.until(f"ls {exported}", "cat /var/log/pods/witness_witness-agent*/agent/*", pause=3)
    labels = json.loads(machine.run(f"cat $(ls {exported} | head -1)"))["labels"]
    machine.run("nsenter --net --target $(pgrep -nf '^/usr/bin/witness run') "
                "curl -fsS -o /dev/null 'http://127.0.0.1:7071/profiles/cpu?service_name=service'")

    assert (labels["namespace"], labels["pod"], labels["node"]) == ("staging", "twin", "localhost")
    assert machine.denials() == []
    cluster.kubectl("-n", "witness", "delete", "daemonset", "witness-agent")


def test_the_sidecar_captures_its_pods_service(machine, cluster, release):
    manifest = (ROOT / "packaging/kubernetes/sidecar.yaml").read_text()
    command = "\n          command: [/records, nap=9999999]"
    for example, ours in {
            f"registry.example.com/witness:{VERSION}": IMAGE, "hub.example.com": HUB_POD,
            "registry.example.com/checkout-api:1.0": TARGETS_IMAGE + command,
            '"checkout-api"': '"records"',
            'ca.crt: ""': f"ca.crt: {json.dumps((machine.share / 'ca.crt').read_text())}"}.items():
        manifest = manifest.replace(example, ours)
    cluster.kubectl("apply", "-f", "-", input=manifest)
    await_log(cluster, "default", ["deployment/checkout", "-c", "witness"], "connected to")

    assert_unprivileged(machine, "$(pgrep -nf '^/usr/bin/witness run')", "cri-containerd.apparmor.d")
    release.assert_captures_go()
