"""The hub's page, walked as a person would."""
import contextlib
import functools
import gzip
import http.server
import threading
import time

import pytest
import rig
import storefront
from agent import Agent
from hub import CAPTURES, until
from hub_support import Tenant, tenant_fixture  # noqa: F401
from privilege import host_fixture  # noqa: F401
from profile_files import pprof
from profile_store import CPU, read_pprof
from selenium.webdriver import ActionChains, Keys
from storefront import COMPILE, COUPON, SPANS, TRACE
from visitor import Visitor

MARKUP = "<img src=x onerror=alert(1)><b>`bold`</b>"
NEW_CODE = f"of CPU time goes to {COMPILE}, reached from your {COUPON}."


@pytest.fixture(scope="module")
def shop(hub):
    with contextlib.closing(Tenant(hub, "shop")) as tenant:
        tenant.deployed = storefront.fill(tenant)
        yield tenant


@pytest.fixture
def visitor(browser, hub):
    return Visitor(browser, hub)


def test_a_deploy_goes_from_the_form_to_a_confirmed_verdict(visitor, tenant, host):
    def deploy(number):
        program = rig.build(f"checkout{number}", "gcc", "-O2", "-g", f"-DRELEASE={number}", "-o", "{out}",
                            "../../demo/checkout.c")
        return host.start(host.install(program, f"apps/v{number}/{host.name}"), ready=False)

    def ask(version):
        visitor.choose("seconds", "5 seconds").submit(workload=host.name, version=version, env="prod")

    agent = Agent(host, tenant.hub.url, tenant.bootstrap, tenant=tenant.name).start()
    old = deploy(1)
    visitor.sign_in(tenant.token("member", "ada"))
    assert f"RUNNER_TENANT={tenant.name} RUNNER_ENROLL_URL={tenant.hub.url} " in visitor.text(".empty")
    agent.expect("connected to")
    ask("v1")
    visitor.wait_for("The first version", ".log")
    old.kill()
    deploy(2)
    ask("v2")
    visitor.wait_for("▲ regressed", ".log")
    assert visitor.texts(".log tr:first-child td")[2:4] == ["ada", agent.name]

    visitor.click(f"{host.name} v2 in prod")
    assert "validate_coupon" in visitor.text("h1.regressed")
    for words in ("Not confirmed", "Noise floor", "Measured with"):
        assert words in visitor.text(".verdict")
    visitor.click("validate_coupon", ".findings")
    assert "checkout.c:" in visitor.text(".panel") and "→" in visitor.text(".panel dl")
    visitor.click("Close").find(".tabs [name=alloc]").click()
    assert visitor.settle().text("main .tabs [aria-current]").startswith("Allocations")
    visitor.click("Ask for a replicate").wait_for("onfirmed: ", ".verdict > p")
    assert "Replicate · Against v1" in visitor.text(".title")
    assert "confirmed" in visitor.text(".findings li p:last-child").split(" · ")


@pytest.mark.parametrize("missing, words", [([], "full instrumentation"), (["heap"], "8 of 9 probes")])
def test_a_capture_names_its_missing_probes_and_axes(visitor, tenant, missing, words):
    request_id, _ = tenant.capture(tenant.connected(), "v1", meta={
        "probes": {"attached": 9 - len(missing), "requested": 9,
                   "missing": [{"name": name, "reason": MARKUP} for name in missing]},
        "axes": {"cpu": {"state": "complete"}, "inuse": {"state": "unavailable", "reason": MARKUP}}})
    visitor.sign_in(tenant.admin, "capture", id=request_id)
    assert visitor.text("h1") == "100% of samples goes to your serve."
    assert visitor.text(".probes strong") == words
    assert visitor.texts(".probes li") == [f"Missing {name}: {MARKUP}" for name in missing]
    assert visitor.click("Live memory").text(".empty") == f"This was not measured\n{MARKUP}."


