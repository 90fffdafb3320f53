"""Builds a guest's fixtures on the host, where compilers are not emulated.

The guest asks for each through the shared folder: see in_guest.py.
"""
import contextlib
import json
import os
import threading
from pathlib import Path
from unittest import mock

import rig
from guest import HOST_ARCH
from support import run

POLL_SEC = 0.05


def write_whole(path, text):
    path.with_suffix(".part").write_text(text)
    path.with_suffix(".part").rename(path)


def cross_compilers(guest):
    """A folder of compilers for the guest's processor, under the names of the host's own."""
    folder, root, name = guest.build / "compilers", guest.root, guest.processor.name
    gcc, gxx = (f"{name}-linux-gnu-{tool} --sysroot={root} -B{folder}" for tool in ("gcc", "g++"))
    musl_specs = root / f"usr/lib/{name}-linux-musl/musl-gcc.specs"
    commands = {
        "gcc": gcc,
        "g++": gxx,
        "clang": f"/usr/bin/clang --target={name}-linux-gnu --sysroot={root}",
        "musl-gcc": f"{gcc} -specs {folder}/musl.specs",
        "rustc": f"/usr/bin/rustc --target={name}-unknown-linux-gnu --sysroot={root}/usr -Clinker=gcc",
        "ld.lld": "/usr/bin/ld.lld",
    }
    folder.mkdir(exist_ok=True)
    for tool, command in commands.items():
        (folder / tool).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / tool).chmod(0o755)
    if musl_specs.exists():
        (folder / "musl.specs").write_text(musl_specs.read_text().replace("/usr/", f"{root}/usr/"))
    return folder


def compile_for(guest, program, command, env, compile_fixture=rig.compile_fixture):
    """Builds the guest's own copy of `program`, and returns its path."""
    program = guest.build / "fixtures" / program.parent.name / program.name
    if not guest.is_native:
        folder = cross_compilers(guest)
        env = {**env, "GOARCH": guest.arch, "PATH": f"{folder}:{os.environ['PATH']}"}
        # Java's compiler is at a path that names the processor.
        tool = Path(command[0].replace(f"openjdk-{guest.arch}", f"openjdk-{HOST_ARCH}"))
        command = [tool.name if (folder / tool.name).exists() else tool, *command[1:]]
    return compile_fixture(program, command, env)


def building_for(guest):
    """Within this, rig.build() builds for the guest."""
    return mock.patch("rig.compile_fixture", lambda *arguments: compile_for(guest, *arguments))


def answer(guest, request):
    program, command, env = json.loads(request.read_text())
    try:
        run("cp", "-rT", compile_for(guest, Path(program), command, env), request.with_suffix(".program"))
        problem = ""
    except Exception as error:  # The test that asked is the one to fail.
        problem = str(error)
    request.unlink()
    write_whole(request.with_suffix(".answer"), problem)


@contextlib.contextmanager
def serving(guest, share):
    done = threading.Event()

    def serve():
        while not done.wait(POLL_SEC):
            for request in share.glob("*.request"):
                answer(guest, request)

    server = threading.Thread(target=serve)
    server.start()
    try:
        yield
    finally:
        done.set()
        server.join()
