"""What the tests of the cpu axis share: the C fixture, and questions about call chains."""
import re
from collections import Counter

from rig import build
from support import ON_ARM64

TRUNCATED = "[truncated]"
NO_FRAME_POINTERS = ("-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls")

# The C library's own frames are named only where its debug files are installed.
MAIN = r"_start;(?:[^;]+;){1,2}main"
THREAD = r"[^;[]*(?:clone3|thread_start|libc\.so)[^;]*;[^;]+"
ANY = r"[^;]+"
INTO_SYSCALL = ("el0t_64_sync;el0t_64_sync_handler;el0_svc" if ON_ARM64
                else f"entry_SYSCALL_64{ANY};do_syscall_64")
VDSO_CLOCK = "__kernel_clock_gettime" if ON_ARM64 else "clock_gettime"


def build_chains(*flags, name="chains", compiler="gcc"):
    return build(name, compiler, *NO_FRAME_POINTERS, "-fno-builtin", "-fno-stack-clash-protection",
                 "-pthread", "-D_GNU_SOURCE",
                 *flags, "-o", "{out}", "cpu/chains.c")


def chains_to(stacks, leaf, through=None):
    """Samples by chain, as text from the root to `leaf`, of the stacks that have it and `through`."""
    chains = Counter()
    for stack, count in stacks.items():
        if leaf in stack and (through is None or through in stack):
            chains[";".join(stack[:stack.index(leaf) + 1])] += count
    return chains


def assert_chains(chains, *patterns, least=10):
    """Each chain matches one of the patterns, and each pattern has that many samples."""
    strays = [chain for chain in chains if not any(re.fullmatch(pattern, chain) for pattern in patterns)]
    assert not strays, "\n".join(strays)
    for pattern in patterns:
        assert sum(count for chain, count in chains.items() if re.fullmatch(pattern, chain)) >= least, pattern


def assert_complete(stacks, share=0.995):
    """A sample or two may catch the few instructions in which a thread is between stacks."""
    cut = Counter({stack: count for stack, count in stacks.items() if stack[0] == TRUNCATED})
    assert stacks and sum(cut.values()) <= max(2, (1 - share) * sum(stacks.values())), "\n".join(
        f"{count} {';'.join(stack)}" for stack, count in cut.most_common(20))
