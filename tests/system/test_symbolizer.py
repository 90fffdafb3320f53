"""The symbolizer on files from real toolchains, beside llvm-symbolizer and the programs' own accounts."""
import lzma
import os
import platform
import re
import shutil
import struct
from pathlib import Path

import pytest

from support import FIXTURES, run
from symbols_support import disagreements, llvm_symbolize, sample_text, section, symbolize

SOURCES = FIXTURES / "symbols"
DWZ_FILE = "usr/lib/debug/.dwz/common"
MIB = 2**20


def build(output, command, *sources):
    output.parent.mkdir(parents=True, exist_ok=True)
    run(*command.split(), "-o", output, *(SOURCES / source for source in sources))
    return output


def symbols(path, *options):
    rows = (row.split(maxsplit=2) for row in run("nm", "--defined-only", *options, path).stdout.splitlines())
    return {name: int(address, 16) for address, _, name in rows}


def build_id_path(root, path):
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]
    return root / "usr/lib/debug/.build-id" / build_id[:2] / f"{build_id[2:]}.debug"


def move(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    return source.rename(destination)


def all_names(stacks):
    return {frame.name for frames in stacks.values() for frame in frames}


class Chain:
    """chain.c, built as /bin/app under `root`, and the address that it reports."""

    def __init__(self, root, command="gcc -O2 -g"):
        self.root = root
        self.path = build(root / "bin/app", command, "chain.c")
        base = re.search(r"LOAD +\w+ (\w+)", run("readelf", "-lW", self.path).stdout)[1]
        self.address = int(base, 16) + int(run(self.path).stdout, 16)
        self.start = next(at for name, at in symbols(self.path).items() if re.match(r"outer(?!.*cold)", name))

    def split(self, *options):
        """Strips the program, and returns its debug file."""
        debug = self.root / "app.debug"
        run("objcopy", "--only-keep-debug", *options, self.path, debug)
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", self.path)
        return debug

    def add_section(self, name, content):
        (self.root / "section").write_bytes(content)
        run("objcopy", "--add-section", f"{name}={self.root / 'section'}", self.path)

    def frames(self, warning=""):
        return symbolize("/bin/app", [self.address], self.root, warning)[self.address]

    def assert_complete(self):
        lines = (SOURCES / "chain.c").read_text().splitlines()

        def line_of(comment):
            return next(number for number, line in enumerate(lines, 1) if f"/* {comment} */" in line)

        frames = self.frames()
        assert [(frame.name, Path(frame.file).resolve(), frame.line, frame.start_line) for frame in frames] \
            == [(name, SOURCES / "chain.c", line_of(f"in {name}"), line_of(f"{name} starts"))
                for name in ("inner", "middle", "outer")]

    def assert_only(self, name, warning=""):
        assert [(frame.name, frame.file, frame.line) for frame in self.frames(warning)] == [(name, "", 0)]

    def assert_unnamed(self, warning=""):
        self.assert_only(f"app+{self.start:#x}", warning)


@pytest.fixture
def chain(tmp_path):
    return Chain(tmp_path)


@pytest.mark.parametrize("command", [
    "gcc -O2 -gdwarf-5", "gcc -O2 -gdwarf-4", "gcc -O2 -gdwarf-2", "gcc -O2 -g -gdwarf64", "gcc -O2 -g -flto",
    "gcc -O2 -g -static", "gcc -O2 -g -gz=zlib", "gcc -O2 -g -gz=zlib-gnu", "musl-gcc -O2 -g -static",
    "gcc -O2 -g -Wl,--compress-debug-sections=zstd", "gcc -O2 -g -no-pie -Wl,-Ttext-segment=0x7000000",
    "gcc -O2 -gdwarf-5 -ffunction-sections -Wl,--gc-sections",
    "gcc -O2 -gdwarf-4 -ffunction-sections -Wl,--gc-sections",
    "gcc -O2 -g -ffunction-sections -no-pie -Wl,--section-start=.text=0x900000",
    "clang -O2 -gdwarf-5", "clang -O2 -gdwarf-4", "clang -O2 -g -flto=thin -fuse-ld=lld",
    "clang -O2 -g -ffunction-sections -fuse-ld=lld -Wl,--gc-sections",
])
def test_inlined_frames_have_names_files_and_lines(tmp_path, command):
    Chain(tmp_path, command).assert_complete()


def test_code_that_the_linker_discarded_lends_no_lines(tmp_path):
    chain = Chain(tmp_path, "gcc -O2 -g -ffunction-sections -Wl,--gc-sections")
    start = symbols(chain.path)["_start"] + 4
    assert symbolize(chain.path, [start])[start] == [("_start", "_start", "", 0, 0)]


@pytest.mark.parametrize("command", ["g++ -O2 -g", "g++ -O2 -gdwarf-4 -flto", "clang++ -O2 -g -fuse-ld=lld"])
def test_cpp_is_qualified_and_agrees_with_llvm(tmp_path, command):
    program = build(tmp_path / "shapes", command, "shapes.cc")
    stacks = symbolize(program, section(program, ".text"))
    assert {"geometry::total_area", "geometry::Square<int>::area",
            "geometry::(anonymous namespace)::Ruler::measure"} <= all_names(stacks)
    assert any(frames[-1].system_name.startswith("_ZN8geometry10total_areaE") for frames in stacks.values())
    assert not disagreements(stacks, llvm_symbolize(program, stacks))


@pytest.mark.parametrize("mangling, interest", [("", "chain::ledger::Account::interest"),
                                                ("-Csymbol-mangling-version=v0",
                                                 "<chain::ledger::Account>::interest")])
def test_rust_is_demangled_and_agrees_with_llvm(tmp_path, mangling, interest):
    program = build(tmp_path / "chain", f"/usr/bin/rustc -O -g {mangling}", "chain.rs")
    start = next(address for name, address in symbols(program).items() if "6settle" in name)
    stacks = symbolize(program, {*range(start, start + 64), *sample_text(program, 1000)})
    assert {"chain::ledger::settle", interest} <= all_names(stacks)
    assert not [name for name in all_names(stacks) if re.search(r"^_ZN|^_RN|::h[0-9a-f]{16}", name)]
    assert not disagreements(stacks, llvm_symbolize(program, stacks))


def test_libc_agrees_with_llvm_and_its_debug_file_renames_nothing(tmp_path):
    libc = Path(run("gcc", "-print-file-name=libc.so.6").stdout.strip()).resolve()
    if not build_id_path(Path("/"), libc).exists():
        pytest.skip("libc6-dbg is not installed")
    shutil.copy(libc, tmp_path)
    exported = symbols(libc, "--dynamic", "--without-symbol-versions")
    names = ["malloc", "free", "write", "pthread_mutex_lock"]
    addresses = {*sample_text(libc, 1000), *(exported[name] for name in names)}
    full, bare = symbolize(libc, addresses), symbolize("/libc.so.6", addresses, tmp_path)
    assert [full[exported[name]][-1].name for name in names] == names
    assert not disagreements(full, llvm_symbolize(libc, addresses))
    assert "_int_malloc" in all_names(full) - all_names(bare)
    assert not [at for at in addresses if bare[at][-1].name != full[at][-1].name
                and "libc.so.6" not in bare[at][-1].name]
    assert "strlen@plt" in all_names(symbolize(libc, section(libc, ".plt")))


@pytest.mark.parametrize("options", ["", "-s", "-fuse-ld=lld", "-Wl,--no-eh-frame-hdr"])
def test_a_symbol_names_only_what_it_covers(tmp_path, options):
    (tmp_path / "versions").write_text("V1 { local: versioned_1; };")
    library = build(tmp_path / "libbare.so",
                    f"gcc -shared -Wl,--version-script={tmp_path}/versions {options}", "bare.s")
    base = symbols(library, "--dynamic")["pick"]
    expected = {0: "pick", 15: "pick", 16: "[libbare.so]", 32: "unsized", 47: "unsized",
                48: f"libbare.so+{base + 48:#x}", 63: f"libbare.so+{base + 48:#x}", 64: "point",
                68: "[libbare.so]", 80: "around", 96: "nested", 112: "around", 128: "versioned"}
    stacks = symbolize(library, [base + offset for offset in expected])
    assert {address - base: frames[0].name for address, frames in stacks.items()} == expected


@pytest.mark.parametrize("command", ["gcc -O2", "gcc -O2 -static", "clang -O2 -fuse-ld=lld"])
def test_stripped_code_is_named_by_where_its_function_starts(tmp_path, command):
    chain = Chain(tmp_path, command)
    chain.assert_only("outer")
    run("strip", chain.path)
    chain.assert_unnamed()


def test_a_file_with_no_section_headers_still_has_function_starts(chain):
    run("llvm-objcopy", "--strip-sections", chain.path)
    chain.assert_unnamed()


@pytest.mark.parametrize("command", [
    "gcc", "gcc -Wl,-z,now", "clang -fuse-ld=lld",
    "clang -fuse-ld=lld --target=x86_64-linux-gnu -fcf-protection",
    "clang -fuse-ld=lld --target=aarch64-linux-gnu",
    "clang -fuse-ld=lld --target=aarch64-linux-gnu -mbranch-protection=standard -Wl,-z,pac-plt",
    *(["gcc -fcf-protection -Wl,-z,ibtplt"] if platform.machine() == "x86_64" else []),
])
def test_plt_stubs_are_named_for_what_they_call(tmp_path, command):
    library = build(tmp_path / "libcalls.so", f"{command} -shared -fPIC -nostdlib", "calls.c")
    listing = run("llvm-objdump", "--disassemble-symbols=call_imports", library).stdout
    stubs = [int(target, 16) for target in re.findall(r"\t(?:callq|bl)\t0x(\w+)", listing)]
    stacks = symbolize(library, {stub + offset for stub in stubs for offset in (0, 12)})
    for offset in (0, 12):
        assert [stacks[stub + offset][0].name for stub in stubs] \
            == ["first_import@plt", "second_import@plt", "first_import@plt"]


@pytest.mark.parametrize("folder", ["bin", "bin/.debug", "usr/lib/debug/bin"])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_debug_link_is_followed_only_to_the_same_build(tmp_path, folder, build_id):
    chain = Chain(tmp_path, f"gcc -O2 -g -Wl,--build-id={build_id}")
    debug = chain.split()
    chain.assert_unnamed()
    debug = move(debug, tmp_path / folder / debug.name)
    chain.assert_complete()
    move(Chain(tmp_path / "other", f"gcc -O1 -g -Wl,--build-id={build_id}").split(), debug)
    chain.assert_unnamed("app: debug file app.debug is ignored: it is from another build")


def test_a_debug_link_must_be_a_bare_name(chain):
    chain.split()
    run("objcopy", "--remove-section=.gnu_debuglink", chain.path)
    chain.add_section(".gnu_debuglink", b"../app.debug".ljust(20, b"\0"))
    chain.assert_unnamed("app: its debug link is ignored: it is not a bare file name")


@pytest.mark.parametrize("compression", ["none", "zlib", "zstd"])
def test_a_debug_file_is_found_by_build_id(chain, compression):
    debug = chain.split(f"--compress-debug-sections={compression}")
    debug = move(debug, build_id_path(chain.root, chain.path))
    chain.assert_complete()
    debug.write_bytes(debug.read_bytes()[:-100])
    chain.assert_unnamed(f"app: debug file {debug.name} is ignored: it is damaged")


@pytest.mark.parametrize("link, options", [
    (f"/{DWZ_FILE}", []), (f"/{DWZ_FILE}", ["--dwarf-5"]), ("../../.dwz/common", []), ("/gone/common", []),
])
def test_dwz_files_are_found_by_path_or_build_id(tmp_path, link, options):
    with_much_to_share = "-fno-eliminate-unused-debug-types -include pthread.h -include signal.h"
    chain = Chain(tmp_path, f"gcc -O2 -g {with_much_to_share}")
    debug = move(chain.split(), build_id_path(chain.root, chain.path))
    common = chain.root / "common"
    run("dwz", *options, "-m", common, "-M", link, debug, shutil.copy(debug, chain.root / "twin"))
    assert [frame.name for frame in chain.frames("app: its dwz file common is missing; so are some inlined "
                                                 "functions")] == ["outer"]
    move(common, build_id_path(chain.root, common) if "gone" in link else chain.root / DWZ_FILE)
    chain.assert_complete()


def test_a_section_that_unpacks_past_the_limit_is_refused(tmp_path):
    chain = Chain(tmp_path, "gcc -O2 -g -gz")
    offset = int(re.search(r"\.debug_info +\w+ +\w+ (\w+)", run("readelf", "-SW", chain.path).stdout)[1], 16)
    for size, warning in ((256 * MIB + 1, "unpacks to over 256 MiB; lines"),
                          (255 * MIB, "is damaged; some lines")):
        with chain.path.open("r+b") as file:
            file.seek(offset + 8)
            file.write(struct.pack("<Q", size))
        chain.assert_only("outer", f"app: its DWARF {warning} and inlined functions are missing")


@pytest.mark.parametrize("excess", [0, 1])
def test_gnu_debugdata_gives_names_up_to_its_limit(chain, excess):
    mini = chain.split("--strip-debug").read_bytes()
    chain.add_section(".gnu_debugdata", lzma.compress(mini.ljust(64 * MIB + excess, b"\0"), preset=0))
    if excess:
        chain.assert_unnamed("app: its .gnu_debugdata unpacks to over 64 MiB; some names are missing")
    else:
        chain.assert_only("outer")


@pytest.mark.parametrize("version", ["debian", "newest"])
@pytest.mark.parametrize("mode, linker", [("exe", None), ("pie", None), ("exe", "bfd"), ("pie", "bfd"),
                                          ("pie", "lld")])
def test_stripped_go_agrees_with_its_own_dwarf(tmp_path, version, mode, linker):
    go = "/usr/bin/go" if version == "debian" else os.environ.get("GO_NEWEST")
    if not go:
        pytest.skip("GO_NEWEST does not name a Go toolchain")
    program, stripped = tmp_path / "app", tmp_path / "stripped"
    with_cgo = [f"-ldflags=-linkmode=external -extldflags=-fuse-ld={linker}", "chain.go", "native.go"]
    run(go, "build", f"-buildmode={mode}", "-o", program, *(with_cgo if linker else ["chain.go"]),
        cwd=SOURCES, env={**os.environ, "CC": "gcc", "CGO_ENABLED": "1"}, timeout=300)
    run("llvm-strip", "-o", stripped, program)
    starts = symbols(program)
    outer = range(starts["main.outer"], starts["main.main"])
    stacks = symbolize(stripped, {*outer, *sample_text(program, 1000)})
    assert ["main.inner", "main.middle", "main.outer"] in [[frame.name for frame in frames]
                                                           for frames in stacks.values()]
    in_go = {address: frames for address, frames in stacks.items() if frames[-1].file.endswith(".go")}
    assert len(in_go) > 800
    assert not disagreements(in_go, llvm_symbolize(program, in_go))
    if linker:
        native = starts["native_triple"]  # which older versions export
        assert symbolize(stripped, [native])[native][0].name in (f"stripped+{native:#x}", "native_triple")
        [frame] = symbolize(program, [native])[native]
        assert (frame.name, frame.line) == ("native_triple", 3)
