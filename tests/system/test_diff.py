"""`witness diff` on profiles whose changes are known by construction."""
import gzip
import itertools
import json

import pytest

from profile_files import field, message, numbered
from simulated_service import OWN, Service, write_folded
from support import witness, witness_json

PERIOD = 10**7
CPU_TYPES = ("samples/count", "cpu/nanoseconds")
SERVICE = {
    "app.main;app.handle": 100,
    "app.main;app.handle;app.decode": 300,
    "app.main;app.handle;app.decode;json.Parse;malloc": 500,
    "app.main;app.handle;app.decode;json.Parse": 1100,
    "app.main;app.handle;app.validate": 300,
    "app.main;app.handle;app.validate;regexp.Match": 400,
    "app.main;app.handle;app.price": 500,
    "app.main;app.handle;app.price;app.lookup": 600,
    "app.main;app.handle;app.render": 700,
    "app.main;app.handle;app.render;app.lookup": 1200,
    "app.main;app.handle;app.render;template.Run;malloc": 400,
    "app.main;app.handle;app.render;template.Run": 1300,
    "app.main;app.handle;app.store;app.lookup": 1000,
    "app.main;app.handle;app.store;write_[k];ext4_write_[k]": 300,
    "app.main;app.handle;app.log;write_[k];ext4_write_[k]": 300,
    "app.main;app.handle;app.log": 400,
    "runtime.gcBgMarkWorker;runtime.scanobject": 600,
}
NEW_CALL = {"app.main;app.handle;app.validate;regexp.Compile": 1000}
REGRESSED = {**SERVICE, **NEW_CALL}
COMMAND = {"target": {"kind": "command", "exit_status": 0}, "ended": "exited"}


def scaled(factor, part="", stacks=SERVICE):
    return {stack: round(count * factor) if part in stack else count for stack, count in stacks.items()}


def renamed(old, new, stacks=SERVICE):
    result = {}
    for stack, count in stacks.items():
        result[stack.replace(old, new)] = result.get(stack.replace(old, new), 0) + count
    return result


def pprof(stacks, types=CPU_TYPES, period=("cpu/nanoseconds", PERIOD), build="b1"):
    """A frame is NAME, or NAME|MODULE|FILE|LINE. A number alone is a count of CPU samples."""
    strings, modules, frames = {"": 0}, {"app": 0}, {}

    def texts(*values):
        return [numbered(strings, value) for value in values]

    out = [field(1, message(*texts(*name.split("/")))) for name in types]
    for stack, values in stacks.items():
        ids = [numbered(frames, frame) + 1 for frame in reversed(stack.split(";"))]
        out.append(field(2, message(ids, [values, values * PERIOD] if isinstance(values, int) else values)))
    for frame, row in frames.items():
        name, module, file, line = frame.split("|") if "|" in frame else (frame, "app", "", 0)
        out.append(field(4, message(row + 1, numbered(modules, module) + 1, 0x1000 + row,
                                    message(row + 1, int(line)))))
        out.append(field(5, message(row + 1, *texts(name, name, file))))
    out += [field(3, message(row + 1, 0x1000, 2**32, 0, *texts(name, name + build))) for name,
            row in modules.items()]
    if period:
        out.append(field(11, message(*texts(*period[0].split("/")))) + field(12, period[1]))
    return b"".join(out + [field(6, value.encode()) for value in strings])


class Inputs:
    """A dict stands for a folded file, and bytes for a pprof."""

    def __init__(self, folder):
        self.paths = (folder / f"input{number}" for number in itertools.count())

    def capture(self, stacks, axes=None, profiles=None, **meta):
        path = next(self.paths)
        path.mkdir()
        for axis, profile in {"cpu": pprof(stacks), **(profiles or {})}.items():
            (path / f"{axis}.pb.gz").write_bytes(gzip.compress(profile))
        axes = {"cpu": {"state": "complete"}, **(axes or {})}
        (path / "capture.json").write_text(json.dumps({"format": 1, "duration_sec": 60, "axes": axes,
                                                       **meta}))
        return path

    def file(self, content):
        if isinstance(content, dict):
            return write_folded(next(self.paths), content)
        if isinstance(content, bytes):
            path = next(self.paths)
            path.write_bytes(content)
            return path
        return content

    def options(self, base, head):
        return [word for option, side in (("--base", base), ("--head", head))
                for content in (side if isinstance(side, list) else [side])
                for word in (option, self.file(content))]

    def diff(self, base, head, own=OWN):
        return witness_json("diff", *self.options(base, head), *(["--own", own] if own else []))


