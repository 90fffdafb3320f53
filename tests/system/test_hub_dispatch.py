"""From a request to its one outcome, with simulated agents."""
import gzip
import random

import pytest

from hub import CAPTURES, until
from hub_support import alone_fixture, hub_fixture, tenant_fixture  # noqa: F401
from profile_files import field, pprof
from simulated_agent import PROFILE, REQUESTS, result_bundle

NO_BASELINE = {"baseline": None, "mislabelled": False, "base": [], "earlier": []}
DIFF = {"verdict": "regressed", "headline": "Slower in parse.", "findings": [{"function": "parse"}]}


def ending(request):
    return request["status"], request["reason"]


def test_a_request_waits_for_an_agent_and_records_what_it_delivers(tenant):
    request_id = tenant.ask(env="prod", kind="replicate", duration_sec=7, warmup_sec=1)
    agent = tenant.connected("node")
    order = agent.take()
    assert order == {"type": "start", "id": request_id, "workload": "shop", "version": "v1", "env": "prod",
                     "kind": "replicate", "duration_sec": 7, "warmup_sec": 1}
    assert tenant.request(request_id).items() >= {"status": "running", "instance": "node"}.items()
    assert agent.deliver(order, diff=DIFF, baseline="v0").status == 200
    request = tenant.request(request_id)
    assert request.items() >= {"status": "pushed", "reason": None, "instance": "node", "diff": DIFF,
                               "requested_by": "first-admin", "verdict": "regressed"}.items()
    assert request["capture"]["axes"] == {"cpu": {"state": "complete"}}
    assert tenant.call("GET", f"{CAPTURES}/{request_id}/axes/cpu").body == PROFILE
    assert tenant.call("GET", f"{CAPTURES}/{request_id}/axes/io").refusal == (
        404, "no such request has that axis stored")


@pytest.mark.parametrize("status", ["pushed", "nothing_to_push", "failed"])
def test_the_first_result_is_the_outcome(tenant, status):
    agent, request_id = tenant.connected(), tenant.ask()
    order = agent.take()
    for result in ({"status": status, "reason": "first"}, {"status": "failed", "reason": "second"}, {}):
        assert agent.deliver(order, **result).status == 200
    assert ending(tenant.request(request_id)) == (status, "first")
    assert len(tenant.capture(agent, "v2")[1]["base"]) == (status == "pushed")


def test_only_the_first_to_accept_starts_and_a_silent_agent_stalls_nothing(tenant):
    silent, absent, first, second = (tenant.connected() for _ in range(4))
    request_id = tenant.ask()
    absent.decline(absent.expect("offer"))
    order = first.take()
    second.accept(second.expect("offer"))
    second.expect_nothing()
    assert second.deliver(order).refusal == (404, "this agent has no such request")
    assert tenant.request(request_id)["instance"] == first.instance
    assert silent.expect("offer")["id"] == request_id


def test_when_none_has_it_the_reason_says_how_many_were_asked(tenant):
    agents = [tenant.connected() for _ in range(3)]
    request_id = tenant.ask()
    for agent in agents:
        agent.decline(agent.expect("offer"))
    assert ending(tenant.outcome(request_id)) == (
        "failed", "no agent has a listed, running workload named 'shop' (3 agents asked)")


def test_a_refusal_is_the_reason_unless_another_agent_can_run_it(tenant):
    picky, other = tenant.connected("picky"), tenant.connected()
    refused = tenant.ask()
    picky.decline(picky.expect("offer"), "refused", "two unrelated processes")
    other.decline(other.expect("offer"))
    assert tenant.outcome(refused)["reason"] == "picky refused: two unrelated processes (2 agents asked)"
    tenant.ask()
    picky.decline(picky.expect("offer"), "refused", "two unrelated processes")
    picky.expect_nothing()
    other.take()


