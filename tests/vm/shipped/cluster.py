"""A real Kubernetes control plane, in a network namespace that has nothing but loopback."""
import contextlib
import json
import os
import secrets
import time
from pathlib import Path

from rig import running
from support import ROOT, run

TOOLS = Path(os.environ["KUBERNETES"])
CHART = ROOT / "packaging/kubernetes/witness"
PATIENCE_SEC = 900


def wait_for(attempt, explain, pause=0.5):
    deadline = time.monotonic() + PATIENCE_SEC
    while not (result := attempt()):
        assert time.monotonic() < deadline, explain()
        time.sleep(pause)
    return result


@contextlib.contextmanager
def private_network():
    """Yields the words that run a command in it."""
    with running("unshare", "--net", "sh", "-c", "ip link set lo up; echo; exec cat") as holder:
        yield ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]


class Cluster:
    def __init__(self, folder, inside, stack):
        self.folder, self.inside, self.stack = folder, inside, stack
        self.token = secrets.token_hex()
        self.config = folder / "kubeconfig"
        self.config.touch(0o600)
        self.config.write_text(self.config_for("127.0.0.1"))

    def config_for(self, address):
        return json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": f"https://{address}:6443",
                                                      "insecure-skip-tls-verify": True}}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]})

    def start(self, program, *arguments):
        log = self.stack.enter_context((self.folder / f"{program}.log").open("w"))
        self.stack.enter_context(running(*self.inside, TOOLS / program, *arguments, ready=False, stderr=log,
                                         cwd=self.folder))

    def start_api_server(self):
        run("openssl", "ecparam", "-genkey", "-noout", "-name", "prime256v1", "-out",
            self.folder / "accounts.key")
        (self.folder / "tokens").write_text(f"{self.token},admin,1,system:masters\n")
        self.start("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
        self.start("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1",
                   "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
                   "--cert-dir=certificates",
                   "--service-account-key-file=accounts.key",
                   "--service-account-signing-key-file=accounts.key",
                   "--service-account-issuer=https://localhost", "--token-auth-file=tokens",
                   "--authorization-mode=RBAC", "--service-cluster-ip-range=10.96.0.0/24",
                   "--kubelet-preferred-address-types=Hostname")
        wait_for(lambda: self.kubectl("get", "--raw=/readyz", status=None).returncode == 0,
                 (self.folder / "kube-apiserver.log").read_text)

    def start_controllers(self):
        shared = (f"--kubeconfig={self.config}", "--leader-elect=false", "--secure-port=0")
        self.start("kube-scheduler", *shared)
        # An emulated node can be silent for long.
        self.start("kube-controller-manager", *shared, "--node-monitor-grace-period=30m")

    def tool(self, name, *arguments, **options):
        return run(*self.inside, TOOLS / name, *arguments, timeout=PATIENCE_SEC, **options,
                   env={"PATH": os.environ["PATH"], "HOME": str(self.folder), "KUBECONFIG": str(self.config)})

    def kubectl(self, *arguments, **options):
        return self.tool("kubectl", *arguments, **options)

    def helm(self, *arguments, values, **options):
        return self.tool("helm", *arguments, CHART, "--values=-", input=json.dumps(values), **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments).stdout)


@contextlib.contextmanager
def api_server(folder):
    with private_network() as inside, contextlib.ExitStack() as stack:
        cluster = Cluster(folder, inside, stack)
        cluster.start_api_server()
        yield cluster
