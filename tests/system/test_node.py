"""JavaScript frames, on live builds of Node.js."""
import re
import shutil

import pytest

from rig import capture_command, capture_pid, needs_root, running
from runtimes import (SPLIT, Live, Promises, assert_declined, capture_running, capture_work, conda,
                      default_node, in_order, line_of, matrix, places, total_in_order)
from support import FIXTURES, witness_json

MARKS = {"[unknown]", "[unreadable]", "[truncated]"}
AXES = "cpu,offcpu,lock,alloc,inuse,syscall,io,fault,event"
SERVICE_CALLS = {"render": "inspect", "validate": "isDeepStrictEqual", "suggest": "stringify"}
TIERS = {
    "interpreter": ("--no-sparkplug", "--no-maglev", "--no-turbofan"),
    "sparkplug": ("--sparkplug", "--no-maglev", "--no-turbofan"),
    "maglev": ("--maglev", "--no-turbofan"),
}


class Node(Live):
    def __init__(self, label, program):
        super().__init__(label, program, "node/shop.js")
        self.program = program

    def run(self, script, *arguments, options=()):
        return [self.program(), *options, FIXTURES / "node" / script, *arguments]


VERSIONS = [Node("default", default_node),
            *matrix(*(Node(str(line), conda("node", f"nodejs={line}")) for line in (20, 22, 24, 25, 26)))]


def total(stacks, wanted=lambda stack: True):
    return sum(value for stack, value in stacks.items() if wanted(stack))


def assert_whole(stacks, share=0.99):
    broken = [(value, stack) for stack, value in stacks.most_common() if not MARKS.isdisjoint(stack)]
    assert total(stacks, MARKS.isdisjoint) >= share * total(stacks) > 0, broken[:10]


def in_ways(function, text):
    return function, "ways.js", line_of("node/ways.js", text)


def write_app(folder, own_rounds, library_rounds):
    library = folder / "node_modules" / "codec"
    library.mkdir(parents=True)
    loop = "let t = 0; for (let i = 0; i < {} * 1e5; i++) t = (t + i) % 1009; return t;"
    (library / "index.js").write_text(f"exports.encode = function () {{ {loop.format(library_rounds)} }};")
    (folder / "app.mjs").write_text("\n" * own_rounds + f"""
        import codec from "codec";
        import {{ inspect }} from "node:util";
        function steady() {{ {loop.format(8)} }}
        function reply() {{ return codec.encode(); }}
        function price() {{ return [1].map(item => {{ {loop.format(own_rounds)} }}); }}
        function log() {{ for (let i = 0; i < 40; i++) inspect({{ i }}); }}
        console.log("ready");
        for (;;) steady(), reply(), price(), log();
    """)
    return folder / "app.mjs"


class TestNode(Promises):
    versions = VERSIONS
    seconds = 1.5

    @pytest.fixture
    def way(self, live, tmp_path):
        def capture(name, seconds, *options):
            return capture_running(live.run("ways.js", name, options=options), tmp_path / name, seconds)
        return capture

    def test_frames_have_their_file_and_line(self, base):
        assert {("half", "shop.js", line_of("node/shop.js", "the hottest line")),
                ("serve", "shop.js", line_of("node/shop.js", "the last call"))} <= places(base)

    @pytest.mark.parametrize("tier", ["interpreter", "sparkplug", *matrix("maglev")])
    def test_each_lower_tier_has_names_and_lines(self, live, tier, tmp_path):
        command = live.run("shop.js", "v1", 50000, options=TIERS[tier])
        capture = capture_running(command, tmp_path / "capture", 1)
        assert {name: 100 * capture.share("serve", name) for name in SPLIT} == pytest.approx(SPLIT, abs=3)
        assert ("serve", "shop.js", line_of("node/shop.js", "the last call")) in places(capture)
        if tier != "maglev":
            assert ("half", "shop.js", line_of("node/shop.js", "the hottest line")) in places(capture)
        assert_whole(capture.stacks())

    def test_inlined_functions_have_their_own_frames(self, way):
        capture = way("inlined", 0.4)
        assert capture.share("inlined", "outermost", "middle", "innermost") > 0.8
        assert {in_ways("innermost", "the inlined loop"),
                in_ways("middle", "the inlined call")} <= places(capture)

    def test_a_service_has_whole_stacks_while_it_goes_through_the_tiers(self, live, tmp_path):
        (tmp_path / "count").touch()
        stacks = capture_running(live.run("service.js", tmp_path / "count"), tmp_path / "out", 1.5).stacks()
        assert_whole(stacks)
        for step, callee in SERVICE_CALLS.items():
            whole = total(stacks, lambda stack: in_order(stack, "serve", "handle", step, callee))
            assert whole >= 0.97 * total(stacks, lambda stack: callee in stack) > 0, step

    def test_closures_that_the_collector_moves_keep_their_own_names(self, way):
        capture = way("closures", 1)
        stacks = capture.stacks()
        found = (re.search(r"lane(\d);(?:forEach;)?closure(\d)", ";".join(stack)) for stack in stacks)
        assert {match.groups() for match in found if match} == {("0", "0"), ("1", "1"), ("2", "2")}
        assert capture.share("v8::internal::Heap::CollectGarbage") > 0.02
        assert_whole(stacks)

    def test_a_freed_function_never_lends_its_place_to_a_wrong_name(self, way):
        stacks = way("twins", 1, "--expose-gc").stacks()
        found = (re.search(r"caller(\d);twin(\d+)", ";".join(stack)) for stack in stacks)
        pairs = {(int(match[1]), int(match[2])) for match in found if match}
        assert len(pairs) >= 3
        assert [(caller, number) for caller, number in pairs if number % 3 != caller] == []

    def test_source_built_in_and_native_frames_are_mixed_in_order(self, way):
        capture = way("mixed", 0.4)
        into = "node::Start", "top level in ways.js", "mixed", "sort", "compare"
        in_c, in_source = capture.share(*into, "hash_upload", "update"), capture.share(*into, "spin")
        assert min(in_c, in_source) > 0.1 and in_c + in_source > 0.8, capture.stacks().most_common(9)
        assert any("Hash::HashUpdate" in name for stack in capture.stacks() for name in stack)

    def test_a_function_without_a_name_is_called_by_its_use(self, way):
        callers = {stack[stack.index("spin") - 1] for stack in way("names", 0.4).stacks() if "spin" in stack}
        assert callers - {"names", "emit", "größe𝛑"} == {
            "map callback in ways.js", "get /cart/:id callback in ways.js", "login callback in ways.js",
            "on order callback in ways.js", "exports.assigned"}

    def test_regular_expressions_and_webassembly_are_told_apart(self, way):
        capture = way("foreign", 0.3)
        for name in "(regular expression)", "(WebAssembly)":
            assert capture.share("foreign", name) > 0.03
        assert_whole(capture.stacks())

    def test_worker_threads_have_their_own_frames(self, way):
        capture = way("workers", 0.6)
        assert capture.share("start_thread", "top level in ways.js", "in_worker", "spin") > 0.7
        assert_whole(capture.stacks(), 0.98)

    def test_every_axis_has_source_frames(self, live, tmp_path):
        with running(*live.run("ways.js", "axes")) as process:
            capture = capture_pid(process.pid, tmp_path / "out", axes="offcpu,alloc,syscall,io,fault", hz=97)
        for sample_type, function in dict(off_cpu="nap", alloc_space="make_buffer", faults="make_buffer",
                                          calls="write_log", operations="write_log").items():
            assert total_in_order(capture, "axes", function, sample_type=sample_type) > 0, sample_type
            assert_whole(capture.stacks(sample_type), 0.95)


