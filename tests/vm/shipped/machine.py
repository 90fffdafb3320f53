"""A guest with a Debian disk and systemd, which runs one script after another. The disk is left as it was."""
import contextlib
import hashlib
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from guest import Guest
from support import ROOT, run

DISKS = Path.home() / ".cache" / "witness" / "disks"
BASE_PACKAGES = ["systemd", "apparmor", "procps", "iproute2", "curl"]
MODULES = ["virtio_pci", "virtio_blk", "crc32c_generic", "ext4", "9pnet_virtio", "9p", "overlay",
           "virtio_net", "bridge", "veth", "tcp_diag"]
# Emulation on a busy machine is slow. This only keeps a hang from lasting for ever.
PATIENCE_SEC = 600


def disk(suite, packages):
    packages = sorted({*BASE_PACKAGES, *packages})
    path = DISKS / f"{suite}-{hashlib.sha256(repr(packages).encode()).hexdigest()[:12]}.img"
    if not path.exists():
        DISKS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DISKS) as work:
            root = Path(work, "root")
            run(ROOT / "tests/vm/bootstrap", suite, root, *packages, timeout=3600)
            (root / "etc/hostname").write_text("localhost\n")
            (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
            (root / "etc/resolv.conf").write_text("")
            run("/sbin/mke2fs", "-q", "-t", "ext4", "-d", root, f"{work}/disk", "8G", timeout=PATIENCE_SEC)
            for stale in DISKS.glob(f"{suite}-*.img"):
                stale.unlink()
            Path(work, "disk").rename(path)
    return path


class Machine:
    def __init__(self, port, share):
        self.port, self.share, self.jobs = port, share, 0

    def answer(self):
        line = ""
        with contextlib.suppress(OSError):
            line = self.port.readline()
        assert line, "the guest does not answer:\n" + (self.share / "console").read_text(errors="replace")
        return line

    def put(self, *files):
        """Scripts run in the folder that then holds them."""
        for file in files:
            shutil.copy(file, self.share)

    def run(self, script, status=0):
        """Returns its output under `bash -e` as root. Insists on its exit status, unless that is None."""
        self.jobs += 1
        job = self.share / f"job{self.jobs}"
        job.write_text(script)
        print(job.name, file=self.port, flush=True)
        got = int(self.answer())
        output = job.with_suffix(".out").read_text(errors="replace")
        assert status in (None, got), f"{script}\nexit {got}\n{output}"
        return output

    def until(self, condition, otherwise=":", pause=1):
        self.run(f"""until {condition}; do
                         ((SECONDS < {PATIENCE_SEC})) || {{ {otherwise}; exit 1; }}
                         sleep {pause}
                     done""")

    def status_of(self, pid):
        return dict(line.split(":\t", 1) for line in self.run(f"cat /proc/{pid}/status").splitlines())

    def label_of(self, pid):
        return self.run(f"cat /proc/{pid}/attr/apparmor/current").strip()

    def denials(self):
        """What AppArmor has refused to witness and ptop since this was last asked."""
        return [line for line in self.run("dmesg --read-clear").splitlines()
                if 'apparmor="DENIED"' in line and 'profile="witness' in line]


@contextlib.contextmanager
def booted(image, share, options=(), prefix=()):
    guest = Guest()
    ours, theirs = socket.socketpair()
    command = [*prefix, *guest.qemu("mitigations=off"), "-m", 3072, *options,
               "-chardev", f"socket,id=jobs,fd={theirs.fileno()}", "-serial", "chardev:jobs",
               "-initrd", guest.initramfs(share, Path(__file__).with_name("init"), MODULES),
               "-drive", f"file={image},format=raw,if=virtio,snapshot=on",
               "-virtfs", f"local,path={share},mount_tag=share,security_model=none"]
    share.chmod(0o755)
    ours.settimeout(2 * PATIENCE_SEC)
    with ours, (share / "console").open("w") as console, subprocess.Popen(
            map(str, command), stdin=subprocess.DEVNULL, stdout=console, stderr=console,
            pass_fds=[theirs.fileno()]) as qemu:
        theirs.close()
        try:
            machine = Machine(ours.makefile("rw"), share)
            assert machine.answer() == "ready\n"
            # Otherwise the kernel's log would leave out all but the first few denials.
            machine.run("sysctl -q kernel.printk_ratelimit=0; dmesg --console-off")
            yield machine
        finally:
            qemu.kill()
