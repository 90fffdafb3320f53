"""One tenant can never see, ask for or answer another's work. The hub's own list of routes drives this."""
import contextlib

import pytest

from hub import CAPTURES
from hub_support import Tenant, hub_fixture  # noqa: F401
from profile_store import CPU, OTLP, PUSH, QUERIER
from simulated_agent import REQUESTS, Agent, result_bundle

CANARY = "canary"
KINDS = ["bootstrap", "capture", "ingest", "read", "member", "admin", "agent"]
QUERY = {"profileTypeID": CPU, "name": "service_name", "groupBy": ["service_name"], "spanSelector": ["1"]}
OPEN_ROUTES = {"GET /healthz", "GET /metrics", "GET /api/agents/tunnel", "GET /", "GET /web/{file}",
               "GET /web/hub/{file}"}
ALERT = {"function": "main", "type": CPU, "above_percent": 50}


def announcement(victim):
    return victim.running | {"type": "announce", "workload": "shop", "version": "v1"}


# For each route that takes a token: what an outsider sends, as (query, body), and the status that it gets.
# Names in a path are filled in with the victim's.
PROBES = {
    "GET /api/whoami": (None, 200),
    f"POST {CAPTURES}": (lambda victim: ("", {"workload": "shop", "version": "v1"}), 202),
    f"GET {CAPTURES}": (lambda victim: (f"workload={CANARY}", None), 200),
    f"GET {CAPTURES}/{{request}}": (None, 404),
    f"GET {CAPTURES}/{{request}}/axes/{{axis}}": (None, 404),
    "PUT /api/settings/profiler": (lambda victim: ("", {"enabled": True}), 200),
    "GET /api/settings/tokens": (None, 200),
    "POST /api/settings/tokens": (lambda victim: ("", {"kind": "read", "name": "more"}), 201),
    "DELETE /api/settings/tokens/{token}": (None, 404),
    "GET /api/settings/agents": (None, 200),
    "DELETE /api/settings/agents/{agent}": (None, 404),
    "GET /api/settings/audit": (None, 200),
    "GET /api/settings/webhook": (None, 404),
    "PUT /api/settings/webhook": (lambda victim: ("", {"url": f"https://localhost:{victim.hub.port}/"}), 200),
    "DELETE /api/settings/webhook": (None, 200),
    "POST /api/agents/enroll": (lambda victim: ("", Agent(victim.hub, "victim", "spy").enrollment()), 401),
    f"POST {REQUESTS}": (lambda victim: ("", announcement(victim) | {"id": "own"}), 200),
    f"GET {REQUESTS}/{{request}}/baseline": (None, 404),
    f"POST {REQUESTS}/{{request}}/result": (lambda victim: ("", result_bundle(victim.running)), 404),
    **{f"POST {prefix}{path}": probe for prefix in ("", "/pyroscope") for path, probe in {
        "/ingest": (lambda victim: ("name=shop", b"main 1"), 200),
        PUSH: (lambda victim: ("", {}), 200),
        OTLP: (lambda victim: ("", {}), 200),
        QUERIER + "{method}": (lambda victim: ("", QUERY | {"left": QUERY, "right": QUERY}), 200)}.items()},
    f"POST /otlp{OTLP}": (lambda victim: ("", {}), 200),
    "GET /otlp/v1/validate": (None, 200),
    "GET /api/profiles/uploads": (None, 200),
    "GET /api/profiles/uploads/{upload}": (None, 404),
    "GET /api/settings/profiles": (None, 200),
    "PUT /api/settings/profiles": (lambda victim: ("", {"retention_sec": 86400}), 200),
    "POST /api/session": (None, 200),
    "DELETE /api/session": (None, 200),
    "GET /api/page/catalog": (None, 200),
    "GET /api/page/versions": (None, 200),
    "GET /api/page/timeline": (lambda victim: (f"type={CPU}&by=service_name", None), 200),
    "GET /api/page/graph": (lambda victim: (f"type={CPU}", None), 200),
    "GET /api/page/pprof": (lambda victim: (f"type={CPU}&upload={victim.names['upload'][0]}", None), 404),
    "GET /api/page/comparison": (lambda victim: (f"type={CPU}", None), 200),
    "GET /api/page/captures/{request}/{axis}": (None, 404),
    "GET /api/links": (None, 200),
    "PUT /api/settings/links": (lambda victim: ("", {"kind": "source", "pattern": ""}), 200),
    "GET /api/alerts": (None, 200),
    "POST /api/alerts": (lambda victim: ("", ALERT), 201),
    "DELETE /api/alerts/{alert}": (None, 404),
}


