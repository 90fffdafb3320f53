"""`witness request`, against a real hub and a simulated agent."""
import contextlib
import json
import subprocess

import pytest

from hub import CAPTURES
from hub_support import alone_fixture, hub_fixture, tenant_fixture  # noqa: F401
from support import BUILD, witness

SHOP = ["--workload", "shop", "--version", "v2"]
REGRESSED = {"diff": {"verdict": "regressed", "headline": "Slower in parse."}, "baseline": "v1"}
UNCHANGED = {"diff": {"verdict": "unchanged", "headline": "No change."}, "baseline": "v1"}


def environment(tenant, **tokens):
    return {"RUNNER_CA_FILE": str(tenant.hub.ca_file or ""), "WITNESS_TOKEN": tenant.admin} | tokens


def request(tenant, *words, status=0, **tokens):
    return witness("request", "--hub", tenant.hub.url, *words, status=status,
                   env=environment(tenant, **tokens))


@contextlib.contextmanager
def waiting(tenant, *words, **tokens):
    with subprocess.Popen([BUILD / "witness", "request", "--hub", tenant.hub.url, *SHOP, *words], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          env=environment(tenant, **tokens)) as process:
        try:
            yield process
        finally:
            process.kill()


def test_without_wait_it_prints_the_id(tenant):
    words = [*SHOP, "--env", "prod", "--kind", "replicate", "--duration", 9, "--warmup", 0]
    request_id = request(tenant, *words, WITNESS_TOKEN=tenant.token("capture") + "\r\n").stdout.strip()
    assert tenant.request(request_id).items() >= {
        "workload": "shop", "version": "v2", "env": "prod", "kind": "replicate", "duration_sec": 9,
        "warmup_sec": 0, "requested_by": "capture"}.items()
    assert json.loads(request(tenant, *words, "--json").stdout) == {
        "request_id": request_id, "status": "queued", "deduped": True}


@pytest.mark.parametrize("option, result, status, printed, said", [
    ("--fail-on-regression", REGRESSED, 3, "Slower in parse.\n", ""),
    ("--wait", REGRESSED, 0, "Slower in parse.\n", ""),
    ("--fail-on-regression", UNCHANGED, 0, "No change.\n", ""),
    ("--fail-on-regression", {}, 0, "", "stored as version v2; there is no prior version to compare with\n"),
    ("--wait", {"reason": "no baseline came"}, 1, "", "stored, but not compared: no baseline came\n"),
    ("--wait", {"status": "nothing_to_push", "reason": "idle"}, 0, "", "nothing to push from node: idle\n"),
    ("--wait", {"status": "failed", "reason": "it exited"}, 1, "", "the request has failed: it exited\n"),
])
def test_the_outcome_gives_the_output_and_the_status(tenant, option, result, status, printed, said):
    agent = tenant.connected("node")
    with waiting(tenant, option) as process:
        agent.deliver(agent.take(), **result)
        out, err = process.communicate(timeout=30)
    assert (process.returncode, out) == (status, printed) and err.endswith(said)


def test_waiting_survives_a_crash_of_the_hub(alone):
    agent = alone.connected()
    with waiting(alone, "--wait", "--json", WITNESS_TOKEN=alone.token("capture"),
                 WITNESS_READ_TOKEN=alone.token("read")) as process:
        order = agent.take()
        assert "is queued" in process.stderr.readline()
        alone.hub.kill()
        assert any("the hub cannot be reached" in line for line in process.stderr)
        alone.hub.start()
        agent.connect(holding=[order["id"]]).deliver(order, **REGRESSED)
        assert json.load(process.stdout) == alone.request(order["id"])
        assert process.wait(30) == 0


def test_waiting_ends_at_the_timeout(tenant):
    assert request(tenant, *SHOP, "--timeout", "1s", status=1).stderr.endswith(
        " has no outcome after 1 s; it is queued\n")


def test_a_mistake_costs_no_request(tenant):
    capture, url = tenant.token("capture"), tenant.hub.url
    for words, tokens, status, message in [
        (SHOP[:2], {}, 2, "--hub, --workload and --version are needed"),
        ([*SHOP, "--version", ""], {}, 2, "--version is empty"),
        ([*SHOP, "--duration", 4], {}, 2,
         "--duration must be a whole number of seconds from 5 to 300, not '4'"),
        ([*SHOP, "--env", "prod "], {}, 2, f'{url} answered HTTP 400: "env" starts or ends with a space'),
        (SHOP, {"WITNESS_TOKEN": ""}, 2, "WITNESS_TOKEN is not set"),
        (SHOP, {"WITNESS_TOKEN": "wrong"}, 1, f"{url} answered HTTP 401: the token is unknown or revoked"),
        ([*SHOP, "--wait"], {"WITNESS_TOKEN": capture}, 2,
         "WITNESS_TOKEN can only ask; to wait for the outcome, set WITNESS_READ_TOKEN to a read token"),
        ([*SHOP, "--wait"], {"WITNESS_READ_TOKEN": capture}, 1, (
            f"WITNESS_READ_TOKEN: {url} answered HTTP 403: this route takes a token of the kind read or "
            "member or admin, not capture")),
    ]:
        assert request(tenant, *words, status=status, **tokens).stderr.startswith(f"witness: {message}\n")
    assert "certificate" in request(tenant, *SHOP, status=1, RUNNER_CA_FILE="").stderr
    assert tenant.call("GET", CAPTURES).json == {"requests": []}
