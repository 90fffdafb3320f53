"""The capture API and the routes for admins."""
import base64
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from hub import CAPTURES, until
from hub_support import alone_fixture, hub_fixture, tenant_fixture  # noqa: F401

SHOP = {"workload": "shop", "version": "v1"}
DURATION = "must be a whole number from 5 to 300"
WARMUP = "must be a whole number from 0 to 60"


def test_a_request_is_queued_with_the_defaults_and_the_name_of_its_token(hub, tenant):
    token = tenant.token("capture", "pipeline")
    reply = hub.call("POST", CAPTURES, token, SHOP)
    request_id = reply.json["request_id"]
    assert token.startswith("rpcap_")
    assert (reply.status, reply.json) == (
        202, {"request_id": request_id, "status": "queued", "deduped": False})
    assert tenant.request(request_id).items() >= (SHOP | {
        "status": "queued", "env": "", "kind": "head", "duration_sec": 60, "warmup_sec": 5, "reason": None,
        "requested_by": "pipeline", "instance": None, "diff": None}).items()


def test_every_field_is_taken_at_its_bounds_and_in_both_spellings(tenant):
    for given, stored in [
        ({"duration_sec": 5, "warmup_sec": 0}, {"duration_sec": 5, "warmup_sec": 0}),
        ({"durationSec": 300, "warmupSec": 60}, {"duration_sec": 300, "warmup_sec": 60}),
        ({"durationSec": 30.0, "duration_sec": 30}, {"duration_sec": 30}),
        ({"env": "", "kind": "replicate"}, {"env": "", "kind": "replicate"}),
        ({"env": None, "kind": None, "warmup_sec": None}, {"env": "", "kind": "head", "warmup_sec": 5}),
        ({"env": "é" * 127 + "'"}, {"env": "é" * 127 + "'"}),
    ]:
        assert tenant.request(tenant.ask(**given)).items() >= stored.items()


def test_an_invalid_body_is_400_and_the_message_names_the_field(tenant):
    for change, message in [
        ({"workload": None}, '"workload" is required'),
        ({"version": ""}, '"version" is required'),
        ({"version": 1.10}, '"version" must be a string'),
        ({"version": "v1 "}, '"version" starts or ends with a space'),
        ({"version": "v1\n"}, '"version" must be printable text of at most 255 bytes'),
        ({"env": "e" * 256}, '"env" must be printable text of at most 255 bytes'),
        ({"env": []}, '"env" must be a string'),
        ({"kind": "base"}, '"kind" must be head or replicate'),
        ({"duration_sec": 4}, f'"duration_sec" {DURATION}'),
        ({"durationSec": 301}, f'"durationSec" {DURATION}'),
        ({"duration_sec": 5.5}, f'"duration_sec" {DURATION}'),
        ({"duration_sec": "60"}, f'"duration_sec" {DURATION}, without quotes'),
        ({"warmup_sec": -1}, f'"warmup_sec" {WARMUP}'),
        ({"warmupSec": 61}, f'"warmupSec" {WARMUP}'),
        ({"warmupSec": False}, f'"warmupSec" {WARMUP}'),
        ({"warmup_sec": 1, "warmupSec": 2}, '"warmup_sec" and "warmupSec" differ; give one of them'),
        ({"pid": 1}, 'the body: unknown key "pid"; the keys are workload, version, env, kind, duration_sec, '
                     'durationSec, warmup_sec and warmupSec'),
    ]:
        assert tenant.call("POST", CAPTURES, SHOP | change).refusal == (400, message)
    for text, opening in [
        ("", "the body is empty"), ("[]", "the body: must be an object, whose keys are workload, "),
        ("{}".encode("utf-16"), "the body: has NUL bytes, as UTF-16 does; save it as UTF-8"),
        ('{"env": "a", "env": "b"}', "the body: line 1, column 18: not valid JSON: duplicate object key"),
        ("[" * 9000, "the body: line 1, column 2049: not valid JSON: maximum parsing depth reached"),
    ]:
        status, message = tenant.call("POST", CAPTURES, text).refusal
        assert status == 400 and message.startswith(opening), message
    assert tenant.call("GET", CAPTURES).json == {"requests": []}


def test_a_body_from_an_editor_or_in_chunks_is_the_same_request(tenant):
    saved = b"\xef\xbb\xbf\r\n" + json.dumps(SHOP, indent=2).replace("\n", "\r\n").encode() + b"\r\n"
    first = tenant.ask()
    for body in (saved, iter([saved[:2], saved[2:]])):
        assert tenant.call("POST", CAPTURES, body).json["request_id"] == first


