"""What an agent costs while it waits on a TLS tunnel: when new, and after captures and diffs."""
import contextlib
import sys
import tempfile
import time
from pathlib import Path

from chaos import Fleet, ticker
from hub import Hub
from privilege import Host, status_of

# Longer than the silence after which either side hangs up, so the heartbeats are in it and are shown to work.
IDLE_SEC = 65
MEGABYTES_MAX, CPU_PERCENT_MAX = 16, 0.05
TITLES = ("new", "after 3 captures and 2 diffs", "the same, trusting every public CA")
SYSTEM_CAS = Path("/etc/ssl/certs/ca-certificates.crt")


def cpu_ns(agent):
    threads = Path(f"/proc/{agent.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads)


def megabytes(agent, key):
    return int(status_of(agent.pid)[key].split()[0]) * 1024 / 1e6


def deploy_thrice(fleet, number):
    host, workload = fleet.host, fleet.workloads[number]
    for version in ("v1", "v2", "v3"):
        fleet.services[number].kill()
        fleet.services[number] = host.start(host.install(ticker(), f"apps/{version}/{workload}"))
        outcome = fleet.hub.outcome(fleet.token, fleet.ask(number, version), 120)
    assert outcome["diff"]["compared"], outcome


def measure(fleet):
    trusting = fleet.agents[2]
    trusting.stop()
    with trusting.env["RUNNER_CA_FILE"].open("a") as bundle:
        bundle.write(SYSTEM_CAS.read_text())
    trusting.start().expect("connected to")
    deploy_thrice(fleet, 1)
    deploy_thrice(fleet, 2)
    time.sleep(1)

    before, logs = [cpu_ns(agent) for agent in fleet.agents], [agent.log for agent in fleet.agents]
    time.sleep(IDLE_SEC)
    assert logs == [agent.log for agent in fleet.agents], "a tunnel did not stay open"
    print(f"{'idle agent':44} {'RSS MB':>7} {'own MB':>7} {'% of a core':>12}")
    all_met = True
    for title, agent, earlier in zip(TITLES, fleet.agents, before):
        rss, percent = megabytes(agent, "VmRSS"), (cpu_ns(agent) - earlier) / IDLE_SEC / 1e7
        met = rss < MEGABYTES_MAX and percent < CPU_PERCENT_MAX
        print(f"{title:44} {rss:7.1f} {megabytes(agent, 'RssAnon'):7.1f} {percent:12.4f}  "
              f"{'met' if met else 'MISSED'}")
        all_met &= met
    print(f"{'at most':44} {MEGABYTES_MAX:7} {'':7} {CPU_PERCENT_MAX:12}")
    return all_met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="witness-") as root, Hub(Path(root), tls=True) as hub:
        with contextlib.ExitStack() as cleanup:
            sys.exit(not measure(Fleet(Host(Path(root), cleanup), hub, 3)))