def test_a_busy_agent_is_asked_again_and_one_without_the_target_is_not(tenant):
    busy, absent = tenant.connected(), tenant.connected()
    request_id = tenant.ask()
    absent.decline(absent.expect("offer"))
    busy.decline(busy.expect("offer"), "busy")
    assert busy.take()["id"] == request_id
    absent.expect_nothing()


def test_an_agent_that_accepts_two_at_once_is_given_the_older_first(tenant):
    ids = [tenant.ask(version=version) for version in ("v1", "v2")]
    agent = tenant.connected()
    for offer in [agent.expect("offer"), agent.expect("offer")]:
        agent.accept(offer)
    assert [agent.expect("start")["id"], agent.take()["id"]] == ids


def test_a_start_that_is_declined_is_offered_again_or_fails(tenant):
    agent, request_id = tenant.connected("node"), tenant.ask()
    agent.decline(agent.take(), "busy")
    agent.decline(agent.take(), "refused", "the budget is spent")
    assert ending(tenant.outcome(request_id)) == ("failed", "node refused: the budget is spent")


def test_a_request_expires_and_says_what_it_waited_for(tenant):
    tenant.set("--request-expiry", "1s")
    assert ending(tenant.outcome(tenant.ask())) == ("failed", "expired after 1 s: no agent was connected")
    absent, _ = tenant.connected(), tenant.connected()
    request_id = tenant.ask()
    absent.decline(absent.expect("offer"))
    assert tenant.outcome(request_id)["reason"] == (
        "expired after 1 s: no agent has a listed, running workload named 'shop' "
        "(2 agents asked, 1 did not answer)")


def test_disabling_the_profiler_fails_what_is_queued(hub, tenant):
    request_id = tenant.ask()
    hub.admin("tenant", "disable", tenant.name)
    assert ending(tenant.outcome(request_id)) == ("failed", "the profiler was disabled")


def test_a_bad_result_stores_nothing_and_leaves_the_request_open(hub, tenant):
    agent, request_id = tenant.connected(), tenant.ask()
    order, path = agent.take(), f"{REQUESTS}/{request_id}/result"
    assert agent.deliver(order | {"version": "v9"}).refusal == (
        400, 'the capture\'s "version" is not that of the request')
    assert agent.deliver(order, profile=b"\x1f\x8b noise").status == 400
    assert hub.call("POST", path, agent.session, result_bundle(order)[:-1]).refusal == (
        400, "the bundle is cut short")
    assert tenant.request(request_id)["status"] == "running"
    assert agent.deliver(order).status == 200


def test_a_result_that_decodes_past_the_limit_is_refused(tenant):
    agent, _ = tenant.connected(), tenant.ask()
    order = agent.take()

    def deep(count):
        """Each sample is another stack of a million frames, which takes 4 MB once decoded."""
        samples = (field(2, field(1, b"\1" * (10**6 + extra)) + field(2, 1)) for extra in range(count))
        return gzip.compress(field(1, b"") + field(4, field(1, 1)) + field(6, b"") + b"".join(samples), 1)

    assert agent.deliver(order, profile=deep(34)).refusal == (
        413, "the request decodes to more than the limit of 128 MiB")
    assert agent.deliver(order, profile=deep(33)).status == 200


def test_the_hub_chooses_the_baseline_whichever_agent_captured_it(tenant):
    first = tenant.connected()
    head, baseline = tenant.capture(first, "v1", process="old")
    assert baseline == NO_BASELINE
    replicate, _ = tenant.capture(first, "v1", "replicate")
    assert tenant.capture(first, "v2", process="old")[1] == NO_BASELINE | {
        "baseline": "v1", "mislabelled": True}
    assert tenant.capture(first, "v2", env="prod")[1] == NO_BASELINE
    first.close()
    second = tenant.connected()
    new, baseline = tenant.capture(second, "v2")
    assert baseline == NO_BASELINE | {"baseline": "v1", "base": [head, replicate]}
    assert tenant.request(new).items() >= {"baseline": "v1", "baseline_requests": [head, replicate]}.items()
    tenant.capture(second, "v3")
    assert tenant.capture(second, "v2", "replicate")[1] == baseline | {"earlier": [new]}


