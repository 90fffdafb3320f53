"""Running the symbolizer and its peers on an ELF file."""
import json
import os
import random
import re
from collections import namedtuple

from support import BUILD, run

Frame = namedtuple("Frame", "name system_name file line start_line")


def address_lines(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def symbolize(path, addresses, root="", warning=""):
    """Maps each address to its frames, innermost first. Insists on the warning, unless that is None."""
    done = run(BUILD / "symbolize", path, root, input=address_lines(sorted(addresses)))
    assert warning in (None, done.stderr), done.stderr
    stacks = {}
    for row in done.stdout.splitlines():
        address, name, system_name, file, line, start_line = row.split("\t")
        frame = Frame(name, system_name, file, int(line), int(start_line))
        stacks.setdefault(int(address, 16), []).append(frame)
    assert set(stacks) == set(addresses)
    return stacks


def llvm_symbolize(path, addresses):
    output = run("llvm-symbolizer", "--output-style=JSON", "--no-demangle", f"--obj={path}",
                 input=address_lines(addresses)).stdout
    return {int(answer["Address"], 16): [Frame(None, frame["FunctionName"], frame["FileName"], frame["Line"],
                                               frame["StartLine"]) for frame in answer["Symbol"]]
            for answer in map(json.loads, output.splitlines())}


def section(path, name):
    """The addresses of a section."""
    found = re.search(rf" {re.escape(name)} +\w+ +(\w+) \w+ (\w+)", run("readelf", "-SW", path).stdout)
    start, size = (int(number, 16) for number in found.groups())
    return range(start, start + size)


def sample_text(path, count):
    text = section(path, ".text")
    return sorted(random.Random(1).sample(text, min(count, len(text))))


def disagreements(ours, theirs):
    """Compares each frame's file and line, and the names of inlined ones. The outermost may be any alias."""
    def summary(frames):
        return ([(os.path.basename(frame.file), frame.line) if frame.line else None for frame in frames],
                [frame.system_name.rpartition("::")[2] for frame in frames[:-1]])

    return {hex(address): (frames, theirs[address]) for address, frames in ours.items()
            if summary(frames) != summary(theirs[address])}