@pytest.fixture
def inputs(tmp_path):
    return Inputs(tmp_path)


def causes(diff):
    return [(each["direction"], each["function"], each["via"]) for each in diff["findings"]]


def test_a_new_call_is_one_finding_with_its_evidence(inputs):
    diff = inputs.diff(SERVICE, REGRESSED)
    assert (diff["verdict"], causes(diff)) == ("regressed", [("regressed", "app.validate", "regexp.Compile")])
    finding = diff["findings"][0]
    assert (finding["axis"], finding["kind"], finding["confirmed"]) == ("cpu", "code", False)
    assert (finding["base_share"], finding["head_share"]) == pytest.approx((700 / 10000, 1700 / 11000))
    assert 0 < finding["interval"][0] < 1700 / 11000 - 0.07 < finding["interval"][1]
    assert diff["headline"] == ("Regressed (unconfirmed): app.validate grew from 7.0% to 15.5% of CPU time, "
                                "in calls to regexp.Compile.")


CHANGES = {
    "removed call": (REGRESSED, SERVICE, [("improved", "app.validate", "regexp.Compile")]),
    "new function": (SERVICE, {**SERVICE, "app.main;app.handle;app.audit;fmt.Sprint": 300},
                     [("regressed", "app.audit", "fmt.Sprint")]),
    "one caller uses a helper more": (SERVICE, scaled(2.5, "price;app.lookup"),
                                      [("regressed", "app.price", "app.lookup")]),
    "the helper's share stays": (SERVICE, scaled(0.25, "render;app.lookup", scaled(2.5, "price;app.lookup")),
                                 [("regressed", "app.price", "app.lookup"),
                                  ("improved", "app.render", "app.lookup")]),
    "a new caller of a helper": (SERVICE, {**SERVICE, "app.main;app.handle;app.log;app.lookup": 500},
                                 [("regressed", "app.log", "app.lookup")]),
    "a helper is slower for all": (SERVICE, scaled(2.2, "app.lookup"), [("regressed", "app.lookup", None)]),
    "a function does more of everything": (SERVICE, scaled(3, "app.price"),
                                           [("regressed", "app.price", "app.lookup")]),
    "a library is slower for all": (SERVICE, scaled(2.5, "malloc"), [("regressed", "malloc", None)]),
    "the kernel is slower for all": (SERVICE, scaled(3, "ext4_write"),
                                     [("regressed", "ext4_write_[k]", None)]),
    "garbage collection": (SERVICE, scaled(3, "gcBg"),
                           [("regressed", "[garbage collector]", "runtime.gcBgMarkWorker")]),
    "the JIT": (SERVICE,
                {**SERVICE, "start_thread;CompileBroker::compiler_thread_loop;Compile::Optimize": 4000},
                [("regressed", "[JIT compiler]", "CompileBroker::compiler_thread_loop")]),
    "page faults": (SERVICE, {**SERVICE, "app.main;app.handle;app.log;asm_exc_page_fault;clear_page": 4000},
                    [("regressed", "app.log", "asm_exc_page_fault")]),
    "a library's own thread": (SERVICE, {**SERVICE, "start_thread;kafka.poll;kafka.crc": 800},
                               [("regressed", "kafka.crc", None)]),
    "two causes": (SERVICE, {**REGRESSED, "app.main;app.handle;app.log;zlib.deflate": 500},
                   [("regressed", "app.validate", "regexp.Compile"),
                    ("regressed", "app.log", "zlib.deflate")]),
    "one function dwarfs the rest": (SERVICE, scaled(30, "app.validate;"),
                                     [("regressed", "app.validate", "regexp.Match")]),
    "recursion": ({**SERVICE, "app.main;app.walk;app.visit;app.walk;app.walk;app.visit;strlen": 200},
                  {**SERVICE,
                   "app.main;app.walk;app.visit;app.walk;app.visit;app.walk;app.visit;strlen": 1200},
                  [("regressed", "app.visit", "strlen")]),
    "a closure": (SERVICE, {**SERVICE, "app.main;app.handle;app.price;sort.Slice;app.price.func2": 900},
                  [("regressed", "app.price", "sort.Slice")]),
    "renamed and slower": (SERVICE, renamed("validate", "check", scaled(3, "validate")),
                           [("regressed", "app.check", "regexp.Match")]),
    "under twice the traffic": (SERVICE, scaled(2, "", REGRESSED),
                                [("regressed", "app.validate", "regexp.Compile")]),
    "two functions in all": ({"app.a": 5000, "app.b": 5000}, {"app.a": 8000, "app.b": 2000},
                             [("regressed", "app.a", None)]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_change_is_blamed_on_its_cause_alone(inputs, change):
    base, head, expected = CHANGES[change]
    diff = inputs.diff(base, head)
    assert (diff["verdict"], causes(diff)) == (expected[0][0], expected)


def test_the_use_of_a_helper_has_the_shares_of_that_call(inputs):
    finding, = inputs.diff(SERVICE, scaled(2.5, "price;app.lookup"))["findings"]
    assert finding["scope"] == "call"
    assert finding["summary"] == "Calls from app.price to app.lookup grew from 6.0% to 13.8% of CPU time."


REBUILDS = {
    "identical": SERVICE,
    "more traffic": scaled(3),
    "inlined": renamed(";app.decode", ""),
    "inlined with a first-party callee": renamed(";app.render", ""),
    "helper inlined at one call": renamed("render;app.lookup", "render"),
    "library inlined": renamed(";template.Run", ""),
    "split off": renamed("app.decode;json", "app.decode;app.parse;json"),
    "renamed": renamed("app.render", "app.draw"),
    "helper renamed": renamed("app.lookup", "app.find"),
    "outermost renamed": renamed("app.main", "app.run"),
    "library renamed": renamed("json.Parse", "json.parseValue"),
    "clones": renamed("app.price", "app.price.isra.0.cold", renamed("app.lookup", "app.lookup.constprop.3")),
}


@pytest.mark.parametrize("own", [OWN, None])
@pytest.mark.parametrize("rebuild", REBUILDS)
def test_a_rebuild_is_not_a_change(inputs, rebuild, own):
    for diff in inputs.diff(SERVICE, REBUILDS[rebuild], own), inputs.diff(REBUILDS[rebuild], SERVICE, own):
        assert (diff["verdict"], causes(diff)) == ("unchanged", [])


def test_a_leaf_that_hid_its_caller_is_not_new_work(inputs):
    hidden, shown = {"app.main;app.handle;memcmp": 190}, {"app.main;app.handle;app.store;memcmp": 190}
    base = {**SERVICE, **hidden}
    assert causes(inputs.diff(base, {**base, **shown})) == [("regressed", "app.store", "memcmp")]
    assert causes(inputs.diff(base, {**SERVICE, **shown})) == []


def test_what_a_larger_improvement_inflates_is_no_regression(inputs):
    base = {**SERVICE, "app.main;app.handle;app.pack": 8000, "app.main;app.handle;app.sum": 2500}
    head = {**SERVICE, "app.main;app.handle;app.pack": 3000, "app.main;app.handle;app.sum;tree.Insert": 2500}
    assert causes(inputs.diff(base, head)) == [("improved", "app.pack", None)]


@pytest.mark.parametrize("own, note", [(".", None), ("nothing", "Next to no code matches the pattern")])
def test_all_or_no_first_party_code_still_gives_one_cause(inputs, own, note):
    diff = inputs.diff(SERVICE, scaled(3, "regexp.Match"), own)
    assert causes(diff) == [("regressed", "regexp.Match", None)]
    assert [text[:len(note or "")] for text in diff["notes"]] == ([note] if note else [])
    assert inputs.diff(SERVICE, SERVICE, own)["verdict"] == "unchanged"


def test_a_thin_driver_over_a_library_names_the_call(inputs):
    assert causes(inputs.diff(SERVICE, scaled(3, "regexp.Match"), "app.main")) == [("regressed", "app.main",
                                                                                    "app.handle")]


def test_two_different_programs_are_not_called_unchanged(inputs):
    diff = inputs.diff(SERVICE, {"other.main;other.a": 3000, "other.main;other.b": 3000}, None)
    assert diff["verdict"] == "inconclusive"
    assert "the two sides have little code in common" in diff["headline"]


@pytest.mark.parametrize("caller, callee", [
    ("main.check", "regexp.MustCompile"),
    ("example.com/shop/net.Check|app|/src/shop/net/check.go|1",
     "github.com/a/b.F|app|/go/pkg/mod/github.com/a/b@v1.2.0/b.go|1"),
    ("check|app||0", "regcomp_inner|libc.so.6||0"),
    ("check|app|/usr/src/app/check.cc|1", "helper|app|/usr/include/helper.h|1"),
    ("shop::check", "<alloc::vec::Vec<T> as core::clone::Clone>::clone"),
    ("void com.shop.Cart.check(java.util.List)", "void java.util.regex.Pattern.compile()"),
    ("com/shop/Cart.check", "java/util/regex/Pattern.compile"),
    ("check (shop/cart.py)", "deepcopy (copy.py)"),
    ("_check|app|/srv/cart.py|1", "get|app|/venv/lib/python3.11/site-packages/requests/api.py|1"),
    ("read|[python]|/srv/cart.py|1", "deepcopy|[python]|/opt/env/lib/python3.14t/copy.py|1"),
    ("get|[python]|/srv/python3/cart.py|1", "get|[python]|/venv/lib/python3.9/site-packages/six.py|1"),
    ("check|[python]|/srv/cart.py|1", "long_mul|python3.12|/src/Objects/longobject.c|1"),
    ("write|[ruby]|/usr/lib/shop/cart.rb|1", "call|[ruby]|/usr/local/bundle/gems/rack-3.0/lib/rack.rb|1"),
    ("check|[ruby]|/srv/cart.rb|1", "parse|[ruby]|/usr/lib/ruby/3.1.0/time.rb|1"),
    ("check|[ruby]|/srv/cart.rb|1", "gsub|[ruby]||0"),
    ("Cart::__invoke|[php]|/var/www/Cart.php|1", "Log::add|[php]|/var/www/vendor/monolog/Log.php|1"),
])
def test_first_party_code_is_recognised(inputs, caller, callee):
    base = renamed("app.", "", renamed("app.validate", caller))
    head = {**base, f"main;handle;{caller};{callee}": 1000}
    assert causes(inputs.diff(pprof(base), pprof(head), None)) == [("regressed", caller.split("|")[0],
                                                                    callee.split("|")[0])]


def test_a_finding_has_the_line_of_the_call_in_the_new_source(inputs):
    base = renamed("app.validate", "app.validate|app|shop/check.go|10")
    head = {**renamed("|10", "|14", base),
            "app.main;app.handle;app.validate|app|shop/check.go|21;regexp.Compile": 600}
    finding, = inputs.diff(pprof(base), pprof(head))["findings"]
    assert (finding["file"], finding["line"]) == ("shop/check.go", 21)
    assert "    at shop/check.go:21\n" in witness("diff", *inputs.options(pprof(base), pprof(head)), "--own",
                                                  OWN).stdout


def test_stripped_code_is_matched_by_address_only_within_one_build(inputs):
    base = {"app+0x10;app+0x20": 1000, "app+0x10;app+0x30": 4000, "app+0x10;app+0x40": 4000}
    head = scaled(4, "0x20", base)
    assert causes(inputs.diff(pprof(base), pprof(head), None)) == [("regressed", "app+0x20", None)]
    diff = inputs.diff(pprof(base), pprof(head, build="b2"), None)
    assert (diff["verdict"], diff["findings"]) == ("inconclusive", [])
    assert "100% of CPU time is in code without symbols" in diff["headline"]


def test_a_stripped_library_of_another_build_is_charged_to_its_caller(inputs):
    base, head = (renamed("json.Parse", f"libjson.so+{address}|libjson.so||0")
                  for address in ("0x10", "0x90"))
    assert inputs.diff(pprof(base), pprof(head, build="b2"), None)["verdict"] == "unchanged"
    diff = inputs.diff(pprof(base), pprof(scaled(3, "libjson", head), build="b2"), None)
    assert causes(diff) == [("regressed", "app.decode", "libjson.so")]


@pytest.mark.parametrize("module, expected", [("python3.11", 0), ("libpython3.12.so", 0), ("libz.so.1", 1)])
def test_time_that_moves_only_inside_an_interpreter_is_no_finding(inputs, module, expected):
    def profile(taking):
        scripts = {f"serve|[python]|/srv/a.py|1;{name}|[python]|/srv/a.py|2": weight
                   for name, weight in (("parse", 50), ("price", 30), ("render", 20))}
        leaves = {"": 40, f";add|{module}||0": 30, f";take|{module}||0": taking}
        return pprof({"idle|[python]|/srv/a.py|3": 300} | {
            stack + leaf: weight * leaves[leaf] for stack, weight in scripts.items() for leaf in leaves})
    assert len(inputs.diff(profile(5), profile(30), None)["findings"]) == expected


def test_a_second_head_confirms_or_withdraws(inputs):
    diff = inputs.diff(SERVICE, [REGRESSED, scaled(1.1, "", REGRESSED)])
    assert ([each["confirmed"] for each in diff["findings"]], diff["withdrawn"]) == ([True], [])
    assert diff["headline"].startswith("Regressed: app.validate")
    for heads in [REGRESSED, SERVICE], [SERVICE, REGRESSED]:
        diff = inputs.diff(SERVICE, heads)
        assert (diff["verdict"], diff["findings"]) == ("unchanged", [])
    assert [each["function"]
            for each in inputs.diff(SERVICE, [REGRESSED, SERVICE])["withdrawn"]] == ["app.validate"]


def test_a_second_head_that_is_too_short_has_no_say(inputs):
    diff = inputs.diff(SERVICE, [REGRESSED, scaled(0.001)])
    assert [(each["function"], each["confirmed"]) for each in diff["findings"]] == [("app.validate", False)]


def test_replicates_lower_the_noise_floor_unless_they_disagree(inputs):
    head = scaled(1.65, "json.Parse")
    assert inputs.diff(SERVICE, head)["verdict"] == "unchanged"
    assert causes(inputs.diff([SERVICE] * 4, head)) == [("regressed", "app.decode", "json.Parse")]
    assert inputs.diff([SERVICE, SERVICE, scaled(1.6, "json.Parse"), scaled(0.4, "json.Parse")],
                       head)["findings"] == []


def test_unchanged_states_a_change_that_it_would_have_seen(inputs):
    base = scaled(0.1, "", {**SERVICE, "app.main;app.small": 100})
    diff = inputs.diff(base, base)
    assert f"would have shown is {100 * diff['detectable']:.1f} points of CPU time" in diff["headline"]
    for factor, verdict in (1.05, "regressed"), (0.5, "unchanged"):
        head = {**base, "app.main;app.small": 10 + round(1010 * diff["detectable"] * factor)}
        assert inputs.diff(base, head)["verdict"] == verdict


def test_too_few_samples_says_how_long_to_capture(inputs):
    short = [inputs.capture(scaled(0.01), duration_sec=1) for _ in range(2)]
    diff = inputs.diff(*short)
    assert diff["verdict"] == "inconclusive"
    assert "too few samples of CPU time (100 in the head" in diff["headline"]
    seconds = int(diff["headline"].split("capture for about ")[1].split()[0])
    assert 5 < seconds < 30
    assert inputs.diff(scaled(0.01 * seconds), scaled(0.01 * seconds))["detectable"] <= 0.041


def test_an_empty_profile_is_inconclusive(inputs):
    diff = inputs.diff(inputs.capture(SERVICE), inputs.capture({}))
    assert diff["headline"] == ("Inconclusive: cpu was not compared: too few samples of CPU time "
                                "(0 in the head, and about 1000 are needed): "
                                "capture for longer, while the program is busy.")


@pytest.mark.parametrize("encode", [
    lambda stacks: pprof({stack: [count * PERIOD] for stack, count in stacks.items()}, ["cpu/nanoseconds"]),
    lambda stacks: pprof({stack: [count * PERIOD] for stack, count in stacks.items()}, ["cpu/nanoseconds"],
                         None),
    lambda stacks: pprof({stack: [count * 2**13, count * 2**19] for stack, count in stacks.items()},
                         ["alloc_objects/count", "alloc_space/bytes"], ("space/bytes", 2**19)),
    lambda stacks: scaled(1000, "", stacks),
    lambda stacks: {stack: count * (250000 + number) for number, (stack, count) in enumerate(stacks.items())},
], ids=["period", "no period", "bytes", "common divisor", "weights"])
def test_scaled_values_are_not_taken_for_samples(inputs, encode):
    stacks = Service(1, 60).run(2000)
    measures = inputs.diff(encode(stacks), encode(stacks))["compared"]
    assert measures and all(each["head"]["samples"] == pytest.approx(2000, rel=0.01) for each in measures)


def lock_capture(inputs, stacks, **axis):
    profile = pprof({stack: [count * 997 + 1] for stack, count in stacks.items()}, ["delay/nanoseconds"],
                    None)
    return inputs.capture(SERVICE, {"lock": {"state": "complete", **axis}}, {"lock": profile})


def test_any_axis_is_compared_at_its_effective_sample_size(inputs):
    diff = inputs.diff(lock_capture(inputs, SERVICE), lock_capture(inputs, REGRESSED))
    assert [(each["axis"], each["function"]) for each in diff["findings"]] == [("lock", "app.validate")]
    diff = inputs.diff(lock_capture(inputs, SERVICE), lock_capture(inputs, REGRESSED, effective_samples=30))
    assert diff["verdict"] == "unchanged"
    assert diff["skipped"][0]["reason"].startswith("too few samples of lock delay (30 in the head")


def test_a_missing_or_partial_axis_is_skipped_with_the_reason(inputs):
    whole, partial = lock_capture(inputs, SERVICE), lock_capture(inputs, REGRESSED, state="partial",
                                                                 reason="9% lost")
    diff = inputs.diff(whole, partial)
    assert diff["verdict"] == "unchanged"
    assert diff["skipped"] == [{"axis": "lock", "reason": "it is partial in the head: 9% lost"}]
    assert inputs.diff(inputs.capture(SERVICE),
                       whole)["skipped"] == [{"axis": "lock", "reason": "it is missing in the base"}]
    diff = inputs.diff([partial, lock_capture(inputs, SERVICE)], whole)
    assert (diff["skipped"],
            diff["notes"]) == ([], [f"{partial} is left out of lock, which is partial there: 9% lost."])
    diff = inputs.diff(whole, inputs.capture(REGRESSED, {"cpu": {"state": "partial"}}))
    assert diff["headline"] == "Inconclusive: cpu was not compared: it is partial in the head."


def test_without_the_cpu_other_axes_do_not_make_it_unchanged(inputs):
    head = lock_capture(inputs, SERVICE)
    meta = json.loads((head / "capture.json").read_text())
    meta["axes"]["cpu"]["state"] = "partial"
    (head / "capture.json").write_text(json.dumps(meta))
    diff = inputs.diff(lock_capture(inputs, SERVICE), head)
    assert (diff["verdict"], [each["axis"] for each in diff["compared"]]) == ("inconclusive", ["lock"])


def test_a_different_load_is_said_and_its_polling_is_no_finding(inputs):
    idle = {**scaled(0.5), "app.main;time.Sleep": 200}
    diff = inputs.diff(inputs.capture(SERVICE), inputs.capture(idle))
    assert diff["verdict"] == "unchanged"
    assert diff["notes"][0].startswith("The load is very different: the head has 0.52 times the base's")
    diff = inputs.diff(inputs.capture(SERVICE), inputs.capture(idle, duration_sec=30))
    assert (causes(diff), diff["notes"]) == ([("regressed", "app.main", "time.Sleep")], [])


def test_broken_stacks_are_said_and_are_no_improvement(inputs):
    diff = inputs.diff(SERVICE, renamed("app.main;app.handle;app.decode;json", "[truncated];json"))
    assert (diff["verdict"], diff["findings"]) == ("unchanged", [])
    assert diff["notes"][0].startswith("Stacks are broken for 0% of CPU time in the base and 16% in the head")
    assert inputs.diff(SERVICE,
                       renamed("app.main;app.handle;app.render", "[truncated]"))["verdict"] == "inconclusive"


def test_totals_compare_only_for_commands_that_ran_to_their_end(inputs):
    def diff(head, **meta):
        return inputs.diff(inputs.capture(SERVICE, **COMMAND), inputs.capture(head, **{**COMMAND, **meta}))

    assert diff(scaled(1.3))["headline"] == ("Regressed (unconfirmed): The same work took 30% more CPU time, "
                                             "spread over the whole program.")
    assert causes(diff(scaled(0.5))) == [("improved", "[whole program]", None)]
    assert causes(diff(scaled(1.1))) == []
    assert causes(diff(scaled(9, "regexp.Match"))) == [("regressed", "app.validate", "regexp.Match")]
    assert causes(diff(scaled(1.6), ended="duration")) == []
    assert causes(diff(scaled(0.5), target={"kind": "command", "exit_status": 1})) == []
    assert causes(diff(scaled(1.6), target={"kind": "pid"})) == []


def test_totals_tell_a_cheaper_function_from_a_dearer_rest(inputs):
    base, head = ({"app.a": a, "app.b": 5000} for a in (5000, 1500))
    diff = inputs.diff(inputs.capture(base, **COMMAND), inputs.capture(head, **COMMAND))
    assert causes(diff) == [("improved", "app.a", None)]


@pytest.mark.parametrize("functions, samples", [(12, 2500), (400, 6000)])
def test_simulated_deploys_raise_few_false_alarms(inputs, functions, samples):
    services = [Service(seed, functions) for seed in range(150)]
    verdicts = [inputs.diff(each.run(samples), each.run(samples))["verdict"] for each in services]
    assert verdicts.count("unchanged") >= 148


def test_simulated_regressions_of_three_points_are_named_first(inputs):
    named = 0
    for service in (Service(seed, 400) for seed in range(40)):
        culprit, costs = service.regress(3)
        named += [cause[1]
                  for cause in causes(inputs.diff(service.run(6000), service.run(6000, costs)))] == [culprit]
    assert named >= 36


def test_names_stay_text(inputs):
    name = "app.x|`y`<img/src=z>*[a](http://b)@team\x1b[2J"
    options = [*inputs.options(SERVICE, {**SERVICE, f"app.main;{name}": 900}), "--own", OWN]
    assert " 1. " + name.replace("\x1b", "\\x1b") + "\n" in witness("diff", *options).stdout
    escaped = r"app.x\|\`y\`&lt;img/src=z&gt;\*\[a\](http:&#8203;//b)@&#8203;team\\x1b\[2J"
    lines = witness("diff", *options, "--markdown").stdout.splitlines()
    assert lines[0] == f"**Regressed (unconfirmed): {escaped} grew from 0.0% to 8.3% of CPU time.**"
    assert lines[4].startswith(f"| {escaped} |  |  | cpu | 0.0% | 8.3% | +8.3 points (")


def test_only_a_regression_fails_and_only_on_request(inputs, tmp_path):
    witness("diff", *inputs.options(SERVICE, REGRESSED))
    witness("diff", *inputs.options(REGRESSED, SERVICE), "--fail-on-regression")
    page = tmp_path / "diff.html"
    done = witness("diff", *inputs.options(SERVICE, REGRESSED), "--fail-on-regression", "--html", page,
                   status=3)
    assert done.stdout.splitlines()[0] in page.read_text()


@pytest.mark.parametrize("words, text", [
    (["--own", "("],
     "--own: the pattern for first-party code is not valid at offset 1: missing closing parenthesis"),
    (["--json", "--markdown"], "give only one of --json, --markdown and --html"),
    (["more"], "'more' needs its own --base or --head"),
])
def test_bad_usage_is_named(inputs, words, text):
    assert witness("diff", *inputs.options(SERVICE, SERVICE), *words,
                   status=2).stderr.startswith(f"witness: {text}\n")


def test_a_run_cannot_confirm_itself(inputs):
    path = inputs.file(REGRESSED)
    assert "names" in witness("diff", *inputs.options(SERVICE, [path, path]), status=2).stderr
    assert inputs.diff(path, path)["verdict"] == "unchanged"


def test_a_pattern_that_backtracks_without_end_is_stopped(inputs):
    options = inputs.options(SERVICE, {**SERVICE, "a" * 60 + "!": 1})
    assert "takes too long to match 'aaaa" in witness("diff", *options, "--own", "^(a|aa)+$", status=1).stderr
    witness("diff", *options, "--own", "^a+$")
