"""The fixture that does known things at known rates, and its own count of them."""
import contextlib

from rig import build, capture_pid, running
from support import SLOWNESS

EVERY_AXIS = "cpu,offcpu,lock,alloc,inuse,syscall,io,fault,event"
ALLOCATORS = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}


def hot(behaviour, rate):
    """A job that takes the same part of this machine as that rate takes of a server."""
    return f"{behaviour}={rate // SLOWNESS}"


def program(compiler="gcc", *flags):
    return build("paced", compiler, "-D_GNU_SOURCE", "-O2", "-g", "-o", "{out}", "axes/paced.c", "-pthread",
                 *flags)


class Paced:
    def __init__(self, process, jobs):
        self.process = process
        self.names = [job.split("=")[0] for job in jobs if not job.startswith("-")]

    def counts(self):
        """The time in seconds, and by behaviour how often it has been done and for how many seconds."""
        print(file=self.process.stdin, flush=True)
        now_ns, *numbers = map(int, self.process.stdout.readline().split())
        totals = dict.fromkeys(self.names, (0, 0))
        for name, done, spent_ns in zip(self.names, numbers[::2], numbers[1::2]):
            totals[name] = totals[name][0] + done, totals[name][1] + spent_ns / 1e9
        return now_ns / 1e9, totals

    def capture(self, folder, *options, seconds, axes=EVERY_AXIS):
        """The capture, with `done` and `spent_sec` by behaviour for a window of its length."""
        start, before = self.counts()
        capture = capture_pid(self.process.pid, folder, *options, seconds=seconds, axes=axes, hz=97)
        end, after = self.counts()
        part = capture.meta["duration_sec"] / (end - start)
        capture.done = {name: (after[name][0] - before[name][0]) * part for name in after}
        capture.spent_sec = {name: (after[name][1] - before[name][1]) * part for name in after}
        return capture


@contextlib.contextmanager
def paced(*jobs, path=None, **options):
    with running(path or program(), *jobs, **options) as process:
        yield Paced(process, jobs)