def test_an_equal_request_in_flight_is_the_same_one_until_it_ends(tenant):
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda _: tenant.call("POST", CAPTURES, SHOP).json, range(8)))
    first, = {reply["request_id"] for reply in replies}
    assert sorted(reply["deduped"] for reply in replies) == [False] + [True] * 7
    agent = tenant.connected()
    order = agent.take()
    assert tenant.ask() == first
    agent.deliver(order)
    others = [tenant.ask(**change) for change in (
        {}, {"workload": "cart"}, {"version": "v2"}, {"env": "prod"}, {"kind": "replicate"},
        {"duration_sec": 5}, {"warmup_sec": 0})]
    assert len({first, *others}) == 8


def test_a_token_that_is_missing_unknown_revoked_or_expired_is_401(hub, tenant):
    token, brief = tenant.token("capture"), tenant.token("capture", "brief", "--expires", "1s")
    unknown = (401, "the token is unknown or revoked")
    missing = hub.call("POST", CAPTURES, None, SHOP)
    assert missing.refusal == (401, "a token is needed; send it as 'Authorization: Bearer TOKEN'")
    assert (missing.json["code"], missing.headers["WWW-Authenticate"]) == ("unauthenticated", "Bearer")
    for wrong in (token[:-1], token + "0", token * 20):
        assert hub.call("POST", CAPTURES, wrong, SHOP).refusal == unknown
    assert hub.call("POST", CAPTURES, token, SHOP).status == 202
    tenant.command("token", "revoke", "capture")
    assert hub.call("POST", CAPTURES, token, SHOP).refusal == unknown
    until(lambda: hub.call("POST", CAPTURES, brief, SHOP).status == 401)
    assert hub.call("POST", CAPTURES, brief, SHOP).refusal == (401, "the token has expired")


def test_a_token_comes_in_any_header_and_in_the_query_only_to_ask(hub, tenant):
    basic = base64.b64encode(f"anyone:{tenant.admin}".encode()).decode()
    for headers in ({"Authorization": f"bearer  {tenant.admin} "}, {"Authorization": f"Basic {basic}"},
                    {"X-Witness-Token": tenant.admin}, {"x-status200-token": tenant.admin}):
        assert hub.call("GET", "/api/whoami", headers=headers).json["tenant"]["name"] == tenant.name
    assert hub.call("POST", f"{CAPTURES}?token={tenant.admin}", None, SHOP).status == 202
    assert hub.call("GET", f"{CAPTURES}?token={tenant.admin}").status == 401


def test_a_tenant_that_has_not_enabled_the_profiler_is_403(hub):
    token = hub.token(hub.tenant("cautious", enabled=False), "capture")
    assert hub.call("POST", CAPTURES, token, SHOP).refusal == (
        403, "the tenant cautious has not enabled the profiler")
    hub.admin("tenant", "enable", "cautious")
    assert hub.call("POST", CAPTURES, token, SHOP).status == 202


def test_the_21st_request_of_an_hour_is_429_and_duplicates_do_not_count(hub, tenant):
    for number in range(20):
        assert tenant.ask(version=f"v{number}") == tenant.ask(version=f"v{number}")
    reply = tenant.call("POST", CAPTURES, SHOP | {"version": "v20"})
    wait = reply.json["retry_after_seconds"]
    assert reply.refusal == (
        429, f"the limit of 20 requests an hour is reached; try again in {wait} s")
    assert 3500 < wait <= 3600 and reply.headers["Retry-After"] == str(wait)
    assert tenant.call("POST", CAPTURES, SHOP).json["deduped"]
    tenant.set("--rate", 21)
    tenant.ask(version="v20")
    assert tenant.call("POST", CAPTURES, SHOP | {"version": "v21"}).status == 429
    hub.edit("UPDATE requests SET requested_at = requested_at - 3600 WHERE tenant = ? AND version = 'v0'",
             tenant.name)
    tenant.ask(version="v21")


def test_requests_are_listed_newest_first_by_the_page_and_by_label(tenant):
    def listed(query):
        return [row["request_id"] for row in tenant.call("GET", f"{CAPTURES}?{query}").json["requests"]]

    a, b, c = tenant.ask(), tenant.ask("cart", env="prod"), tenant.ask(version="v2")
    assert (listed(""), listed("limit=2"), listed(f"before={b}")) == ([c, b, a], [c, b], [a])
    assert (listed("workload=shop"), listed("env=prod"), listed("status=failed")) == ([c, a], [b], [])
    assert tenant.call("GET", f"{CAPTURES}?limit=0").refusal == (
        400, "limit must be a whole number from 1 to 1000")
    assert tenant.call("GET", f"{CAPTURES}/nothing").refusal == (404, "there is no such request")