def test_explore_says_where_the_time_goes_and_its_url_shows_the_same(visitor, shop):
    visitor.sign_in(shop.token("read"), "explore")
    assert visitor.text("h1").endswith(NEW_CODE)
    assert visitor.texts(".services a") == ["checkout", "pricing"] and visitor.texts(".marks a") == ["v42"]

    bars = visitor.find(".bars")
    ActionChains(visitor.browser, duration=0).move_to_element_with_offset(bars, -400, 0).click_and_hold() \
        .move_by_offset(300, 0).release().perform()
    assert "(*decodeState).object, reached from your main.parseOrder" in visitor.settle().text("h1")
    visitor.browser.back()
    visitor.settle().choose("label", "env").wait_for("canary", "[name=value]").choose("value", "prod")

    visitor.find(".flame").send_keys(Keys.DOWN * 5, Keys.ENTER, "/", "main.")
    visitor.find("[name=own]").click()
    seen = visitor.detail(), visitor.functions(), visitor.text(".found"), visitor.text(".chip")
    assert seen[0][0] == COUPON and "main.idle" not in seen[1]
    link = visitor.copied("Copy link")
    assert "from=" in link and "last=" not in link
    visitor.visit(link)
    assert (visitor.detail(), visitor.functions(), visitor.text(".found"), visitor.text(".chip")) == seen


def test_explore_offers_only_types_with_data_and_leads_out_of_an_empty_range(visitor, shop):
    visitor.sign_in(shop.admin, "explore", service="pricing", type=CPU, last=60)
    assert "pricing has no CPU time" in visitor.text(".empty")
    visitor.click("Show the hour up to then").choose("last", "Last hour")
    assert visitor.texts("[name=type] option") == ["CPU time", "Live memory"]
    assert "3.00 MiB on average, from 2 uploads" in visitor.choose("type", "Live memory").text(".answer")
    assert visitor.choose("service", "checkout").texts("[name=type] option") == ["CPU time"]


def test_the_timeline_and_the_panel_work_by_keyboard(visitor, shop):
    visitor.sign_in(shop.admin, "explore", service="checkout")
    visitor.find(".bars").send_keys(Keys.END, Keys.SHIFT, Keys.LEFT * 9, Keys.NULL, Keys.ENTER)
    assert "from=" in visitor.settle().browser.current_url and visitor.texts(".marks a") == []
    visitor.find(".flame").send_keys(Keys.DOWN * 5, "i")
    assert visitor.text(".panel h2") == COUPON
    visitor.press(Keys.ESCAPE)
    assert not visitor.find(".panel").is_displayed()
    assert visitor.browser.switch_to.active_element == visitor.find(".flame")


def test_compare_names_the_culprit_in_each_way_and_nothing_within_a_version(visitor, shop):
    def verdict():
        return visitor.find("h1").get_attribute("class"), visitor.texts(".findings button")[:1]

    visitor.sign_in(shop.admin, "explore", service="checkout").click("v42", ".marks")
    assert verdict() == ("regressed", [COUPON])
    for words in ("Before: v41", "After: v42", "cut into 3 runs", "Noise floor"):
        assert words in visitor.text(".verdict")
    assert visitor.functions()[0] == COUPON
    visitor.choose("with", "Two versions").choose("version", "v41")
    assert verdict() == ("improved", [COUPON])
    assert f"{COUPON} grew from" in visitor.choose("with", "The same time yesterday").text(".episode")
    visitor.choose("last", "Last 15 minutes")
    assert verdict() == ("regressed", [COUPON])
    assert "There is no CPU time from" in visitor.choose("with", "The same time last week").text(".empty")
    for start, expected in ((shop.deployed, ("regressed", [COUPON])),
                            (shop.deployed - 900, ("unchanged", []))):
        visitor.open("compare", service="checkout", until=(start + 899) * 1000, **{"from": start * 1000})
        assert verdict() == expected and visitor.texts(".episode") == []


def test_a_functions_panel_links_copies_and_alerts(visitor, shop):
    visitor.sign_in(shop.admin, "settings").submit(pattern="https://git.example/{version}/{file}#L{line}")
    visitor.open("explore", service="checkout").click(COUPON, "h1")
    assert visitor.texts(".panel .ranking button") == [
        "main.handleOrder", "regexp.MustCompile", "regexp.(*Regexp).MatchString"]
    assert visitor.find(".panel a").get_attribute("href") == "https://git.example/v42/app.go#L7"
    assert 40 < float(visitor.text(".panel .timeline output").split()[1].rstrip("%.")) < 55
    visitor.click("Highlight in the graph")
    assert visitor.functions() == [COUPON]

    evidence = visitor.copied("Copy as Markdown")
    assert evidence.startswith(f"### `{COUPON}` in checkout\n") and "- `regexp.MustCompile`: " in evidence
    assert f"- Total: {visitor.text('.found').removeprefix('Matched: ')}\n" in evidence

    visitor.choose("window", "15 minutes").submit(above="30")
    assert "Nothing is sent until a webhook is set" in visitor.text(".panel")
    until(lambda: shop.call("GET", "/api/alerts").json["alerts"][0]["firing"])
    assert "▲ firing" in visitor.click("See all alerts").text(".listing")
    assert "No alerts yet" in visitor.confirm("Remove", COUPON).text()


