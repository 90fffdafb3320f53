"""Fixtures for tests that share one hub, each in a tenant of its own."""
import contextlib
import itertools

import pytest

from hub import Hub
from simulated_agent import Agent

numbers = itertools.count()


class Tenant:
    def __init__(self, hub, name=None):
        self.hub, self.name, self.agents = hub, name or f"tenant-{next(numbers)}", []
        printed = dict(line.split("=") for line in hub.admin("init", self.name).stdout.split())
        self.admin, self.bootstrap = printed["WITNESS_TOKEN"], printed["RUNNER_BOOTSTRAP_TOKEN"]

    def close(self):
        for agent in self.agents:
            agent.close()

    def set(self, *options):
        self.hub.admin("tenant", "set", self.name, *options)

    def command(self, *words, **options):
        return self.hub.admin(*words, "--tenant", self.name, **options)

    def listed(self, *words):
        return self.hub.listed(*words, "--tenant", self.name)

    def token(self, kind, *name_and_options):
        return self.hub.token(self.name, kind, *name_and_options)

    def call(self, method, path, body=None):
        return self.hub.call(method, path, self.admin, body)

    def ask(self, *labels, **fields):
        return self.hub.ask(self.admin, *labels, **fields)

    def request(self, request_id):
        return self.hub.request(self.admin, request_id)

    def outcome(self, request_id):
        return self.hub.outcome(self.admin, request_id)

    def enrolled(self, instance=None):
        self.agents.append(Agent(self.hub, self.name, instance or f"node-{len(self.agents)}"))
        assert self.agents[-1].enroll(self.bootstrap).status == 200
        return self.agents[-1]

    def connected(self, instance=None):
        return self.enrolled(instance).connect()

    def capture(self, agent, version, kind="head", workload="shop", env="", **result):
        """One whole request, while `agent` is the only one connected. Returns its id and its baseline."""
        self.ask(workload, version, kind=kind, env=env)
        order = agent.take()
        baseline = agent.baseline(order, result.get("process"))
        assert agent.deliver(order, **result).status == 200
        return order["id"], baseline


@pytest.fixture(name="hub", scope="module")
def hub_fixture(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), tls=True) as hub:
        yield hub


@pytest.fixture(name="tenant")
def tenant_fixture(hub):
    with contextlib.closing(Tenant(hub)) as tenant:
        yield tenant


@pytest.fixture(name="alone")
def alone_fixture(tmp_path):
    """A tenant with a hub to itself, which the test may stop."""
    with Hub(tmp_path) as hub, contextlib.closing(Tenant(hub, "acme")) as tenant:
        yield tenant
