"""A real hub and real agents that are asked for captures, and killed at seeded random moments."""
import contextlib
import os
import random
import re
import signal
import time
from collections import Counter

import rig
from agent import Agent
from hub import until

VICTIMS = ("hub", "agent", "ptop")
PATIENCE = 300


def ticker():
    return rig.build("ticker", "gcc", "-O2", "-g", "-o", "{out}", "fleet/ticker.c")


class Fleet:
    """Each agent has a workload of its own."""

    def __init__(self, host, hub, size):
        self.host, self.hub = host, hub
        hub.tenant("acme", rate=10000)
        self.token = hub.token("acme", "member")
        bootstrap = hub.token("acme", "bootstrap", None, "--uses", size)
        self.workloads = [f"{host.name}-{number}" for number in range(size)]
        self.agents, self.services = [], []
        for workload in self.workloads:
            self.services.append(host.start(host.install(ticker(), f"apps/{workload}")))
            path = host.root / "etc/witness" / f"{workload}.json"
            path.write_text(f'{{"targets": [{{"workload": "{workload}"}}]}}')
            path.chmod(0o644)
            self.agents.append(Agent(host, hub.url, bootstrap, hub.ca_file, RUNNER_CAPTURES_PER_HOUR=720,
                                     RUNNER_PROFILE_TARGETS_FILE=f"/etc/witness/{path.name}").start())
        for agent in self.agents:
            agent.expect("connected to", PATIENCE)

    def ask(self, number, version):
        return self.hub.ask(self.token, self.workloads[number], version, duration_sec=5, warmup_sec=0)


class Chaos:
    """A round is one request and one kill. Rounds overlap: the kill may land on any request in flight."""

    def __init__(self, fleet, seed):
        self.fleet, self.hub, self.random = fleet, fleet.hub, random.Random(seed)
        self.asked, self.outcomes, self.spooled, self.kills = [], {}, set(), Counter()

    def look_in_spools(self):
        """Notes the captures that have reached an agent's disk, and returns those agents."""
        holders = []
        for agent in self.fleet.agents:
            for request_id, path in agent.spooled().items():
                with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                    if file.read(9) == b"\0process=" and request_id not in self.spooled:
                        self.spooled.add(request_id)
                        holders.append(agent)
        return holders

    def await_moment(self, longest):
        """Delivery is over in a blink, so half of the kills are aimed at one. Returns the agent, if so."""
        aims, deadline = self.random.random() < 0.5, time.monotonic() + self.random.uniform(0, longest)
        delay = self.random.expovariate(1 / 0.03)
        while time.monotonic() < deadline + aims * longest:
            if (holders := self.look_in_spools()) and aims:
                time.sleep(delay)
                self.kills["during a delivery"] += 1
                return holders[0]
            time.sleep(0.003)
        return None

    def kill_ptop(self, choice):
        """Its monitor or its worker, or now and then a comparison."""
        def candidates():
            children = [pid for agent in self.fleet.agents for pid in agent.children()]
            for pid in list(children):
                with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{pid}/children") as listing:
                    children += map(int, listing.read().split())
            return children

        with contextlib.suppress(ProcessLookupError):
            pids = until(candidates, PATIENCE)
            os.kill(pids[int(choice * len(pids))], signal.SIGKILL)
            return True
        return False

    def kill(self, victim, agent):
        bystander, choice = self.random.choice(self.fleet.agents), self.random.random()
        if victim == "hub":
            self.hub.kill()
            self.hub.start()
        elif victim == "agent":
            agent = agent or bystander
            self.restart_refusers()
            agent.kill()
            agent.start()
        else:
            while not self.kill_ptop(choice):
                self.ask()
        self.kills[victim] += 1

    def ask(self):
        number = len(self.asked)
        self.asked.append(self.fleet.ask(number % len(self.fleet.agents), f"v{number}"))

    def note_outcomes(self, ids):
        for request_id in ids:
            request = self.hub.request(self.fleet.token, request_id)
            if request["finished_at"] or request_id in self.outcomes:
                first = self.outcomes.setdefault(request_id, request)
                assert request == first, f"an outcome changed from {first} to {request}"

    def restart_refusers(self):
        """As a service manager would. Killing ptop in its self-check rightly stops a boot."""
        for agent in self.fleet.agents:
            if agent.process.poll() is not None:
                assert "ptop failed its self-check" in agent.last_words(), agent.log
                agent.start()

    def unfinished(self):
        self.restart_refusers()
        self.look_in_spools()
        self.note_outcomes([request_id for request_id in self.asked if request_id not in self.outcomes])
        return len(self.asked) - len(self.outcomes)

    def play(self, victims, longest_pause):
        for victim in victims:
            self.ask()
            self.kill(victim, self.await_moment(longest_pause))
            self.unfinished()

    def settle(self):
        """Checks that every request ends once, and that nothing which reached a disk is lost."""
        until(lambda: time.sleep(0.1) or not self.unfinished(), PATIENCE)
        until(lambda: not any(agent.spooled() for agent in self.fleet.agents), PATIENCE)
        self.hub.kill()
        self.hub.start()
        self.note_outcomes(self.asked)

        logs = "".join(agent.log for agent in self.fleet.agents)
        captured = Counter(re.findall(r"request (\w+): capturing", logs))
        pushed = {key for key, outcome in self.outcomes.items() if outcome["status"] == "pushed"}
        assert len(set(self.asked)) == len(self.outcomes) and set(captured.values()) == {1}
        assert self.spooled | set(re.findall(r"request (\w+): pushed", logs)) <= pushed <= set(captured)
        assert not (dropped := re.findall(".*is dropped.*", logs)), dropped
        self.redelivered = logs.count("the hub already has its outcome")
        for outcome in self.outcomes.values():
            assert outcome["capture"] if outcome["status"] == "pushed" else outcome["reason"], outcome
        return Counter((outcome["status"], re.sub(r"node-\w+", "AGENT", outcome["reason"] or ""))
                       for outcome in self.outcomes.values())
