"""The querier's methods and `witness query`, against what was uploaded."""
import gzip
import json
import struct
import time

import pytest

from hub import Hub
from profile_files import field, message, pprof, varint
from profile_store import CPU, PROTO, SAMPLES, START, Tenant, read_flame_graph, read_pprof, timed_pprof
from protobuf_reader import fields, numbers
from support import run, witness

BOTH = ["samples/count", "cpu/nanoseconds"]
INUSE = "memory:inuse_space:bytes:space:bytes"
SPAN, OTHER_SPAN, TRACE = "00f067aa0ba902b7", "53995c3f42cd8ad8", "4bf92f3577b34da6a3ce929d0e0e4736"
MS = START * 1000
ALL = {"main;parse": 70, "main;pay;sign": 50, "main": 20, "loop;price": 400}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("query")) as running:
        yield running


@pytest.fixture(scope="module")
def shop(hub):
    tenant = Tenant(hub)
    for name, after, samples in [
        ("shop{env=prod,version=v1}", 0, [("main;parse", (3, 30)), ("main", (2, 20))]),
        ("shop{env=prod,version=v2}", 20, [("main;pay;sign", (4, 40), {"span_id": SPAN, "trace_id": TRACE}),
                                           ("main;pay;sign", (1, 10),
                                            {"span_id": OTHER_SPAN, "trace_id": TRACE}),
                                           ("main;parse", (1, 10), {"thread": "io"})]),
        ("shop{env=preview,version=v2}", 30, [("main;parse", (3, 30))]),
        ("pricing", 1000, [("loop;price", (40, 400))]),
    ]:
        tenant.send(timed_pprof(samples, START + after, BOTH), name=name)
    for after, size in [(1, 1000), (16, 3000)]:
        tenant.send(timed_pprof([("main;cache", (size, 0))], START + after,
                                ["inuse_space/bytes", "alloc_space/bytes"], "space/bytes"))
    return tenant


def test_lists_hold_what_has_data_in_the_range(shop):
    assert shop.types() == [INUSE, CPU, SAMPLES]
    assert shop.types(start=MS + 900_000, end=MS + 1_100_000) == [CPU, SAMPLES]
    assert shop.ask("ProfileTypes")["profileTypes"][0] == {
        "ID": INUSE, "name": "memory", "sampleType": "inuse_space", "sampleUnit": "bytes",
        "periodType": "space",
        "periodUnit": "bytes"}
    names = shop.ask("LabelNames", matchers=['{version="v2"}'])["names"]
    assert [name for name in names if name[0] != "_"] == ["env", "pyroscope_spy", "service_name", "thread",
                                                          "version"]
    assert shop.values("service_name") == ["pricing", "shop"]
    assert shop.values("service_name", start=MS, end=MS + 60_000) == ["shop"]
    assert shop.values("env", '{version="v1"}', '{service_name="pricing"}') == ["prod"]
    assert [[label["value"] for label in entry["labels"]] for entry in
            shop.ask("Series", matchers=["{}"], labelNames=["service_name", "__name__"])["labelsSet"]] == \
        [["memory", "shop"], ["process_cpu", "pricing"], ["process_cpu", "shop"]]
    assert shop.ask("GetProfileStats") == {"dataIngested": True, "oldestProfileTime": str(MS),
                                           "newestProfileTime": str(MS + 10**6)}


@pytest.mark.parametrize("selector, total", [
    ("{}", 540), ("", 540), ('{service_name="shop"}', 140),
    ('{ service_name = "shop" , env != "prod", }', 30),
    ('{env=~"pr.*"}', 140), ('{env=~"pr"}', 0), ('{env=~"prod|x"}', 110), ('{env!~"pre.*"}', 510),
    ('{env=""}', 400),
    (r'{version=~"v\d"}', 140), (r'{version=~"v\\d"}', 140), ("{env='prod',version=`v1`}", 50),
    ("service_name=shop,thread=io", 10), ('{__name__="process_cpu",__unit__="nanoseconds"}', 540),
    ('{__name__="memory"}', 0), ('{"service.name"="pricing"}', 400), ("""{env="x' OR 1=1 --"}""", 0)])
def test_selectors(shop, selector, total):
    assert int(shop.graph(CPU, selector)["total"]) == total


def test_a_range_includes_both_of_its_ends(shop):
    assert int(shop.graph(start=MS + 20_000, end=MS + 30_000)["total"]) == 90
    assert int(shop.graph(start=MS + 20_001, end=MS + 29_999)["total"]) == 0