def test_an_admin_looks_after_the_tenant_and_each_change_is_recorded(hub, tenant):
    tenant.enrolled("node")
    made = tenant.call("POST", "/api/settings/tokens",
                       {"kind": "member", "name": "ada", "expires_in_sec": 60})
    assert made.status == 201 and made.json["expires_at"] > made.json["created_at"]
    assert hub.call("GET", "/api/whoami", made.json["token"]).json.items() >= {
        "name": "ada", "kind": "member"}.items()
    assert tenant.call("DELETE", f"/api/settings/tokens/{made.json['id']}").status == 200
    assert hub.call("GET", "/api/whoami", made.json["token"]).status == 401
    tokens = tenant.call("GET", "/api/settings/tokens")
    assert [token["state"] for token in tokens.json["tokens"]] == ["live", "live", "revoked"]
    assert made.json["token"].encode() not in tokens.body
    agent, = tenant.call("GET", "/api/settings/agents").json["agents"]
    assert tenant.call("DELETE", f"/api/settings/agents/{agent['id']}").status == 200
    assert tenant.call("PUT", "/api/settings/profiler", {"enabled": "no"}).refusal == (
        400, '"enabled" must be true or false, without quotes')
    for _ in range(2):
        assert tenant.call("PUT", "/api/settings/profiler", {"enabled": False}).json == {"enabled": False}
    assert tenant.call("POST", CAPTURES, SHOP).status == 403
    entries = tenant.call("GET", "/api/settings/audit").json["entries"]
    assert [(entry["actor"], entry["action"]) for entry in reversed(entries)] == [
        ("operator", "tenant.add"), ("operator", "profiler.enable"), ("operator", "token.add"),
        ("operator", "token.add"), ("first-agents", "agent.enroll"), ("first-admin", "token.add"),
        ("first-admin", "token.revoke"), ("first-admin", "agent.revoke"), ("first-admin", "profiler.disable")]
    assert tenant.listed("audit") == entries
    assert tenant.call("GET", "/api/settings/audit?before=3&limit=1").json["entries"] == [entries[-2]]


@pytest.mark.parametrize("body, message", [
    ({"kind": "agent", "name": "a"},
     "a token's kind is bootstrap, capture, ingest, read, member or admin, not 'agent'"),
    ({"kind": "read", "name": "operator"}, "the audit log keeps the name 'operator' for the command line"),
    ({"kind": "read", "name": "a\x1b[2J"}, "a token's name must be printable text of 1 to 255 bytes"),
    ({"kind": "read", "name": "a", "max_uses": 1}, "only a bootstrap token has a count of uses"),
])
def test_a_bad_order_for_a_token_is_refused(tenant, body, message):
    assert tenant.call("POST", "/api/settings/tokens", body).refusal == (400, message)


def test_health_and_metrics_need_no_token_and_name_nobody(alone):
    alone.capture(alone.connected("secret-node"), "v1", workload="secret-workload")
    assert alone.hub.call("GET", "/healthz").json == {"status": "ok"}
    assert alone.hub.call("HEAD", "/healthz").status == 200
    assert alone.hub.metrics().items() >= {"witness_hub_agents": 1, "witness_hub_requests_pushed_total": 1,
                                           "witness_hub_requests_failed_total": 0}.items()
    text = alone.hub.call("GET", "/metrics").body
    assert b"acme" not in text and b"secret-" not in text


def test_a_202_is_sent_only_after_the_request_has_reached_the_disk(alone):
    alone.ask(version="v0")
    command = ["strace", "-fye", "trace=fsync,fdatasync,sendto,sendmsg", "-p", str(alone.hub.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        assert "attached" in tracer.stderr.readline()
        alone.ask()
        tracer.terminate()
        trace = tracer.stderr.read()
    assert re.search(r"sync\(\d+<[^>]*/hub.db-wal>.*HTTP/1.1 202", trace, re.DOTALL), trace


def test_no_token_reaches_the_log_or_the_disk(alone):
    hub, agent = alone.hub, alone.connected()
    tokens = [alone.admin, alone.bootstrap, agent.session, alone.token("capture")]
    for token in tokens:
        for path in (f"{CAPTURES}?token={token}", f"/{token}", f"{CAPTURES}/{token}"):
            hub.call("POST", path, None, SHOP)
            hub.call("GET", path, token)
    assert alone.admin not in alone.command("token", "revoke", alone.admin, status=1).stderr
    assert "asks for shop v1" in hub.log
    files = [hub.log_path, *(path for path in hub.data_dir.rglob("*") if path.is_file())]
    assert [path for token in tokens for path in files if token[-20:].encode() in path.read_bytes()] == []
