"""Running the built programs as a user would."""
import json
import os
import platform
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WITNESS_BUILD", ROOT / "build"))
FIXTURES = ROOT / "tests" / "fixtures"
ON_ARM64 = platform.machine() == "aarch64"
# How many times slower than a server this machine is. An emulated guest says so.
SLOWNESS = int(os.environ.get("SLOWNESS", 1))


def run(*command, status=0, timeout=120, **options):
    """Runs a command to its end and insists on its exit status, unless that is None."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          errors="replace", timeout=timeout, **options)
    assert status in (None, done.returncode), f"{command}: exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def witness(*arguments, **options):
    return run(BUILD / "witness", *arguments, **options)


def witness_json(subcommand, *arguments, **options):
    return json.loads(witness(subcommand, "--json", *arguments, **options).stdout)
