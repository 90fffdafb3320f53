"""A Go program of over 400 MB, made of a million functions, that spins across thousands of them.

Compiling that much is slow, so one package is compiled and its archive is copied under other names of
the same length. Go's linker then lays out every function and writes the whole .gopclntab, as for any program.
"""
import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGES = 500
FUNCTIONS = 2000
CALLED_EVERY = 200
SIZE_MIN = 400 * 2**20
MODULE = "example.com/platform/services"

HELPERS = """package mix

func Rotate(x uint64, n uint) uint64 { return x<<n | x>>(64-n) }

func Stir(x, key uint64) uint64 { return Rotate(x^key, 23) * 0x9e3779b97f4a7c15 }
"""

FUNCTION = """
func ReconcileResourceStatus{number:04}(x uint64) uint64 {{
    for i := uint64(0); i < 200; i++ {{
        x = mix.Stir(x, i+{number})
        if x%{divisor} == 0 {{
            x = mix.Stir(x+{number}, x>>7) / (i + 3)
        }}
        x += mix.Rotate(x, {shift}) % {divisor}
    }}
    return mix.Stir(x, {number})
}}
"""

MAIN = """package main

import (
{imports}
)

var tables = [][]func(uint64) uint64{{{tables}}}

var sink uint64

func main() {{
    for {{
        for _, table := range tables {{
            for i := 0; i < len(table); i += {step} {{
                sink = table[i](sink)
            }}
        }}
    }}
}}
"""


def package_name(number):
    return f"controller{number:04}"


def package_source():
    numbers = range(FUNCTIONS)
    functions = "".join(FUNCTION.format(number=n, divisor=2 * n + 11, shift=n % 61 + 1) for n in numbers)
    table = "".join(f"ReconcileResourceStatus{n:04},\n" for n in numbers)
    return (f'package {package_name(0)}\n\nimport "{MODULE}/mix"\n\n'
            f"var Functions = [...]func(uint64) uint64{{\n{table}}}\n{functions}")


def go(work, *arguments):
    environment = {**os.environ, "CGO_ENABLED": "0", "GOFLAGS": "", "GOCACHE": str(work / "cache")}
    return subprocess.run(["nice", "go", *arguments], cwd=work, env=environment, check=True, text=True,
                          stdout=subprocess.PIPE).stdout


def compile_template(work):
    """Maps the import path of the template, and of all that a program needs, to its archive."""
    (work / "go.mod").write_text(f"module {MODULE}\n\ngo 1.18\n")
    for name, source in (("mix", HELPERS), (package_name(0), package_source())):
        (work / name).mkdir()
        (work / name / f"{name}.go").write_text(source)
    listing = go(work, "list", "-trimpath", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}",
                 "runtime", f"./{package_name(0)}")
    return dict(line.split("=", 1) for line in listing.splitlines() if not line.endswith("="))


def link(work, output):
    archives = compile_template(work)
    template = Path(archives[f"{MODULE}/{package_name(0)}"]).read_bytes()
    names = [package_name(number) for number in range(PACKAGES)]
    for name in names:
        archives[f"{MODULE}/{name}"] = copy = work / f"{name}.a"
        copy.write_bytes(template.replace(names[0].encode(), name.encode()))
    (work / "importcfg").write_text("".join(f"packagefile {k}={v}\n" for k, v in archives.items()))
    (work / "main.go").write_text(MAIN.format(imports="\n".join(f'"{MODULE}/{name}"' for name in names),
                                              tables=", ".join(f"{name}.Functions[:]" for name in names),
                                              step=CALLED_EVERY))
    go(work, "tool", "compile", "-p", "main", "-importcfg", "importcfg", "-o", "main.a", "main.go")
    go(work, "tool", "link", "-w", "-importcfg", "importcfg", "-o", str(output), "main.a")


def build(folder):
    """Returns the program, which is kept in `folder` until this file changes."""
    folder = Path(folder).resolve()
    program, stamp = folder / "big-go", folder / "big-go.stamp"
    digest = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    if program.exists() and stamp.exists() and stamp.read_text() == digest:
        return program
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as work:
        linked = Path(work) / program.name
        link(Path(work), linked)
        if linked.stat().st_size < SIZE_MIN:
            raise RuntimeError(f"the program has {linked.stat().st_size} bytes, fewer than {SIZE_MIN}")
        linked.replace(program)
    stamp.write_text(digest)
    return program


if __name__ == "__main__":
    print(build(sys.argv[1]))
