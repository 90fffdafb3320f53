"""Runs a shell script as root in a QEMU guest that boots one of Debian's kernels and has no network device.

The guest's root is read-only: the host's own files, or Debian's packages for another processor. It has the
checkout at /run/checkout, and witness and ptop (with its file capabilities) on its PATH.
Run as a program, this takes a processor, a kernel and the script as its arguments.
"""
import functools
import platform
import re
import shutil
import sys
import tempfile
from collections import namedtuple
from pathlib import Path

from support import BUILD, ROOT, run

Processor = namedtuple("Processor", "name machine console")
PROCESSORS = {"amd64": Processor("x86_64", "q35", "ttyS0"), "arm64": Processor("aarch64", "virt", "ttyAMA0")}
HOST_ARCH = next(arch for arch, processor in PROCESSORS.items() if processor.name == platform.machine())
KERNELS = {"6.1": "linux-image-{}", "6.12": "linux-image-6.12-{}", "6.12-16k": "linux-image-6.12-{}-16k"}
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
BASE_PACKAGES = ["busybox-static", "dash", "coreutils", "grep", "util-linux", "libcap2-bin"]
CHECKOUT = Path("/run/checkout")


def needs(group):
    return re.sub("#.*", "", (ROOT / "packaging" / "needs" / group).read_text()).split()


def unpack(*arguments):
    return Path(run(ROOT / "scripts" / "unpack", *arguments, timeout=1800).stdout.strip())


class Guest:
    def __init__(self, arch=HOST_ARCH, kernel="6.1", packages=()):
        """`packages` are for the root of another processor's guest."""
        self.arch, self.kernel, self.packages = arch, kernel, packages
        self.processor, self.is_native = PROCESSORS[arch], arch == HOST_ARCH
        self.build = BUILD if self.is_native else BUILD / arch

    @functools.cached_property
    def kernel_folder(self):
        return unpack("--only", "^linux-image-", self.arch, KERNELS[self.kernel].format(self.arch))

    @functools.cached_property
    def release(self):
        return next(self.kernel_folder.glob("boot/vmlinuz-*")).name.removeprefix("vmlinuz-")

    @functools.cached_property
    def root(self):
        if self.is_native:
            return Path("/")
        libraries = [package for package in needs("build") if package.endswith("-dev")]
        root = unpack(self.arch, *libraries, *BASE_PACKAGES, *self.packages)
        for folder in "dev", "mnt", "proc", "run", "sys", "tmp", "var/log":
            (root / folder).mkdir(parents=True, exist_ok=True)
        return root

    def modules(self, names):
        """The files to load for these, in order. One that the kernel has built in has none."""
        files = {path.name.split(".")[0].replace("-", "_"): path
                 for path in self.kernel_folder.rglob("*.ko*")}

        def in_order(name):
            if path := files.get(name.replace("-", "_")):
                for needed in re.findall(r"[\w-]+", run("/sbin/modinfo", "-F", "depends", path).stdout):
                    yield from in_order(needed)
                yield path

        return list(dict.fromkeys(path for name in names for path in in_order(name)))

    def initramfs(self, folder, init=Path(__file__).with_name("init"), modules=MODULES):
        """Holds busybox, `init`, and the modules, which /modules lists."""
        tree, files = folder / "initramfs", self.modules(modules)
        (tree / "bin").mkdir(parents=True)
        (tree / "root").mkdir()
        shutil.copy(self.root / "bin/busybox", tree / "bin")
        (tree / "bin" / "sh").symlink_to("busybox")
        shutil.copy(init, tree / "init")
        for module in files:
            shutil.copy(module, tree)
        (tree / "modules").write_text("".join(f"/{module.name}\n" for module in files))
        run("cpio", "-o", "-H", "newc", "-O", folder / "initramfs.cpio", cwd=tree,
            input="\n".join(str(path.relative_to(tree)) for path in tree.rglob("*")))
        return folder / "initramfs.cpio"

    def qemu(self, *kernel_words):
        """The command, without memory, an initramfs or disks."""
        # The older arm64 is quicker to emulate. The newer signs return addresses and has 16 KiB pages.
        cpu = ("max" if self.arch == "amd64" else "cortex-a72" if self.kernel == "6.1"
               else "max,pauth-impdef=on,sve=off,sme=off")
        settings = f"console={self.processor.console} quiet panic=-1 cryptomgr.notests", *kernel_words
        return [f"qemu-system-{self.processor.name}", "-M", self.processor.machine, "-cpu", cpu,
                "-accel", "tcg", "-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio",
                "-no-reboot", "-kernel", self.kernel_folder / "boot" / f"vmlinuz-{self.release}", "-append",
                " ".join(settings)]

    def run(self, script, share, programs=(), options=(), timeout=600):
        """Returns the script's exit status and output. It runs in `share`, with `programs` on its PATH."""
        (share / "bin").mkdir()
        for program in (self.build / "witness", self.build / "ptop", *programs):
            shutil.copy(program, share / "bin")
        (share / "script").write_text(script)
        read_only = "security_model=none,readonly=on,multidevs=remap"
        with tempfile.TemporaryDirectory() as work:
            console = run(*self.qemu(), "-m", 2048, "-initrd", self.initramfs(Path(work)), *options,
                          "-virtfs", f"local,path={self.root},mount_tag=root,{read_only}",
                          "-virtfs", f"local,path={ROOT},mount_tag=checkout,{read_only}",
                          "-virtfs", f"local,path={share},mount_tag=share,security_model=none",
                          input="", timeout=timeout).stdout
        assert (share / "status").exists(), f"the guest did not finish:\n{console}"
        return int((share / "status").read_text()), (share / "output").read_text(errors="replace")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as shared:
        status, output = Guest(*sys.argv[1:3]).run(sys.argv[3], Path(shared))
    print(output, end="")
    sys.exit(status)