@pytest.mark.parametrize("method, request_fields, status, cause", [
    ("SelectMergeStacktraces", {"labelSelector": '{a="b"'}, 400, "ends where a comma or } should follow"),
    ("SelectMergeStacktraces", {"labelSelector": '{a=="b"}'}, 400, "where a value in quotes should be"),
    ("SelectMergeStacktraces", {"labelSelector": "{a}"}, 400, "where =, !=, =~ or !~ should be"),
    ("SelectMergeStacktraces", {"labelSelector": '{a=~"("}'}, 400, "the regex for a fails: missing closing"),
    ("SelectMergeStacktraces", {"labelSelector": '{__profile_type__=~"(.*)*(.*)*[^s]"}'}, 400, "match limit"),
    ("SelectMergeStacktraces", {"profileTypeID": "cpu"}, 400, "'cpu' is not a profile type such as"),
    ("SelectMergeStacktraces", {"start": 2, "end": 1}, 400, "and not after its end"),
    ("SelectMergeStacktraces", {"start": "soon"}, 400, "the JSON field start must be a whole number"),
    ("SelectMergeStacktraces", {"spanSelector": ["xyz"]}, 400, "'xyz' is not a span id"),
    ("SelectMergeStacktraces", {"format": "PROFILE_FORMAT_DOT"}, 501, "must be a flame graph or pprof"),
    ("SelectMergeSpanProfile", {}, 400, "give at least one span id"),
    ("SelectSeries", {"step": -5}, 400, "the step must be a positive number"),
    ("Diff", {}, 400, "give both left and right"),
    ("AnalyzeQuery", {}, 501, "the querier has no method AnalyzeQuery")])
def test_a_bad_query_gets_its_cause(shop, method, request_fields, status, cause):
    reply = shop.call(method, {"profileTypeID": CPU} | request_fields)
    assert reply.status == status and cause in reply.json["message"], reply


def test_a_flame_graph_is_laid_out_as_grafana_expects(hub):
    tenant = Tenant(hub)
    tenant.send(timed_pprof([("c", 5), ("a", 2), ("a;b", 3)]))
    reply = tenant.call("SelectMergeStacktraces", message(CPU.encode(), b"{}", MS, MS + 1), PROTO)
    graph = fields(fields(reply.body)[1][0])
    assert reply.headers["Content-Type"] == "application/proto"
    assert (graph[1], graph[3], graph[4]) == ([b"total", b"a", b"c", b"b"], [10], [5])
    assert [numbers(fields(level)[1]) for level in graph[2]] == \
        [[0, 10, 0, 0], [0, 5, 2, 1, 0, 5, 5, 2], [2, 3, 3, 3]]


def test_pruning_keeps_the_heaviest_and_the_total(shop):
    assert shop.stacks() == ALL
    assert shop.stacks(maxNodes=4) == {"loop;price": 400, "main": 20, "main;parse": 70, "main;other": 50}
    assert shop.stacks(maxNodes=1) == {"loop;other": 400, "other": 140}


def test_stacks_are_chosen_by_span_trace_and_call_site(shop):
    assert read_flame_graph(shop.ask("SelectMergeSpanProfile", profileTypeID=CPU,
                                     spanSelector=[SPAN.upper()])["flamegraph"]) == {"main;pay;sign": 40}
    assert shop.stacks(spanSelector=[SPAN, OTHER_SPAN]) == shop.stacks(traceIdSelector=[TRACE]) == \
        {"main;pay;sign": 50}
    assert shop.stacks(traceIdSelector=["1"]) == {}
    assert shop.stacks(stackTraceSelector={"callSite": [{"name": "main"}, {"name": "pay"}]}) == \
        {"main;pay;sign": 50}


def test_a_merged_profile_is_pprof_with_lines_and_inlined_calls(hub, tmp_path):
    tenant = Tenant(hub)
    for binary in ["/bin/one", "/bin/two"]:
        tenant.send(pprof({("main", ("work", "inlined")): [3], (): [1]}, binary=binary))
    type_id, expected = "process_cpu:samples:count::", {"main;work;inlined": 6, "": 2}
    (tmp_path / "merged").write_bytes(tenant.call("SelectMergeProfile", message(type_id.encode()),
                                                  PROTO).body)
    text = run("go", "tool", "pprof", "-top", "-lines", tmp_path / "merged").stdout
    assert "of 8 total" in text and "inlined :7 (inline)" in text
    assert tenant.stacks(type_id) == expected
    wrapped = tenant.call("SelectMergeStacktraces", message(type_id.encode()) + field(6, 4), PROTO).body
    assert read_pprof(fields(fields(wrapped)[5][0])[1][0]) == {"samples/count": expected}
    assert "inlined" in tenant.ask("SelectMergeProfile", profileTypeID=type_id)["stringTable"]