def test_one_upload_is_drawn_compared_and_downloaded(visitor, shop):
    visitor.sign_in(shop.admin, "profiles", service="checkout").find(".listing tr:nth-child(3) a").click()
    assert visitor.settle().text("h1").endswith(NEW_CODE)
    download = bytes(visitor.browser.execute_async_script(
        "fetch(document.querySelector('[download]').href).then(reply => reply.bytes())"
        ".then(bytes => arguments[0]([...bytes]))"))
    assert set(read_pprof(download)["cpu/nanoseconds"]) == set(storefront.WORSE)
    baselines = visitor.texts("[name=baseline] option")
    visitor.choose("baseline", next(text for text in baselines if "v41" in text))
    assert COUPON in visitor.text("h1.regressed")


def test_a_trace_or_spans_open_just_their_samples(visitor, shop):
    def own_leaves(ids):
        visitor.open("profiles").submit(ids=ids)
        return sorted(set(visitor.functions()) & {"main.priceOrder", "main.saveOrder", "main.idle"})

    shop.call("PUT", "/api/settings/links", {"kind": "trace", "pattern": "https://traces.example/{trace}"})
    visitor.sign_in(shop.admin)
    assert own_leaves(SPANS[0]) == ["main.priceOrder"]
    assert own_leaves(", ".join(SPANS)) == own_leaves(TRACE.upper()) == ["main.priceOrder", "main.saveOrder"]
    assert f"checkout, trace {TRACE}: 100.00 ms." in visitor.text(".answer")
    assert visitor.find(".outside").get_attribute("href") == f"https://traces.example/{TRACE}"
    assert own_leaves("ab" * 16) == [] and "No samples carry that id" in visitor.text()
    assert visitor.submit(ids="xyz").text(".refusal") == "A trace id is 32 hex digits, and a span id 16."


def test_an_admin_looks_after_the_tenant(visitor, tenant):
    tenant.connected("node-7")
    tenant.call("PUT", "/api/settings/profiler", {"enabled": False})
    visitor.sign_in(tenant.admin).click("Enable it in Settings").click("Enable the profiler")
    token = visitor.submit(name="grace").text(".secret pre")
    assert tenant.hub.call("GET", "/api/whoami", token).json["tenant"]["enabled"]
    visitor.wait_for("grace", "td").confirm("Revoke", "grace").confirm("Revoke", "node-7").submit(kept="30")
    assert tenant.hub.call("GET", "/api/whoami", token).status == 401
    assert tenant.listed("agent", "list")[0]["state"] == "revoked"
    assert "Profiles are kept for 30 days" in visitor.text()
    assert visitor.texts(".part:last-child td:nth-child(3)")[:4] == [
        "profiles.retention", "agent.revoke", "token.revoke", "token.add"]


def test_a_reader_is_told_what_to_do_and_offered_no_changes(visitor, tenant):
    visitor.sign_in(tenant.token("read"))
    assert visitor.texts("main form") == [] and "Settings" not in visitor.text(".masthead")
    assert "--kind admin" in visitor.open("settings").text(".command")
    for view in ("explore", "compare", "profiles"):
        assert f"--tenant {tenant.name} --kind ingest" in visitor.open(view).text(".command")
    assert "There is no such view." in visitor.open("nowhere").text()


