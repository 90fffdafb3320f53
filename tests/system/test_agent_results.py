"""From a capture to the hub: the outcome, the diff against the hub's baseline, and the spool between them."""
import gzip

import pytest

from agent import use_stand_in
from capture_support import memory_cgroup  # noqa: F401
from control_plane import bundle, plane_fixture  # noqa: F401
from privilege import AGENT, eventually, host_fixture  # noqa: F401

DOWN = (503, "down for now")


def baseline(captures, mislabelled=False, earlier=()):
    return 200, bundle({"baseline": "v1", "mislabelled": mislabelled, "base_count": len(captures)},
                       [*captures, *earlier])


def outcome(result):
    return result["status"], result["reason"]


def test_a_capture_is_compared_with_the_baseline_that_the_hub_supplies(host, plane):
    agent = plane.agent().start()
    tunnel = plane.connect()
    request_id = tunnel.start(env="prod")
    first = plane.result()
    [(meta, axes)] = first["captures"]
    assert (first["id"], outcome(first), first["diff"]) == (request_id, ("pushed", ""), None)
    assert list(axes) == ["cpu"]
    assert [meta[key] for key in ("workload", "version", "env", "kind")] == [host.name, "v1", "prod", "head"]
    process = meta["target"]["identity"]
    assert plane.calls[-2][1] == f"/api/agents/requests/{request_id}/baseline?process={process}"

    use_stand_in(host, capture="start(7); finish_all(SLOW)")
    plane.replies["baseline"] = baseline(first["captures"])
    tunnel.start(version="v2")
    second = plane.result()
    [finding] = second["diff"]["findings"]
    assert (second["baseline"], finding["function"], finding["confirmed"]) == ("v1", "validate", False)
    agent.expect("pushed: regressed against version 'v1': validate")

    plane.replies["baseline"] = baseline(first["captures"], earlier=second["captures"])
    tunnel.start(version="v2", kind="replicate")
    assert plane.result()["diff"]["findings"][0]["confirmed"]

    plane.replies["baseline"] = baseline([], mislabelled=True)
    tunnel.start(version="v3")
    early = plane.result()
    assert (early["mislabelled"], early["diff"]["verdict"]) == (True, "inconclusive")


@pytest.mark.parametrize("reply, reason", [
    ((200, b"<html>"), "the body is not a bundle"),
    ((200, b"WtnB\2\0\0\0"), "the bundle has format 2, and this witness reads format 1: upgrade witness"),
    ((500, "damaged"), "answered HTTP 500: damaged"),
])
def test_a_baseline_that_cannot_be_had_does_not_cost_the_capture(plane, reply, reason):
    plane.replies["baseline"] = reply
    plane.agent().start()
    plane.connect().start()
    result = plane.result()
    assert (result["status"], result["diff"], len(result["captures"])) == ("pushed", None, 1)
    assert result["reason"].startswith("cannot compare with the prior version: ")
    assert result["reason"].endswith(reason)


def test_a_capture_that_goes_wrong_fails_with_its_reason_and_is_never_pushed(host, plane):
    plane.agent().start()
    tunnel = plane.connect()
    for script, reason in [
        ("start(); close(); axis()", "collector (ptop) exited with status 0 before it finished"),
        ("start(); os.kill(os.getpid(), 9)", "collector (ptop) was killed by SIGKILL before it finished"),
        ("send(FAILED, 'the target exited'); sys.exit(1)", "the target exited"),
        ("start(); finish_all(ending=BY_EXIT)", "shop (pid 4242) exited 2.0 s into a window of 5 s"),
    ]:
        use_stand_in(host, capture=script)
        tunnel.start()
        result = plane.result()
        assert (outcome(result), result["captures"]) == (("failed", reason), [])


def test_an_oom_kill_is_the_reason_and_the_agent_lives_on(host, plane, cgroup):
    use_stand_in(host, capture="start(); hog = b'x' * 2**28")
    agent = plane.agent().start(wrapper=cgroup)
    try:
        tunnel = plane.connect()
        tunnel.start()
        status, reason = outcome(plane.result())
        assert status == "failed" and reason.startswith(
            "collector (ptop) was killed by SIGKILL — OOM kill recorded in the container cgroup "
            "(memory limit 48 MiB")
        use_stand_in(host)
        tunnel.start()
        [(meta, _)] = plane.result()["captures"]

        bomb = gzip.compress(bytes(200 * 2**20), 1)
        plane.replies["baseline"] = baseline([(meta, {"cpu": bomb})])
        tunnel.start(version="v2")
        status, reason = outcome(plane.result())
        assert status == "pushed" and "the comparison was killed by SIGKILL — OOM kill recorded" in reason
    finally:
        agent.stop()


