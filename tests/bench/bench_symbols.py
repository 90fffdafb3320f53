"""The symbolizer on 5,000 addresses across real files: cost beside a peer, and agreement with it."""
import os
import subprocess
from pathlib import Path

import big_go
from support import BUILD, run
from symbols_support import address_lines, disagreements, llvm_symbolize, sample_text, symbolize

ADDRESSES = 5000
ROUNDS = 3


def library(name):
    return Path(run("gcc", f"-print-file-name={name}").stdout.strip()).resolve()


def cost(command, addresses):
    """The least milliseconds of CPU, and peak MiB. GNU time keeps this script's memory out of the peak."""
    costs = []
    for _ in range(ROUNDS):
        with subprocess.Popen(["/usr/bin/time", "-f", "%M", *command], text=True, stdin=subprocess.PIPE,
                              stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
            with child.stdin:
                child.stdin.write(address_lines(addresses))
            kib = int(child.stderr.read().split()[-1])
            _, status, usage = os.wait4(child.pid, 0)
        assert status == 0, command
        costs.append((1000 * (usage.ru_utime + usage.ru_stime), kib / 1024))
    return min(costs)


def differences_from_llvm(path, stacks):
    return len(disagreements(stacks, llvm_symbolize(path, stacks)))


def differences_from_go(path, stacks):
    """addr2line gives the outermost name, then the innermost file and line, and -1 for padding."""
    rows = run("go", "tool", "addr2line", path, input=address_lines(stacks)).stdout.splitlines()
    return sum((frames[-1].name, f"{frames[0].file}:{frames[0].line}") != (name, place)
               if not place.endswith(":-1") else frames[0].line != 0
               for frames, name, place in zip(stacks.values(), rows[::2], rows[1::2]))


def report(path, peer, differences):
    addresses = sample_text(path, ADDRESSES)
    ours, theirs = cost([BUILD / "symbolize", path], addresses), cost(peer, addresses)
    print(f"{path.name:22}{Path(peer[0]).name:17}{ours[0]:8.0f}{theirs[0]:8.0f}{ours[0] / theirs[0]:7.2f}"
          f"{ours[1]:8.1f}{theirs[1]:8.1f}{differences(path, symbolize(path, addresses)):8}")


def main():
    print(f"{'file':22}{'peer':17}{'CPU ms':>8}{'peer':>8}{'ratio':>7}{'MiB':>8}{'peer':>8}{'differ':>8}")
    for path in (library("libc.so.6"), library("libasan.so"), library("libstdc++.so"), BUILD / "witness"):
        report(path, ["llvm-symbolizer", f"--obj={path}"], differences_from_llvm)
    addr2line = run("go", "tool", "-n", "addr2line").stdout.strip()
    for path in (Path("/usr/bin/go").resolve(), big_go.build(BUILD / "big-go")):
        report(path, [addr2line, path], differences_from_go)


if __name__ == "__main__":
    main()