def test_a_large_reply_is_gzipped_when_that_is_allowed(hub):
    tenant = Tenant(hub)
    tenant.send(timed_pprof([(f"main;f{n}", 1) for n in range(1000)]))
    reply = tenant.call("SelectMergeProfile", gzip.compress(message(CPU.encode())),
                        PROTO | {"Accept-Encoding": "gzip", "Content-Encoding": "gzip"})
    assert reply.headers["Content-Encoding"] == "gzip"
    assert len(read_pprof(gzip.decompress(reply.body))["cpu/nanoseconds"]) == 1000


def test_a_diff_has_both_sides_in_one_graph(shop):
    left, right = ({"profileTypeID": CPU, "labelSelector": f"version={version}"} for version in ["v1", "v2"])
    graph = shop.ask("Diff", left=left, right=right)["flamegraph"]
    assert (graph["leftTicks"], graph["rightTicks"], graph["total"]) == ("50", "90", "140")
    assert read_flame_graph(graph, 0, 2) == {"main;parse": 30, "main": 20}
    assert read_flame_graph(graph, 1, 2) == {"main;parse": 40, "main;pay;sign": 50}


def timelines(tenant, **request):
    reply = tenant.ask("SelectSeries", **{"profileTypeID": CPU, "start": MS, "step": 30} | request)
    return {",".join(label["value"] for label in line["labels"]):
            [((int(point["timestamp"]) - MS) // 1000, point["value"]) for point in line["points"]]
            for line in reply["series"]}


def test_timelines(shop):
    assert timelines(shop) == {"": [(0, 50), (30, 90), (1020, 400)]}
    assert timelines(shop, groupBy=["version"]) == {"": [(1020, 400)], "v2": [(30, 90)], "v1": [(0, 50)]}
    assert timelines(shop, groupBy=["service_name"], limit=1) == {"pricing": [(1020, 400)]}
    assert timelines(shop, profileTypeID=INUSE, aggregation="TIME_SERIES_AGGREGATION_TYPE_AVERAGE") == \
        {"": [(30, 2000)]}
    assert timelines(shop, stackTraceSelector={"callSite": [{"name": "main"}, {"name": "parse"}]}) == \
        {"": [(0, 30), (30, 40), (1020, 0)]}
    step = varint(6 << 3 | 1) + struct.pack("<d", 3600)
    reply = shop.call("SelectSeries", message(CPU.encode(), b"{}", MS - 1, MS + 10**7) + step, PROTO)
    assert fields(fields(fields(reply.body)[1][0])[2][0]) == {1: [540.0], 2: [MS + 3_599_999]}


def test_exemplars_lead_to_an_upload_or_a_span(shop):
    def examples(kind):
        line, = shop.ask("SelectSeries", profileTypeID=CPU, start=MS, step=30, exemplarType=kind)["series"]
        return [point["exemplars"] for point in line["points"]]

    assert shop.stacks(profileIdSelector=[examples(2)[1][0]["profileId"]]) == {"main;pay;sign": 50,
                                                                               "main;parse": 10}
    assert [[(e["spanId"], e["traceId"], e["value"]) for e in each]
            for each in examples("EXEMPLAR_TYPE_SPAN")] == \
        [[], [(SPAN, TRACE, "40")], []]


def test_a_heat_map_counts_uploads_or_spans_by_value(shop):
    def slots(**request):
        line, = shop.ask("SelectHeatmap", profileTypeID=CPU, start=MS - 1, step=3600, **request)["series"]
        return line["slots"]

    slot, = slots()
    assert (slot["yMin"][:2], slot["counts"]) == ([30, 48.5], [1, 2] + [0] * 17 + [1])
    slot, = slots(queryType="HEATMAP_QUERY_TYPE_SPAN", exemplarType="EXEMPLAR_TYPE_SPAN")
    assert [example["spanId"] for example in slot["exemplars"]] == [OTHER_SPAN, SPAN]


def test_each_upload_is_listed_and_fetched_alone(shop):
    newest, second = shop.uploads(selector="service_name=shop", type=CPU, limit=2)
    assert (newest["time_ms"], newest["total"]) == (MS + 30_000, 30)
    assert second == {"id": second["id"], "time_ms": MS + 20_000, "duration_sec": 15, "types": [SAMPLES, CPU],
                      "total": 60,
                      "labels": {"env": "prod", "pyroscope_spy": "unknown", "service_name": "shop",
                                 "version": "v2"}}
    assert read_pprof(shop.get("/api/profiles/uploads/" + second["id"]).body) == {
        "samples/count": {"main;pay;sign": 5, "main;parse": 1},
        "cpu/nanoseconds": {"main;pay;sign": 50, "main;parse": 10}}
    assert shop.get("/api/profiles/uploads/" + second["id"][:-1]).status == 404


def test_tenants_never_see_each_other(hub, shop):
    other, upload = Tenant(hub), shop.uploads()[0]["id"]
    assert other.call("LabelValues", {"name": "env"}, {"X-Scope-OrgID": shop.name}).json == {"names": []}
    assert (other.types(), other.uploads(), other.stacks(traceIdSelector=[TRACE])) == ([], [], {})
    assert other.get("/api/profiles/uploads/" + upload).status == 404
    other.send(timed_pprof([("loop;price", (40, 400))], START + 1000, BOTH), name="pricing")
    assert (other.stacks(), shop.stacks()) == ({"loop;price": 400}, ALL)


def test_the_command_shows_or_saves_a_profile(shop, tmp_path):
    chosen = ["--type", "cpu", "--selector", "service_name=shop", "--from", "4h"]
    assert json.loads(shop.query(*chosen, "--json").stdout)["functions"][0] == \
        {"name": "parse", "self": 70, "total": 70}
    assert "parse" in shop.query(*chosen).stdout
    assert shop.query(*chosen, "--out", tmp_path / "out").stdout == ""
    assert "of 140ns total" in run("go", "tool", "pprof", "-top", tmp_path / "out").stdout
    assert shop.query("--type", SAMPLES, "--span", f"{SPAN},{OTHER_SPAN}",
                      "--folded").stdout == "main;pay;sign 5\n"
    assert "sums over every upload" in shop.query("--type", "memory", "--from", START).stderr


def test_the_command_takes_times_as_people_type_them(shop):
    def local(after, form):
        return time.strftime(form, time.gmtime(START + after + 2 * 3600))

    for start, end in [(START + 10, (START + 25) * 1000), (local(10, "%H:%M:%S"), local(25, "%F %T")),
                       (local(10, "%FT%T+02:00"), time.strftime("%FT%T.5Z", time.gmtime(START + 25)))]:
        done = shop.query("--type", "cpu", "--from", start, "--until", end, "--json", env={"TZ": "EET-2"})
        assert json.loads(done.stdout)["total"] == 60


def test_the_command_lists_and_totals(shop):
    assert shop.query("--labels", "--type", INUSE).stdout.split() == ["pyroscope_spy", "service_name"]
    assert shop.query("--values", "env").stdout.split() == ["preview", "prod"]
    assert shop.query("--types").stdout.splitlines()[1].split() == ["memory", "inuse_space", "bytes", INUSE]
    assert shop.uploads()[0]["id"] in shop.query("--uploads", "--top", 1).stdout
    assert json.loads(shop.query("--type", "cpu", "--by", "service_name", "--from", "1d",
                                 "--json").stdout) == [
        {"labels": {"service_name": "pricing"}, "total": 400},
        {"labels": {"service_name": "shop"}, "total": 140}]
    assert [line.split()[2] for line in
            shop.query("--type", "samples", "--step", "30s", "--from", START).stdout.splitlines()[1:]] == \
        ["5", "9", "40"]


@pytest.mark.parametrize("arguments, status, cause", [
    (["--type", "cpu"], 1, "no samples match; widen --from"),
    (["--type", CPU], 1, "no samples match; widen --from"),
    (["--type", "gpu", "--from", "1d"], 1, f"no type called 'gpu' has data there; these do: {INUSE}, {CPU}"),
    (["--type", CPU, "--selector", "{a"], 1, "the selector ends where =, !=, =~ or !~ should follow"),
    (["--type", "cpu", "--from", "01/02/2026"], 2, "--from cannot be '01/02/2026'; it takes 2h (ago)"),
    (["--type", "cpu", "--from", "1h", "--until", "2h"], 2, "--from must be before --until"),
    (["--types", "--folded"], 2, "apply only to a profile"),
    ([], 2, "give a --type")])
def test_the_command_names_a_mistake(shop, arguments, status, cause):
    done = shop.query(*arguments, status=status)
    assert cause in done.stderr and done.stdout == ""


def test_the_command_needs_a_token_that_can_read(shop):
    assert "set WITNESS_TOKEN" in witness("query", "--hub", shop.hub.url, "--types", status=2, env={}).stderr
    assert "not ingest" in shop.query("--types", env={"WITNESS_TOKEN": shop.sender}, status=1).stderr