def test_results_outlive_the_hub_and_the_agent_and_arrive_in_order(plane):
    plane.replies["result"] = DOWN
    agent = plane.agent().start()
    tunnel = plane.connect()
    ids = [tunnel.start(version=version) for version in ("v1", "v2", "v3")]
    agent.expect("its result stays in the spool: ")
    eventually(lambda: list(agent.spooled()) == ids)
    agent.kill()
    with agent.spooled()[ids[1]].open("r+b") as file:
        file.write(b"damage")

    plane.replies["result"] = (200, b"{}")
    assert agent.start().expect("spool") == "results waiting in the spool: 3"
    assert plane.connect().hello["holding"] == ids
    results = {result["id"]: outcome(result) for result in (plane.result() for _ in ids)}
    assert [request_id for request_id in results if request_id != ids[1]] == [ids[0], ids[2]]
    assert [results[request_id] for request_id in ids] == [
        ("pushed", ""), ("failed", "the agent could not keep the result: its file in the spool is damaged"),
        ("pushed", "")]
    eventually(lambda: not agent.spooled())


def test_a_full_spool_drops_the_oldest_and_tells_the_hub(plane):
    plane.replies["result"] = DOWN
    agent = plane.agent().start()
    first = plane.connect().start()
    content = eventually(agent.spooled)[first].read_bytes()
    agent.kill()
    for number in range(2, 33):
        path = agent.folder / "results" / f"{number:016x}-copy.{number}"
        path.write_bytes(content)
        path.chmod(0o644)

    agent.start()
    tunnel = plane.connect()
    assert tunnel.hello["holding"] == [first]
    last = tunnel.start()
    assert agent.expect("dropped") == f"request {first}: its result is dropped: the spool is full"
    eventually(lambda: len(agent.spooled()) == 32 and last in agent.spooled())
    plane.replies["result"] = (200, b"{}")
    results = {result["id"]: outcome(result) for result in (plane.result() for _ in range(33))}
    assert results.pop(first) == ("failed", "the agent could not keep the result: the spool is full")
    assert set(results.values()) == {("pushed", "")} and list(results)[-1] == last


def test_a_full_disk_is_the_reason(host, plane):
    agent = plane.agent()
    host.mounts.append(f"mkdir -p {agent.folder} && "
                       f"mount -t tmpfs -o size=64k,mode=700,uid={AGENT} tmpfs {agent.folder}")
    use_stand_in(host, capture=f"start(); os.system('cat /dev/zero >{agent.folder}/filler 2>&-')\n"
                               "    finish_all()")
    agent.start()
    plane.connect().start()
    assert outcome(plane.result()) == ("failed", "the agent could not keep the result: cannot write to "
                                       f"{agent.folder}/results: No space left on device")


def test_a_result_that_the_hub_refuses_does_not_block_the_next(plane):
    replies = [(200, b"{}"), (413, "too large"), (404, "it has expired"), (409, b"")]
    plane.replies["result"] = replies.pop
    agent = plane.agent().start()
    tunnel = plane.connect()
    _, _, last = tunnel.start(), tunnel.start(), tunnel.start()
    agent.expect("the hub already has its outcome, so the result leaves the spool")
    assert agent.expect("the hub does not want its result, which is dropped").endswith("it has expired")
    result = plane.result()
    assert (result["id"], outcome(result)) == (
        last, ("failed", f"the hub would not take the capture: {plane.url} answered HTTP 413: too large"))


def test_a_proxys_404_costs_no_result(plane):
    plane.replies["result"] = [(200, b"{}"), (404, b"404 page not found")].pop
    plane.agent().start()
    request = plane.connect().start()
    assert plane.result()["id"] == request


def test_a_result_that_the_hub_puts_off_does_not_block_the_next(plane):
    plane.replies["result"] = lambda: (429, b"") if "/first/" in plane.calls[-1][1] else (200, b"{}")
    agent = plane.agent().start()
    tunnel = plane.connect()
    tunnel.start(id="first")
    assert tunnel.start() == plane.result()["id"] and "first" in agent.spooled()
    plane.replies["result"] = (200, b"{}")
    assert plane.result()["id"] == "first"
