"""Captures on deploy, scraping Go, the local port and probabilistic mode."""
import json
import os
import re
import urllib.request

import pytest

from continuous import Profile, Watcher, total
from hub import CAPTURES, Hub
from privilege import AGENT, STRANGER, actor, as_user
from privilege import host_fixture  # noqa: F401
from rig import build
from support import run

QUICK = {"deploy": {"duration_sec": 1, "warmup_sec": 0}}
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def deploy(host, version, hot="hot", folder=None, steps=("ready", "idle")):
    return host.start(host.install(actor(hot), f"apps/{folder or version}/{host.name}"), *steps,
                      env={**os.environ, "APP_VERSION": version})


def test_each_release_is_captured_once_whenever_the_agent_restarts(host):
    host.allow({"capture_on_deploy": True, "version_env": "APP_VERSION", "env": "prod"})
    old = [deploy(host, "v1", folder=folder) for folder in "ab"]
    agent = Watcher(host, settings=QUICK).start()
    agent.expect("stored in the history")
    agent.until(lambda: '"captured": true' in (agent.folder / "releases.json").read_text())
    agent.stop()

    # The agent starts with nothing new, and is killed while it captures what comes next.
    agent.start().expect("following ")
    for process in old:
        process.kill()
    service = deploy(host, "v2")
    agent.until(lambda: '"v2"' in (agent.folder / "releases.json").read_text())
    agent.kill()
    agent.start().expect("stored in the history")

    service.kill()
    deploy(host, "v2", "hot_twin", "rebuilt")
    agent.expect("stored in the history")
    agent.stop()
    history = json.loads(host.run("history", "--json", "--state-dir", agent.folder).stdout)
    history = sorted(history, key=lambda capture: capture["id"])
    assert re.fullmatch(r"v1 v2 v2\+[0-9a-f]{12}", " ".join(capture["version"] for capture in history))
    assert agent.log.count("as version 'v1'") == 1
    assert [capture["diff"] is not None for capture in history] == [False, True, True]
    assert {capture["env"] for capture in history} == {"prod"} and not agent.profiles()


def test_with_a_hub_a_deploy_is_captured_there(host, tmp_path):
    host.allow({"continuous": True, "capture_on_deploy": True, "version_env": "APP_VERSION"})
    deploy(host, "v1")
    with Hub(tmp_path) as hub:
        tenant = hub.tenant("acme")
        agent = Watcher(host, hub.url, hub.token(tenant, "bootstrap"), settings=QUICK).start()
        reader = hub.token(tenant, "read")
        request, = agent.until(lambda: hub.call("GET", CAPTURES, reader).json["requests"])
        request = hub.outcome(reader, request["request_id"])
        assert (request["workload"], request["version"], request["requested_by"], request["status"]) == (
            host.name, "v1", "deploy", "pushed")
        assert len(agent.profiles(version="v1")) > 10
        agent.stop()


def test_a_newer_list_of_releases_is_refused_by_name(host):
    host.allow({"capture_on_deploy": True})
    agent = Watcher(host)
    agent.folder.mkdir(mode=0o700)
    (agent.folder / "releases.json").write_text('{"format": 2}')
    os.chown(agent.folder, AGENT, AGENT)
    assert agent.start().last_words() == (
        f"refusing to start: {agent.folder}/releases.json: it has format 2, from a newer Witness,"
        " and this one reads format 1; if it is removed, each workload is captured once more")


