"""Captures of the service in fixtures/stories, with chosen flaws, under its own client."""
import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor

from support import FIXTURES, run, witness

RATE = 160


def build(folder):
    run("cc", "-O2", "-g", "-pthread", "-fno-optimize-sibling-calls", "-o", folder / "shop",
        FIXTURES / "stories" / "shop.c")
    return folder / "shop"


@contextlib.contextmanager
def started(*command):
    """Yields the process and the line by which it says that it is ready."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def capture(program, out, flaws, rate, options):
    with started(program, "serve", program.parent, *flaws) as (server, port):
        with started(program, "visit", port, rate):
            witness("capture", "--pid", server.pid, "--out", out, *options, timeout=300)


def capture_together(program, folder, runs, *options):
    """Captures a fresh process for each (name, flaws, rate) at once, into folder/name."""
    with ThreadPoolExecutor(len(runs)) as pool:
        list(pool.map(lambda each: capture(program, folder / each[0], *each[1:], options), runs))