def test_markup_stays_text(visitor, tenant):
    agent = tenant.connected()
    failed = tenant.ask(MARKUP, MARKUP)
    agent.deliver(agent.take(), status="failed", reason=MARKUP)
    captured, _ = tenant.capture(agent, MARKUP, profile=gzip.compress(pprof({("main", MARKUP): [7]})))
    storefront.send(tenant, "%3Cb%3E%22%5C", [(f"main;{MARKUP}", 7, {"region": MARKUP})], time.time() - 5)
    tenant.call("POST", "/api/alerts", {"function": MARKUP, "type": CPU, "above_percent": 5})
    visitor.sign_in(tenant.token("admin", MARKUP))
    for view, params, selector in [
            ("deploys", {}, ".log tr:last-child td:nth-child(2)"), ("capture", {"id": failed}, "h1"),
            ("capture", {"id": captured}, "h1"), ("explore", {"where": f"region={MARKUP}"}, "h1"),
            ("profiles", {}, ".listing"), ("alerts", {}, "td"), ("settings", {}, "main"),
            ("explore", {"fn": MARKUP}, ".panel h2")]:
        assert MARKUP in visitor.open(view, **params).text(selector)
        assert visitor.texts("main img, b") == []
    assert visitor.copied("Copy as Markdown").startswith(f'### `` {MARKUP} `` in \\<b\\>"\\\\\n')


def test_the_policy_stops_markup_scripts_and_other_hosts(visitor, tenant):
    visitor.sign_in(tenant.admin)
    refused = visitor.browser.execute_async_script("""
        const [elsewhere, done] = arguments, seen = [];
        document.addEventListener('securitypolicyviolation', event =>
            seen.push(event.effectiveDirective) === 3 && done(seen.sort()));
        try { document.body.innerHTML = '<i>'; } catch {}
        document.body.setAttribute('style', 'color: red');
        fetch(elsewhere).catch(() => {});""", f"http://localhost:{tenant.hub.port}/healthz")
    assert refused == ["connect-src", "require-trusted-types-for", "style-src-attr"]
    assert visitor.browser.get_log("browser")


def test_a_session_is_hidden_from_scripts_and_ends_with_its_token(visitor, tenant):
    token = tenant.token("member", "ada")
    assert visitor.sign_in(token + "0", "alerts").text(".refusal") == "The token is unknown or revoked."
    assert "No alerts yet" in visitor.submit(token=f" {token} ").text()
    [cookie] = visitor.browser.execute_cdp_cmd("Network.getAllCookies", {})["cookies"]
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict") and cookie["value"] not in token
    assert visitor.browser.execute_script("return localStorage.length + sessionStorage.length") == 0
    assert visitor.click("Sign out").text("h1") == "Sign in"
    visitor.sign_in(token)
    tenant.command("token", "revoke", "ada")
    visitor.wait_for("Sign in", "h1")


@pytest.mark.parametrize("site, status", [("127.0.0.1", "permission_denied"),
                                          ("localhost", "unauthenticated")])
def test_another_site_cannot_post_with_the_session(visitor, tenant, tmp_path, site, status):
    """Another port is the same site to a cookie, and so gets further."""
    (tmp_path / "favicon.ico").touch()
    (tmp_path / "index.html").write_text(
        f"""<form method=post enctype=text/plain action="{tenant.hub.url}{CAPTURES}">
        <input name='{{"workload": "shop", "version": "' value='"}}'><button>Go</button></form>""")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    visitor.sign_in(tenant.admin)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        visitor.browser.get(f"http://{site}:{server.server_port}/")
        visitor.find("button").click()
        until(lambda: visitor.browser.current_url.endswith(CAPTURES) and visitor.texts("pre"))
        server.shutdown()
    assert status in visitor.texts("pre")[0]
    assert tenant.call("GET", CAPTURES).json["requests"] == []


def test_every_view_fits_a_narrow_dark_window(visitor, shop):
    shop.ask("a-workload-with-a-very-long-name" * 3)
    visitor.emulate(360, "dark")
    visitor.sign_in(shop.admin)
    for view, params in [("deploys", {}), ("compare", {}), ("profiles", {}), ("profile", {"trace": TRACE}),
                         ("settings", {}), ("explore", {"fn": COUPON})]:
        visitor.open(view, **params)
        assert visitor.browser.execute_script("return document.documentElement.scrollWidth") <= 360, view
    assert max(visitor.colour_at(0.9, 0)[:3]) < 128
    visitor.emulate(360, "light")
    until(lambda: min(visitor.colour_at(0.9, 0)[:3]) > 128)