@needs_root
def test_an_unknown_version_keeps_its_native_frames(tmp_path):
    assert_declined(tmp_path, "NODE=99", "JavaScript functions are not named, and stacks have native frames "
                                         "only: its V8, version 99.1, is not supported")


@needs_root
@pytest.mark.parametrize("live", VERSIONS, ids=lambda live: live.label)
class TestNodeAtLength:
    __test__ = bool(matrix(True))

    def test_a_command_that_soon_exits_is_named(self, live, tmp_path):
        script = "function brief() { for (let i = 0; i < 2e8; i++) globalThis.sink = i; } brief()"
        capture = capture_command(tmp_path / "capture", live.program(), "-e", script)
        assert capture.share("brief") > 0.3
        assert_whole(capture.stacks(), 0.9)

    def test_built_in_functions_that_were_copied_keep_their_names(self, live, tmp_path):
        """V8 copies them when it cannot open its own file, as in many containers."""
        program = live.program()
        for library in program.parents[1].glob("lib/libnode.so.*"):
            shutil.copy(library, tmp_path)
        shutil.copy(program, tmp_path / "node")
        script = 'exec 3<node 4<"$(ls libnode.so.* node 2>&- | head -1)"; rm node libnode.so.* 2>&-; ' \
                 'LD_LIBRARY_PATH="$0" LD_PRELOAD="$1" exec /proc/self/fd/3 "$2" count'
        preload = "/proc/self/fd/4" if any(tmp_path.glob("libnode*")) else ""
        (tmp_path / "count").touch()
        command = "sh", "-c", f'cd "{tmp_path}"; {script}', program.parents[1] / "lib", preload
        capture = capture_running([*command, FIXTURES / "node/service.js"], tmp_path / "capture", 0.5)
        stacks = capture.stacks()
        assert total(stacks, lambda stack: "handle" in stack and stack[-1].startswith("Builtins_")) > 0
        assert_whole(stacks)

    def test_blame_passes_over_packages_and_callbacks_to_the_programs_own_function(self, live, tmp_path):
        base, slower_package, slower_callback = (
            capture_running([live.program(), write_app(tmp_path / name, *rounds)], tmp_path / name / "out", 1)
            for name, rounds in (("base", (2, 2)), ("package", (2, 7)), ("callback", (7, 2))))

        def blamed(head):
            findings = witness_json("diff", "--base", base.folder, "--head", head.folder)["findings"]
            return [(finding["function"], finding["via"]) for finding in findings]
        assert blamed(slower_package) == [("reply", "exports.encode")]
        assert [function for function, _ in blamed(slower_callback)] == ["price"]

    def test_warming_up_is_no_functions_regression(self, live, tmp_path):
        (tmp_path / "count").touch()
        with running(*live.run("service.js", tmp_path / "count")) as process:
            young, _, warm = (capture_work(process.pid, tmp_path / name, 1.5, axes=AXES, hz=499)
                              for name in ("young", "between", "warm"))
        findings = witness_json("diff", "--base", warm.folder, "--head", young.folder)["findings"]
        assert [finding for finding in findings if (finding["axis"], finding["kind"]) != ("cpu", "jit")] == []
