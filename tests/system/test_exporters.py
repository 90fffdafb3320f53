"""The agent's exporters lose nothing to a server that is down, and say what they give up."""
import pytest

from continuous import Watcher, gaps_ns, total
from hub import Hub
from privilege import host_fixture  # noqa: F401
from profile_store import CPU, Tenant
from receivers import receiving, totals
from support import witness

DOWN = (503, {}, b"")


def watch(host, *exporters, **options):
    """The folder exporter, which comes first, gives what there was to send."""
    host.allow({"continuous": {"hz": 499}})
    host.start_service("ready", "spin")
    folder = {"type": "folder", "path": str(host.root / "home" / "exported")}
    return Watcher(host, settings={"exporters": [folder, *exporters]}, **options).start()


def token_file(host, text):
    path = host.root / "ingest-token"
    path.write_bytes(text.encode())
    path.chmod(0o644)
    return str(path)


def cpu_ns(server):
    return sum(totals(server.stored())["cpu:nanoseconds"].values())


def test_every_server_gets_every_window_through_an_outage_and_a_restart(host):
    with receiving("pyroscope") as down, receiving("parca") as parca, receiving("otlp") as otlp:
        down.usual_reply = DOWN
        agent = watch(host, *({"type": server.kind, "url": server.url} for server in (down, parca, otlp)))
        assert agent.expect("exporter pyroscope") == (
            f"exporter pyroscope failed, and will try again (1 so far): {down.url} answered HTTP 503")
        agent.until(lambda: len(parca.stored()) >= 4)
        agent.stop()
        assert set(gaps_ns(agent.profiles())) == {0}
        down.usual_reply = (200, {}, b"")
        agent.start().next_profile()
        agent.stop()
    assert cpu_ns(down) == cpu_ns(parca) == cpu_ns(otlp) == total(agent.profiles(), "cpu") > 0
    assert agent.log.count("exporter pyroscope failed") == 1


def test_a_hub_gives_back_what_was_sent_as_push_as_otlp_and_from_a_folder(host, tmp_path):
    with Hub(tmp_path) as hub:
        pushed, otlp, carried = Tenant(hub), Tenant(hub), Tenant(hub)
        agent = watch(host, {"type": "hub", "url": hub.url, "token_file": token_file(host, pushed.sender)},
                      {"type": "otlp", "url": hub.url, "token_variable": "TOKEN"}, TOKEN=otlp.sender)
        agent.busy_profile()
        agent.stop()
        witness("push", "--to", hub.url, agent.exported, env={"WITNESS_TOKEN": carried.sender})
        for tenant in (pushed, otlp, carried):
            assert tenant.totals()[CPU] == total(agent.profiles(), "cpu")
            assert tenant.values("service_name") == [host.name]


def test_retry_after_is_obeyed_and_a_replaced_token_is_picked_up(host):
    with receiving("pyroscope", [(429, {"Retry-After": 1}, b"")]) as server:
        agent = watch(host, {"type": "pyroscope", "url": server.url, "headers": {"X-Scope-OrgID": "shop"},
                             "token_file": token_file(host, "\ufeffold\r\n")})
        agent.expect("HTTP 429")
        token_file(host, "new\n")
        agent.expect("exporter pyroscope works again")
        agent.stop()
    first, second = server.requests[:2]
    assert second.at - first.at >= 1 and second.body == first.body
    assert [request.headers["Authorization"] for request in (first, second)] == ["Bearer old", "Bearer new"]
    assert first.headers["X-Scope-OrgID"] == "shop"


def test_one_profile_that_the_server_cannot_take_holds_up_no_other(host):
    with receiving("pyroscope", [(400, {}, b'{"message": "too old"}'), (500, {}, b"")]) as server:
        agent = watch(host, {"type": "pyroscope", "url": server.url})
        assert agent.expect("refused").endswith(f"(1 so far): {server.url} answered HTTP 400: too old")
        agent.until(lambda: len(server.requests) >= 5)
        agent.stop()
    refused, stumbled, *later = (request.body for request in server.requests)
    assert refused not in later and later.count(stumbled) == 1


def test_a_full_folder_loses_its_oldest_profiles_and_nothing_else(host):
    agent = watch(host)
    agent.next_profile()
    agent.stop()
    for name in ("19990101T000000Z-old-x-0.json", "19990101T000000Z-old-x-0.pb.gz", "notes.json"):
        (agent.exported / name).write_bytes(b"x" * 600_000)
    kept = {path for path in agent.exported.iterdir() if "-old-" not in path.name}
    agent.configure(exporters=[{"type": "folder", "path": str(agent.exported), "max_mb": 1}])
    assert agent.start().expect("exporter folder") == (
        'exporter folder removed its oldest profiles (1 so far): the folder is at "max_mb"')
    assert kept < set(agent.exported.iterdir()) and not list(agent.exported.glob("*-old-*"))


@pytest.mark.parametrize("exporters, message", [
    ([{"type": "hub", "url": "https://127.0.0.1"}], 'a hub needs a token: give "token_file"'),
    ([{"type": "parca"}], '"url" is missing'),
    ([{"type": "otlp", "url": "http://127.0.0.1", "token": "secret"}], 'unknown key "token"'),
    ([{"type": "otlp", "url": "http://127.0.0.1", "token_variable": "UNSET"}], "is not set"),
    ([{"type": "folder", "path": "profiles"}], '"path" must be an absolute path'),
    ([{"type": "otlp", "url": "http://127.0.0.1"}] * 2, 'another is called otlp; give each a "name"')])
def test_an_exporter_that_cannot_work_stops_the_boot(host, exporters, message):
    host.allow({"continuous": True})
    words = Watcher(host, settings={"exporters": exporters}).start().last_words()
    assert f"exporters[{len(exporters) - 1}]: " in words and message in words and "secret" not in words
