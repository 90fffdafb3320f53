"""Sessions, alerts and links: the routes behind the web page. tests/browser walks the page itself."""
import json
import time

import pytest

from hub import CAPTURES, until
from hub_support import alone_fixture, hub_fixture, tenant_fixture  # noqa: F401
from profile_store import CPU, START, timed_pprof
from test_hub_webhook import receiver_fixture  # noqa: F401

ALERT = {"function": "hot", "type": CPU, "selector": "service_name=shop", "above_percent": 40}
FROM_PAGE = {"x-witness-page": "1"}


def sign_in(hub, token, **headers):
    """The cookie as a header, and its attributes."""
    reply = hub.call("POST", "/api/session", headers={"x-witness-token": token, **headers})
    cookie, *attributes = reply.headers["Set-Cookie"].split("; ")
    return {"Cookie": cookie}, set(attributes)


def alerts(tenant):
    return tenant.call("GET", "/api/alerts").json["alerts"]


def test_a_cookie_is_secure_wherever_the_browser_uses_tls(tenant, alone):
    always = {"HttpOnly", "SameSite=Strict", "Max-Age=604800"}
    assert sign_in(alone.hub, alone.admin)[1] == always
    assert sign_in(alone.hub, alone.admin, Origin="https://proxy.example")[1] == always | {"Secure"}
    assert sign_in(tenant.hub, tenant.admin)[1] == always | {"Secure"}


def test_a_session_outlives_a_restart_but_not_its_time_its_token_or_signing_out(alone):
    hub, token = alone.hub, alone.token("read", "ada")

    def status(cookie):
        return hub.call("GET", "/api/whoami", headers=cookie).status

    first, second, admins = (sign_in(hub, each)[0] for each in (token, token, alone.admin))
    hub.stop()
    hub.start()
    assert hub.call("DELETE", "/api/session", headers=first | FROM_PAGE).status == 200
    assert [status(first), status(second)] == [401, 200]
    alone.command("token", "revoke", "ada")
    assert [status(second), status(admins)] == [401, 200]
    hub.edit("UPDATE sign_ins SET ends_at = unixepoch()")
    assert hub.call("GET", "/api/whoami", headers=admins).refusal == (
        401, "the session has ended; sign in again")


def test_a_cookie_has_its_tokens_rights_and_only_from_the_page(hub, tenant):
    def ask(headers):
        return hub.call("POST", CAPTURES, body={"workload": "shop", "version": "v1"}, headers=headers)

    cookie, refusal = sign_in(hub, tenant.admin)[0], (403, "a session works only from the hub's own page")
    assert ask(cookie).refusal == ask(cookie | FROM_PAGE | {"Sec-Fetch-Site": "same-site"}).refusal == refusal
    assert ask(cookie | FROM_PAGE).status == 202
    assert ask(sign_in(hub, tenant.token("read"))[0] | FROM_PAGE).status == 403
    assert hub.call("POST", "/api/session", headers=cookie | FROM_PAGE).status == 403
    assert hub.call("GET", "/api/whoami", cookie["Cookie"].split("=")[1]).status == 401


def test_a_file_has_the_policy_and_is_sent_once(hub):
    page = hub.call("GET", "/")
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    again = hub.call("GET", "/", headers={"If-None-Match": page.headers["ETag"]})
    assert (again.status, again.body) == (304, b"")
    assert [hub.call("GET", f"/web/{name}").status for name in ("dom.js", "assets.c")] == [200, 404]


def test_an_alert_fires_once_and_ends_only_well_under_its_threshold(hub, tenant, receiver):
    def upload(hot, cold):
        samples = [("main;hot;memcpy", hot), ("main;cold", cold)]
        assert tenant.call("POST", "/ingest?name=shop", timed_pprof(samples, time.time() - 100)).status == 200

    def check(*changes):
        hub.edit(f"UPDATE alerts SET {', '.join(['due_at = 0', 'checked_at = NULL', *changes])}")
        [alert] = until(lambda: [each for each in alerts(tenant) if each["checked_at"]])
        return alert["firing"], alert["percent"], alert["problem"]

    tenant.command("webhook", "set", receiver.origin)
    upload(50, 50)
    assert tenant.call("POST", "/api/alerts", ALERT).status == 201
    event = json.loads(receiver.posts.get(timeout=30)[2])
    assert (event["type"], event["summary"]) == (
        "alert.firing", "hot takes 50.0% of cpu in service_name=shop over 5 minutes, above 40%")
    assert check("window_sec = 60") == (True, None, "no samples in its window")
    upload(26, 74)
    assert check("window_sec = 300") == (True, 38, None)
    upload(4, 196)
    assert check() == (False, 20, None)
    assert json.loads(receiver.posts.get(timeout=30)[2])["type"] == "alert.resolved"
    assert receiver.posts.empty()


@pytest.mark.parametrize("change, words", [
    ({"function": ""}, '"function" is required'), ({"type": "cpu"}, "is not a profile type"),
    ({"above_percent": None}, '"above_percent" is required'), ({"above_percent": 100}, "above_percent"),
    ({"window_sec": 59}, "window_sec"), ({"selector": "{a=~\"(\"}"}, "the regex for a fails")])
def test_a_bad_alert_is_refused(tenant, change, words):
    status, message = tenant.call("POST", "/api/alerts", ALERT | change).refusal
    assert status == 400 and words in message
    assert alerts(tenant) == []


def test_a_tenant_has_at_most_100_alerts(alone):
    assert {alone.call("POST", "/api/alerts", ALERT).status for _ in range(100)} == {201}
    assert alone.call("POST", "/api/alerts", ALERT).refusal == (
        429, "a tenant may have 100 alerts; remove one first")
    assert len(alerts(alone)) == 100


def test_a_link_must_be_a_web_address_with_its_placeholder(tenant):
    def put(pattern):
        return tenant.call("PUT", "/api/settings/links", {"kind": "source", "pattern": pattern})

    assert put("javascript:{file}").refusal == (400, "the pattern must start with https:// or http://")
    assert put("https://git.example/").refusal == (400, "the pattern must hold {file}")
    assert len(put("https://git.example/{file}").json["links"]) == 1
    assert put("").json["links"] == []


def test_repeated_snapshots_of_live_memory_count_as_no_more_samples(tenant):
    def samples_compared(sample):
        for at in range(START - 6, START + 6):
            body = timed_pprof([("main;a", 600), ("main;b", 401)], at, [f"{sample}/count"], "space/bytes")
            assert tenant.call("POST", "/ingest?name=shop", body).status == 200
        types = tenant.call("GET", "/api/page/catalog").json["types"]
        [type_id] = [each["id"] for each in types if each["sample"] == sample]
        path = f"/api/page/comparison?type={type_id}&base_end={START * 1000 - 1}&start={START * 1000}"
        head = tenant.call("GET", path).json["about"]["diff"]["compared"][0]["head"]
        return head["runs"], head["samples"]

    assert samples_compared("alloc_objects") == (3, 6006)
    assert samples_compared("inuse_objects") == (3, 3003)
