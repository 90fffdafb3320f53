"""Call chains of native code that has no frame pointers."""
import re
from collections import Counter

import pytest

from cpu_chains import (ANY, INTO_SYSCALL, MAIN, NO_FRAME_POINTERS, THREAD, TRUNCATED, VDSO_CLOCK,
                        assert_chains, assert_complete, build_chains, chains_to)
from rig import build, capture_command, needs_root
from support import ON_ARM64

pytestmark = needs_root

PROTECTED = ["-mbranch-protection=standard"] if ON_ARM64 else ["-fcf-protection", "-Wl,-z,ibtplt"]
# These hide AVX-512, VAES and the SHA instructions from OpenSSL, or all but NEON. So it runs other assembly.
OLDER_PROCESSOR = "OPENSSL_armcap=1" if ON_ARM64 else "OPENSSL_ia32cap=:~0xffffffffe0230000"
SIGNAL = f"await_signal;interrupted;{ANY};handler;spin"
CHAINS = {
    "plain": f"{MAIN};plain;inner;spin",
    "variable_frame": f"{MAIN};variable_frame;inner;spin",
    "deep": f"{MAIN};deep(?:;recurse){{500}};spin",
    "large_array": f"{MAIN};large_array;inner;spin",
    "in_signal": f"{MAIN};in_signal;{SIGNAL}",
    "on_alternate_stack": f"{MAIN};on_alternate_stack;{SIGNAL}",
    "in_thread": f"{THREAD};thread_main;inner;spin",
    "brief_threads": f"{THREAD};brief_thread;spin",
    "in_coroutine": r"(?:__start_?context|libc\.so\.6\+0x\w+);coroutine;inner;spin",
}


@pytest.fixture(scope="module")
def stacks(tmp_path_factory):
    return capture_command(tmp_path_factory.mktemp("chains") / "out", build_chains("-g"), *CHAINS, "in_vdso",
                           "in_kernel", "many_signals").stacks()


def test_every_chain_is_exact(stacks):
    assert_chains(chains_to(stacks, "spin"), *CHAINS.values())


def test_stacks_are_complete(stacks):
    assert_complete(stacks)


def test_short_lived_threads_get_their_share(stacks):
    """A thousand threads of 0.2 ms each, at 997 Hz."""
    assert 120 < sum(chains_to(stacks, "brief_thread").values()) < 400


def test_unwinds_from_the_vdso(stacks):
    """On x86-64, the C library's function and the vDSO's have the same name."""
    inside = Counter({";".join(stack): count for stack, count in stacks.items()
                      if "in_vdso" in stack and stack[-2:] == ("clock_gettime", VDSO_CLOCK)
                      and "thread_cpu_ms" not in stack})
    assert_chains(inside, f"{MAIN};in_vdso;clock_gettime;{VDSO_CLOCK}")


def test_kernel_frames_follow_the_call_that_entered_the_kernel(stacks):
    assert_chains(chains_to(stacks, "vfs_read", through="in_kernel"),
                  f"{MAIN};in_kernel(?:;[^;]*read){{1,2}};{INTO_SYSCALL};(?:{ANY};)*vfs_read")


def test_a_stack_past_the_limits_says_so_and_keeps_its_leaf(tmp_path):
    capture = capture_command(tmp_path / "out", build_chains("-g"), "too_deep", "too_large_array")
    cut = re.escape(TRUNCATED)
    caller = "main;" if ON_ARM64 else ""  # There, the return address is saved under the array.
    assert_chains(chains_to(capture.stacks(), "spin"), f"{cut}(?:;recurse){{1022}};spin",
                  f"{cut};{caller}too_large_array;inner;spin")


@pytest.mark.parametrize("linker", [["-fuse-ld=bfd"], ["-fuse-ld=lld"], ["-fuse-ld=bfd", *PROTECTED]],
                         ids=" ".join)
def test_unwinds_from_the_plt(tmp_path, linker):
    stacks = capture_command(tmp_path / "out", build_chains(*linker), "through_plt").stacks()
    assert_chains(chains_to(stacks, "labs@plt"), f"{MAIN};through_plt;labs@plt", least=1)
    assert_complete(stacks)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_chains_are_exact_with_protected_branches(tmp_path, compiler):
    """On arm64, return addresses are then signed."""
    modes = "plain", "variable_frame", "in_signal", "in_thread"
    program = build_chains(PROTECTED[0], compiler=compiler)
    stacks = capture_command(tmp_path / "out", program, *modes).stacks()
    assert_chains(chains_to(stacks, "spin"), *(CHAINS[mode] for mode in modes))
    assert_complete(stacks)


def test_cxx(tmp_path):
    program = build("shapes", "g++", *NO_FRAME_POINTERS, "-g", "-o", "{out}", "cpu/shapes.cc")
    stacks = capture_command(tmp_path / "out", program).stacks()
    assert_chains(chains_to(stacks, "spin"),
                  f"{MAIN};shop::dispatch;shop::Basket<int>::run;shop::inlined;spin")
    assert_chains(chains_to(stacks, "__cxa_throw"), f"{MAIN};shop::retry;shop::fail;__cxa_throw")
    # While an exception lands, the C++ runtime rewrites the stack under itself.
    assert_complete(stacks, share=0.95)


def test_rust(tmp_path):
    program = build("shapes", "/usr/bin/rustc", "-O", "-o", "{out}", "cpu/shapes.rs")
    stacks = capture_command(tmp_path / "out", program).stacks()
    job = "shapes::dispatch;<shapes::Basket as shapes::Job>::run;shapes::spin"
    runtime = r"(?:[^;]*(?:std|core|alloc)::[^;]+;)+"
    assert_chains(chains_to(stacks, "shapes::spin"), f"{MAIN};{runtime}shapes::main;{job}",
                  f"{THREAD};{runtime}shapes::in_thread;{job}")
    assert_complete(stacks)


@pytest.mark.parametrize("features", [[], [OLDER_PROCESSOR]], ids=["native", "older"])
def test_unwinds_through_openssl_assembly(tmp_path, features):
    program = build("crypto", "gcc", *NO_FRAME_POINTERS, "-o", "{out}", "cpu/crypto.c", "-lcrypto")
    stacks = capture_command(tmp_path / "out", "env", *features, program).stacks()
    for algorithm in ("aes_gcm", "chacha20", "sha256", "sha512", "rsa", "ecdsa", "x25519"):
        assert_chains(chains_to(stacks, algorithm), f"{MAIN};{algorithm}", least=100)
    assert_complete(stacks)
