"""Live runtimes that are named from their perf maps and jitdumps."""
import functools
from pathlib import Path

import pytest

from rig import build
from runtimes import NAMELESS, Live, Promises, capture_running, conda, line_of, matrix, places

ESCRIPT, DENO, JULIA = conda("escript", "erlang"), conda("deno", "deno"), conda("julia", "julia")
DOTNET = conda("../lib/dotnet/dotnet", "dotnet-sdk")
DENO_SETTING = "--v8-flags=--perf-basic-prof,--interpreted-frames-native-stack"


@functools.cache
def dotnet_shop():
    """Straight from the compiler, since a project would want a package feed."""
    root = DOTNET().resolve().parent
    compiler, = root.glob("sdk/*/Roslyn/bincore/csc.dll")
    framework, = root.glob("shared/Microsoft.NETCore.App/*")
    references = [f"-r:{framework}/System.{name}.dll" for name in ("Runtime", "Console", "Private.CoreLib")]
    program = build("shop.dll", DOTNET(), compiler, "-optimize", *references, "-out:{out}",
                    "compiled/Shop.cs")
    program.with_suffix(".runtimeconfig.json").write_text(
        '{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "%s"}}}'
        % framework.name)
    return program


class Mapped(Live):
    """`setting` is the word of the command that turns the map on, and `advice` how a note names it."""

    def __init__(self, label, *command, setting, advice=None, name="{}"):
        super().__init__(label, "env", "JITDUMPDIR=/tmp", *command, name=name)
        self.setting, self.advice = setting, advice or f"{setting} in its environment"


ERLANG = Mapped("Erlang", "ERL_FLAGS=+JPperf true", ESCRIPT, "compiled/shop.escript", name="shop:{}/2",
                setting="ERL_FLAGS=+JPperf true", advice="ERL_FLAGS='+JPperf true' in its environment")
VERSIONS = [
    Mapped("Deno", "DENO_NO_UPDATE_CHECK=1", "DENO_V8_FLAGS=--no-turbo-inlining,--no-maglev-inlining", DENO,
           "run", DENO_SETTING, "compiled/shop.js", setting=DENO_SETTING, advice=DENO_SETTING),
] + matrix(
    ERLANG,
    Mapped(".NET", "DOTNET_PerfMapEnabled=1", "DOTNET_EnableDiagnostics_IPC=0", DOTNET, dotnet_shop,
           name="Shop::{}", setting="DOTNET_PerfMapEnabled=1"),
    Mapped("Julia", "ENABLE_JITPROFILING=1", JULIA, "compiled/shop.jl", setting="ENABLE_JITPROFILING=1"),
)
PLACES = {"Deno": ("shop.js", 0), ".NET": ("", 0), "Erlang": ("shop.escript", "fifth(Fifths * Unit"),
          "Julia": ("shop.jl", "the calls")}


@pytest.fixture(scope="module", autouse=True)
def tidy_tmp():
    """A runtime leaves its files behind."""
    def left():
        return {path for pattern in ("perf-*.map", "perfinfo-*.map", "jit-*.dump", ".debug/jit/*/jit-*.dump")
                for path in Path("/tmp").glob(pattern)}
    earlier = left()
    yield
    for path in left() - earlier:
        if not Path("/proc", path.stem.split("-")[1]).exists():
            path.unlink(missing_ok=True)


class TestCompiled(Promises):
    versions = VERSIONS

    def test_nearly_every_sample_is_fully_named(self, live, base):
        """But for the runtime's own functions above the program's, since some builds are stripped."""
        stacks, serve = base.stacks(), live.name("serve")
        named = sum(count for stack, count in stacks.items()
                    if not {"[truncated]", "[unknown]"} & set(stack)
                    and not any(map(NAMELESS.search, stack[stack.index(serve) if serve in stack else 0:])))
        assert base.share(serve) > 0.95
        assert named / sum(stacks.values()) >= 0.99, stacks.most_common(40)

    def test_a_caller_has_its_file_and_line_where_they_are_written(self, live, base):
        found = {place[1:] for place in places(base) if place[0] == live.name("serve")}
        script, text = PLACES[live.label]
        assert (script, text and line_of(f"compiled/{script}", text)) in found

    def test_a_capture_without_the_map_names_the_setting(self, live, base, tmp_path):
        command = [word for word in live.command("v1") if word != live.setting]
        notes = capture_running(command, tmp_path / "capture", 0.1).meta["notes"]
        assert (f"{live.label} functions are not named, since the process writes no perf map: "
                f"start it with {live.advice}") in notes
        assert not [note for note in base.meta.get("notes", []) if "perf map" in note]
