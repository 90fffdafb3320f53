"""Runs a shell script as root in a QEMU guest that boots Debian's own kernel and has no network device.

The guest sees the host's files read-only, and has witness and ptop (with its file capabilities) on its PATH.
Run as a program, this takes the script as its argument.
"""
import re
import shutil
import sys
import tempfile
from pathlib import Path

from support import BUILD, run

CACHE = Path.home() / ".cache" / "witness" / "kernels"
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]


def fetch_kernel():
    """Returns the folder in which the kernel that apt would install is unpacked, and its release."""
    depends = run("apt-cache", "depends", "linux-image-amd64").stdout
    if "Depends:" not in depends:
        run("apt-get", "update", "-qq")
        depends = run("apt-cache", "depends", "linux-image-amd64").stdout
    release = re.search(r"Depends: linux-image-(\S+)", depends)[1]
    if not (CACHE / release).exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            run("apt-get", "download", f"linux-image-{release}", cwd=work, timeout=600)
            run("dpkg-deb", "-x", *Path(work).glob("*.deb"), f"{work}/files", timeout=600)
            run("/sbin/depmod", "-b", f"{work}/files", release)
            Path(work, "files").rename(CACHE / release)
    return CACHE / release, release


def write_initramfs(folder, kernel, release):
    tree = folder / "initramfs"
    (tree / "bin").mkdir(parents=True)
    (tree / "root").mkdir()
    shutil.copy("/bin/busybox", tree / "bin")
    (tree / "bin" / "sh").symlink_to("busybox")
    shutil.copy(Path(__file__).with_name("init"), tree)
    plan = run("/sbin/modprobe", "--show-depends", "-a", "-d", kernel, "-S", release, *MODULES).stdout
    modules = [Path(path) for path in dict.fromkeys(re.findall(r"^insmod (\S+)", plan, re.MULTILINE))]
    for module in modules:
        shutil.copy(module, tree)
    (tree / "modules").write_text("".join(f"/{module.name}\n" for module in modules))
    run("cpio", "-o", "-H", "newc", "-O", folder / "initramfs.cpio", cwd=tree,
        input="\n".join(str(path.relative_to(tree)) for path in tree.rglob("*")))
    return folder / "initramfs.cpio"


def run_in_guest(script, share, programs=()):
    """Returns the script's exit status and output. It runs in `share`, with `programs` on its PATH too."""
    kernel, release = fetch_kernel()
    (share / "bin").mkdir()
    for program in (BUILD / "witness", BUILD / "ptop", *programs):
        shutil.copy(program, share / "bin")
    (share / "script").write_text(script)
    with tempfile.TemporaryDirectory() as work:
        console = run(
            "qemu-system-x86_64", "-M", "q35", "-cpu", "max", "-accel", "tcg", "-m", 1024, "-nodefaults",
            "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot",
            "-kernel", kernel / "boot" / f"vmlinuz-{release}",
            "-initrd", write_initramfs(Path(work), kernel, release),
            "-append", "console=ttyS0 quiet panic=-1 cryptomgr.notests",
            "-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap",
            "-virtfs", f"local,path={share},mount_tag=share,security_model=none",
            input="", timeout=600).stdout
    assert (share / "status").exists(), f"the guest did not finish:\n{console}"
    return int((share / "status").read_text()), (share / "output").read_text(errors="replace")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as shared:
        status, output = run_in_guest(sys.argv[1], Path(shared))
    print(output, end="")
    sys.exit(status)