def test_a_go_server_is_scraped_and_its_counts_become_deltas(host):
    program = host.install(build("served", "/usr/bin/go", "build", "-o", "{out}", "continuous/served.go",
                                 CGO_ENABLED="0"), "apps/served")
    server = host.start(program, 0)
    port = int(server.greeting)

    def allocate(count):
        LOCAL.open(f"http://127.0.0.1:{port}/allocate?{count}").close()

    allocate(500)
    agent = Watcher(host, settings={"scrape": [
        {"url": f"http://127.0.0.1:{port}", "service_name": "shop", "labels": {"version": "v9"},
         "profiles": ["heap", "goroutine", "mutex"]},
        {"url": f"http://127.0.0.1:{port}/", "service_name": "shop", "profiles": ["cpu"]}]}).start()
    agent.next_profile("alloc_objects")
    for count in (100, 200):
        allocate(count)
        agent.next_profile("alloc_objects")
    gains = agent.profiles("alloc_objects", service_name="shop", version="v9", address=f"127.0.0.1:{port}")
    counts = [total([gain], "alloc_objects", "main.allocate") for gain in gains]
    assert [count for count in counts if count] == [100, 200]
    assert gains[0].types == ["alloc_objects", "alloc_space"] and gains[0].end_ns == gains[1].start_ns
    assert total([agent.next_profile("inuse_space")], "inuse_space", "main.allocate") == 80 * 4096
    assert total([agent.next_profile("goroutine")], "goroutine", "main.spin") == 1
    assert total(agent.until(agent.profiles), function="main.spin") > 0
    assert not agent.profiles("contentions")

    server.kill()
    assert "of shop: " in agent.expect("cannot scrape /debug/pprof/heap")
    host.start(program, port)
    allocate(30)
    agent.next_profile("alloc_objects")
    agent.next_profile("alloc_objects")
    assert total(agent.profiles("alloc_objects"), "alloc_objects", "main.allocate") in (300, 330)
    assert "scraping shop works again" in agent.log


def test_the_port_shows_profiles_only_to_readers_who_call_it_by_its_own_name(host):
    host.allow({"continuous": {"hz": 499}})
    for hot in ("hot", "hot_twin"):
        deploy(host, hot, hot, steps=("ready", "spin"))
    settings = {"listen": "127.0.0.1:0", "exporters": []}
    agent = Watcher(host, settings=settings).start()
    url = agent.expect("latest profiles and metrics: ").split()[-1]

    def get(path, *options, user=0):
        done = run(*as_user(user), "curl", "-q", "-sS", "--noproxy", "*", "-w", "%{http_code}",
                   *options, url + path)
        return int(done.stdout[-3:]), done.stdout[:-3].strip()

    def names(path):
        return set(Profile(LOCAL.open(url + path).read()).text) & {"hot", "hot_twin"}

    listed = agent.until(lambda: json.loads(get("/profiles")[1])["profiles"][1:])[0]
    assert (listed["axis"], listed["labels"]["service_name"]) == ("cpu", host.name)
    agent.until(lambda: names(f"/profiles/cpu?service_name={host.name}") == {"hot", "hot_twin"})
    agent.until(lambda: names("/profiles/cpu?replica=1") == {"hot_twin"})
    assert get("/profiles/cpu?replica=2") == (
        404, "no recent profile has that axis and those labels; /profiles lists what there is")

    status, metrics = get("/metrics", user=STRANGER)
    assert status == 200
    assert f'_profiles_total{{service_name="{host.name}",axis="cpu",state="complete"}} ' in metrics
    assert get("/profiles", user=AGENT)[0] == 200
    for path in ("/profiles", "/profiles/cpu"):
        assert get(path, user=STRANGER) == (
            403, f'uid {STRANGER} may not read profiles; an administrator can add it to "reader_uids"')
    for name, status in [("localhost:80", 200), ("localhost.example.test", 421), ("example.test", 421)]:
        assert {get(path, "-H", f"Host: {name}")[0] for path in ("/profiles", "/metrics")} == {status}
    assert get("/metrics", "-X", "POST") == (405, "only GET is served here")

    agent.configure(reader_uids=[STRANGER], **settings)
    agent.reload()
    agent.until(lambda: get("/profiles", user=STRANGER)[0] == 200)


def test_probabilistic_mode_runs_ptop_only_when_the_host_is_chosen(host):
    host.allow({"continuous": True})
    host.start_service("ready", "idle")
    agent = Watcher(host, settings={"probabilistic": {"percent": 0, "of": "hosts"}}).start()
    assert agent.expect("this host is ") == "this host is not among the 0% that profile"
    assert not agent.children()
    agent.configure(probabilistic={"percent": 100, "of": "intervals", "interval_sec": 1})
    agent.reload()
    agent.next_profile()


@pytest.mark.parametrize("settings, message", [
    ({"exporters": []}, "there is nothing to do"),
    ({"listen": "0.0.0.0:7071"}, '"listen" must be an IPv4 loopback address and a port')])
def test_settings_that_cannot_work_stop_the_boot(host, settings, message):
    host.allow({"continuous": True})
    assert message in Watcher(host, settings=settings).start().last_words()