@pytest.fixture(name="victim", scope="module")
def victim_fixture(hub):
    """A tenant with one of everything, marked with the canary."""
    with contextlib.closing(Tenant(hub, "victim")) as victim:
        victim.agent = victim.connected(f"{CANARY}-node")
        victim.token("read", f"{CANARY}-token")
        finished = [victim.capture(victim.agent, CANARY, workload=name)[0] for name in (CANARY, "shop")]
        victim.ask(CANARY, f"{CANARY}-2")
        victim.running = victim.agent.take()
        victim.command("webhook", "set", f"{hub.url}/{CANARY}")
        victim.call("POST", f"/ingest?name={CANARY}%7B{CANARY}=1,span_id=1%7D", f"{CANARY} 1".encode())
        victim.command("profiles", "set", "--retention", "9d", "--service", CANARY)
        victim.call("PUT", "/api/settings/links", {"kind": "source", "pattern": f"https://{CANARY}/{{file}}"})
        victim.names = {
            "alert": [victim.call("POST", "/api/alerts", ALERT | {"function": CANARY * 2}).json["id"]],
            "file": ["dom.js", "app.js"],
            "upload": [victim.call("GET", "/api/profiles/uploads").json["uploads"][0]["id"]],
            "method": ["LabelNames", "LabelValues", "Series", "SelectSeries", "SelectHeatmap", "Diff",
                       "SelectMergeStacktraces", "SelectMergeSpanProfile", "SelectMergeProfile"],
            "request": [*finished, victim.running["id"]], "axis": ["cpu"],
            "token": [f"{CANARY}-token", victim.listed("token", "list")[-1]["id"]],
            "agent": [victim.agent.instance, victim.listed("agent", "list")[0]["id"]]}
        yield victim


@pytest.fixture(name="outsider", scope="module")
def outsider_fixture(hub):
    with contextlib.closing(Tenant(hub, "outsider")) as outsider:
        outsider.agent = outsider.connected()
        outsider.tokens = {kind: outsider.token(kind) for kind in KINDS[:-1]}
        outsider.tokens["agent"] = outsider.agent.session
        yield outsider


def routes(hub):
    return {f"{route['method']} {route['path']}": route["tokens"] for route in hub.listed("routes")}


def paths(pattern, names):
    filled = [pattern]
    for name, values in names.items():
        filled = {path.replace(f"{{{name}}}", value) for path in filled for value in values}
    assert not any("{" in path for path in filled), f"the victim has nothing to fill {pattern} with"
    return sorted(filled)


def possessions(victim):
    return [victim.call("GET", path).json for path in (
        CAPTURES, "/api/whoami", "/api/settings/tokens", "/api/settings/audit", "/api/settings/webhook",
        "/api/settings/profiles", "/api/links")] + [
        alert["id"] for alert in victim.call("GET", "/api/alerts").json["alerts"]]


def test_every_route_is_probed_or_known_to_be_open(hub):
    assert {route for route, kinds in routes(hub).items() if not kinds} == OPEN_ROUTES
    assert {route for route, kinds in routes(hub).items() if kinds} == set(PROBES)


def test_no_route_shows_or_changes_what_is_anothers(hub, victim, outsider):
    before = possessions(victim)
    for route, kinds in routes(hub).items():
        method, pattern = route.split()
        probe, allowed_status = PROBES.get(route, (None, None))
        query, body = probe(victim) if probe else ("", None)
        for path in paths(pattern, victim.names):
            for kind in [None, *KINDS]:
                reply = hub.call(method, f"{path}?{query}", outsider.tokens.get(kind), body)
                expected = allowed_status if kind in kinds.split(",") else 403 if kind else 401
                assert not kinds or reply.status == expected, (route, kind, reply)
                assert CANARY.encode() not in reply.body, (route, kind, reply)
        victim.agent.expect_nothing()
    assert possessions(victim) == before


def test_an_agent_hears_of_and_answers_only_its_own_tenants_requests(hub, victim):
    with contextlib.closing(Tenant(hub)) as outsider:
        spy = outsider.connected(victim.agent.instance)
        request_id = victim.ask(CANARY, "v3")
        offer = victim.agent.expect("offer")
        for order in (offer, victim.running):
            spy.accept(order)
            spy.decline(order, "refused", "no")
        spy.expect_nothing()
        spy.connect(holding=[request_id])
        assert victim.request(request_id)["status"] == "queued"
        assert victim.request(victim.running["id"])["status"] == "running"
        assert outsider.ask(CANARY, "v3") != request_id
        assert spy.baseline(spy.take())["baseline"] is None
        spy.tenant = victim.name
        spy.send(spy.hello(spy.dial()))
        spy.expect("refused")