def test_the_bound_on_storage_drops_the_oldest_but_never_a_current_baseline(tenant):
    def capture(version, workload="shop"):
        return tenant.capture(agent, version, workload=workload, profile=large)[0]

    def stored(ids):
        return [tenant.call("GET", f"{CAPTURES}/{one}/axes/cpu").status == 200 for one in ids]

    large = gzip.compress(pprof({("main",): [1]}, extra=field(99, random.Random(1).randbytes(200_000))))
    tenant.set("--storage", 1)
    agent = tenant.connected()
    rare = [capture("v1", "rare")]
    ids = [capture(f"v{number}") for number in range(4)]
    assert stored(rare + ids) == [True] * 5
    ids.append(capture("v4"))
    assert stored(rare + ids) == [True, False, True, True, True, True]
    ids += [capture("v5") for _ in range(4)]
    assert stored(rare + ids) == [True] + [False] * 4 + [True] * 5
    assert tenant.request(ids[0]).items() >= {"status": "pushed", "capture": None}.items()


def test_a_capture_on_deploy_is_the_agents_own_request_with_its_own_limit(hub, tenant):
    def announce(agent, request_id):
        return hub.call("POST", REQUESTS, agent.session, order | {"id": request_id})

    tenant.set("--rate", 1)
    agent, other = tenant.connected("node"), tenant.connected()
    order = {"type": "announce", "id": "one", "workload": "shop", "version": "v1", "env": "", "kind": "head",
             "duration_sec": 60, "warmup_sec": 5}
    assert [announce(agent, "one").status, announce(agent, "one").status] == [200, 200]
    assert announce(other, "one").refusal == (409, "another request has that id")
    assert [announce(agent, "two").status, announce(other, "two").status] == [429, 200]
    assert agent.deliver(order).status == 200
    assert tenant.request("one").items() >= {"status": "pushed", "requested_by": "deploy",
                                             "instance": "node"}.items()
    tenant.ask(version="v2")


def test_an_agent_that_comes_back_settles_its_requests_by_what_it_holds(tenant):
    agent, request_id = tenant.connected("node"), tenant.ask()
    order = agent.take()
    agent.connect(holding=[request_id])
    assert tenant.request(request_id)["status"] == "running"
    agent.connect()
    assert agent.deliver(order).refusal == (409, "the request already has its outcome")
    assert ending(tenant.request(request_id)) == (
        "failed", "the capture was interrupted: node reconnected without it; ask again")


def test_a_killed_hub_loses_nothing_and_waits_for_the_agent_that_is_slow_to_return(alone):
    hub, quick = alone.hub, alone.connected()
    stored, _ = alone.capture(quick, "v1")
    running, order = alone.ask(version="v2"), quick.take()
    slow = alone.connected()
    until(lambda: [agent["state"] for agent in alone.listed("agent", "list")] == ["connected"] * 2)
    queued = alone.ask("cart")
    hub.kill()
    hub.start()
    quick.connect(holding=[running])
    quick.decline(quick.expect("offer"))
    assert quick.baseline(order)["base"] == [stored]
    assert quick.deliver(order).status == 200
    # Presence is stored on the same beat that gives requests up, so two changes span a whole one.
    for count in (3, 4):
        witness = alone.connected()
        witness.decline(witness.expect("offer"))
        witness.expect_nothing()
        until(lambda: sum(row["state"] == "connected" for row in alone.listed("agent", "list")) == count - 1)
    assert slow.connect().take()["id"] == queued


def test_a_result_that_never_comes_fails_the_request(tenant):
    agent = tenant.connected("node")
    request_id = tenant.ask(duration_sec=5, warmup_sec=0)
    agent.take()
    agent.close()
    tenant.set("--request-expiry", 1)
    tenant.hub.edit("UPDATE requests SET started_at = started_at - 5 WHERE id = ?", request_id)
    assert tenant.outcome(request_id)["reason"] == "node sent no result within 1 s of the end of the capture"
