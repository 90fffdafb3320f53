"""Continuous mode gives every replica that opts in its own unbroken series, whatever happens around it."""
import os
import re
import signal
from pathlib import Path

import pytest

import paced
import wire
from continuous import Watcher, gaps_ns, total
from privilege import (AGENT, LIST, SERVICE, actor, captured_functions, children_of, descriptors_of,
                       eventually, has_ended, status_of)
from privilege import cgroup_fixture, host_fixture  # noqa: F401
from rig import build
from support import run

FAST = {"hz": 499}
POD = "0f3c9a1e-5b7d-4c2a-9e64-1d8b7a6c5f40"
CANARY = "canary-9f27c1"


def cpu_ns(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def release(service):
    """Lets it go on to its next `ready`."""
    service.send_signal(signal.SIGUSR1)
    assert service.stdout.readline()


def hot_functions(profiles):
    return {name for profile in profiles for name in profile.text if re.fullmatch("hot(_[a-z]+)?", name)}


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]


def held_files(agent):
    """By worker."""
    held = {}
    for monitor in agent.children():
        try:
            held.update({worker: set(descriptors_of(worker).values()) for worker in children_of(monitor)})
        except (FileNotFoundError, ProcessLookupError):
            continue
    return held


def test_windows_join_and_add_up_to_what_ran_while_a_capture_runs_beside_them(host):
    host.allow({"continuous": {"hz": 997, "axes": ["cpu", "event"]}})
    service = host.start_service("ready", "idle", "forks", 80, "ready", "idle",
                                 "ready", "spin", "ready", "idle")
    agent = Watcher(host).start()
    agent.next_profile()
    release(service)
    before_ns = cpu_ns(service.pid)
    release(service)
    assert captured_functions(host.capture("--workload", host.name)) == {"hot"}
    release(service)
    spun_ns = cpu_ns(service.pid) - before_ns
    agent.next_profile()
    agent.next_profile("events")

    events, profiles = agent.profiles("events"), agent.profiles()
    assert total(events, "events", "fork") == 80
    assert sum(total([profile], "events", "fork") > 0 for profile in events) >= 3
    assert set(gaps_ns(profiles)) == set(gaps_ns(events)) == {0}
    assert total(profiles, "cpu", "spin") == pytest.approx(spun_ns, rel=0.1)
    assert {profile.labels["__name__"] for profile in profiles} == {"process_cpu"}


def test_each_replica_is_a_series_and_restarts_are_followed_by_one_ptop(host):
    other, bystander = f"{host.name}-b", f"{host.name}-c"
    host.allow({"continuous": FAST}, {"workload": other, "continuous": FAST}, {"workload": bystander})

    def start(hot, name=host.name, steps=("ready", "spin")):
        return host.start(host.install(actor(hot), f"apps/{hot}/{name}"), *steps)

    first = start("hot")
    start("hot_canary", bystander, ("ready", "burst", "idle"))
    agent = Watcher(host).start()
    agent.busy_profile(service_name=host.name, replica="0")
    second = start("hot_twin", steps=("helper", "ready", "idle"))
    agent.busy_profile("hot_twin", service_name=host.name, replica="1")
    os.killpg(second.pid, signal.SIGSTOP)
    assert len(agent.children()) == 1

    first.kill()
    first.wait()
    successor = start("hot_replacement")
    agent.busy_profile("hot_replacement", service_name=host.name, replica="0")
    successor.kill()
    start("hot", other, ("detach", "ready", "spin"))
    agent.busy_profile(service_name=other, replica="0")

    assert {profile.labels["service_name"] for profile in agent.profiles()} == {host.name, other}
    assert hot_functions(agent.profiles(replica="1")) == {"hot_twin"}
    assert hot_functions(agent.profiles(replica="0")) == {"hot", "hot_replacement"}
    assert all(len(hot_functions([profile])) <= 1 for profile in agent.profiles())


def test_labels_say_what_runs_where_and_only_the_version_leaves_the_target(host, cgroup):
    container, secret = "ab12" * 16, host.root / "apps" / "secret"
    (host.root / "log" / "pods" / f"prod_pricing-7d9_{POD}").mkdir(parents=True)
    (host.root / "apps" / "VERSION").write_bytes(b"\xef\xbb\xbfv2.1 \r\n")
    (host.root / "apps" / "notes").write_text(f"v3\n{CANARY}\n")
    secret.write_text(CANARY)
    secret.chmod(0o600)
    (host.root / "apps" / "link").symlink_to(secret)
    os.mkfifo(host.root / "apps" / "fifo")
    sources = {name: {"version_file": str(host.root / "apps" / name)}
               for name in ("VERSION", "notes", "link", "fifo")}
    sources |= {"set": {"version_env": "APP_VERSION", "env": "canary"},
                "unset": {"version_env": "APP"}, "none": {}}
    host.allow(*({"workload": f"{host.name}-{name}", "continuous": True, **entry}
                 for name, entry in sources.items()))
    _, join_pod = cgroup(f"kubepods/pod{POD}/cri-{container}.scope")
    for name in sources:
        host.start(host.install(actor(), f"apps/{host.name}-{name}"), "ready", "idle",
                   env={**os.environ, "APP_VERSION_KEY": CANARY, "APP_VERSION": "7.0"},
                   preexec_fn=join_pod if name == "set" else None)
    static = {"env": "prod", "region": "eu"}
    agent = Watcher(host, settings={"labels": static}, RUNNER_NODE_NAME="node-7").start()
    labels = {name: agent.until(lambda: agent.profiles(service_name=f"{host.name}-{name}"))[0].labels
              for name in sources}

    assert labels["set"] == {
        "__name__": "process_cpu", "service_name": f"{host.name}-set", "version": "7.0", "env": "canary",
        "region": "eu", "node": "node-7", "instance": agent.name, "replica": "0", "container_id": container,
        "namespace": "prod", "pod": "pricing-7d9"}
    assert (labels["VERSION"]["version"], labels["VERSION"]["env"]) == ("v2.1", "prod")
    assert {labels[name]["version"] for name in sources.keys() - {"set", "VERSION"}} == {build_id(actor())}
    for name, reason in [("notes", "it is not one line of at most 100 bytes of UTF-8"),
                         ("link", "Permission denied"), ("fifo", "it is empty, or not a regular file")]:
        assert (f"{host.name}-{name} has no version in {host.root}/apps/{name} ({reason}), so its build"
                " id stands for one") in agent.log
    assert CANARY not in agent.log + str([(profile.labels, profile.text) for profile in agent.profiles()])


def test_sighup_changes_rules_and_targets_with_no_gap_and_a_bad_file_changes_nothing(host):
    other = f"{host.name}-b"
    host.allow({"continuous": FAST})
    service = host.start_service()
    host.start(host.install(actor(), f"apps/{other}"), "ready", "idle")
    agent = Watcher(host).start()
    assert agent.busy_profile().samples[0].labels == {"thread_name": host.name}

    host.allow({"continuous": FAST}, {"workload": other, "continuous": FAST})
    agent.configure(relabel=[{"source_labels": ["__pid"], "target_label": "pid"},
                             {"action": "labeldrop", "regex": "node|instance"}])
    agent.reload()
    agent.next_profile(service_name=other)
    assert agent.busy_profile(pid=str(service.pid)).labels.keys() == {
        "__name__", "service_name", "version", "replica", "pid"}
    assert max(gaps_ns(agent.profiles(service_name=host.name))) <= 0

    agent.configure(window_sec="15")
    agent.reload()
    assert agent.expect("keeps its old") == (
        f'continuous mode keeps its old settings: {agent.settings_path}:'
        ' "window_sec" must be a number from 0.1 to 300')
    agent.next_profile(pid=str(service.pid))

    agent.configure(relabel=[{"source_labels": ["thread_name"], "regex": "svc-(.*)", "target_label": "pool"},
                             {"action": "labeldrop", "regex": "thread_name"}], labels={"round": "3"})
    agent.reload()
    assert agent.busy_profile(round="3").samples[0].labels == {"pool": host.name[4:]}

    # A typo in the list changes nothing, but taking an entry out needs no signal.
    host.allow({"continuous": "yes"})
    agent.reload()
    agent.expect("keeping the old target list")
    agent.next_profile(round="3")
    host.allow({})
    agent.until(lambda: not agent.children())


def test_stopping_commits_the_open_window(host):
    host.allow({"continuous": FAST})
    host.start_service()
    agent = Watcher(host, settings={"window_sec": 300}).start()
    monitor = agent.until(lambda: "continuous mode: " in agent.log and agent.children())[0]
    # The CPU timers are the last that ptop opens.
    agent.until(lambda: str(descriptors_of(monitor)).count("[perf_event]") >= 2 * os.cpu_count())
    assert captured_functions(host.capture("--workload", host.name)) == {"hot"}
    agent.stop()
    assert has_ended(monitor)
    agent.start()
    assert total(agent.until(agent.profiles), function="hot") > 0


def test_a_ptop_that_is_killed_is_started_again_and_one_bad_target_is_set_apart(host):
    names = [f"{host.name}-{letter}" for letter in "abc"]
    host.allow(*({"workload": name, "continuous": FAST} for name in names))
    programs = [host.install(actor(), f"apps/{name}") for name in names]
    for program in programs:
        host.start(program, "ready", "idle")
    agent = Watcher(host).start()
    agent.next_profile()
    os.kill(agent.children()[0], signal.SIGKILL)
    assert agent.expect(" failed: ") == (f"continuous profiling of {', '.join(names)} failed: collector"
                                         " (ptop) was killed by SIGKILL before it finished;"
                                         " starting it again")
    agent.next_profile(service_name=names[0], replica="0")

    def crash_on_the_second():
        for worker, files in held_files(agent).items():
            if str(programs[1]) in files:
                os.kill(worker, signal.SIGBUS)
                eventually(lambda: has_ended(worker))
        return f"profiling of {names[1]} failed: ptop's worker was killed by SIGBUS" in agent.log

    agent.until(crash_on_the_second)
    since_ns = agent.next_profile(service_name=names[2]).start_ns
    agent.until(lambda: crash_on_the_second() and agent.log.count(f"profiling of {names[1]} failed") >= 2)
    for name in (names[0], names[2]):
        agent.next_profile(service_name=name)
        since = [each for each in agent.profiles(service_name=name) if each.start_ns >= since_ns]
        assert set(gaps_ns(since)) == {0}
    agent.next_profile(service_name=names[1])


def test_a_ptop_that_holds_a_dead_replicas_files_is_renewed_with_no_gap(host):
    host.allow({"continuous": True})
    host.start_service("ready", "idle")
    program = host.install(actor("hot_twin"), f"apps/old/{host.name}")
    old = host.start(program, "ready", "idle")
    agent = Watcher(host, settings={"window_sec": 0.1}).start()
    agent.next_profile(replica="1")
    assert [str(program) in files for files in held_files(agent).values()] == [True]
    old.kill()
    agent.until(lambda: [str(program) in files for files in held_files(agent).values()] == [False])
    agent.next_profile()
    assert max(gaps_ns(agent.profiles(version=build_id(actor())))) <= 0
    assert {profile.labels["replica"] for profile in agent.profiles(version=build_id(actor()))} == {"0"}
    assert "failed" not in agent.log


def test_waits_and_live_blocks_carry_over_from_window_to_window(host):
    host.allow({"continuous": {"hz": 97, "axes": ["offcpu", "inuse"]}})
    host.start(host.install(paced.program()), "leak=50")
    agent = Watcher(host, settings={"budget_percent": 20}).start()
    agent.until(lambda: len(agent.profiles("inuse_objects")) >= 6)

    waits = agent.profiles("off_cpu")[1:]
    live = [total([each], "inuse_objects") for each in agent.profiles("inuse_objects")]
    # The main thread never wakes, so it has a stack only in the first window.
    assert total(waits, "off_cpu", "main") == pytest.approx(sum(each.duration_ns for each in waits), rel=0.3)
    assert live == sorted(live) and live[-1] > 25


def test_go_records_are_counted_once_and_for_their_own_replica(host):
    host.allow({"continuous": {"axes": ["alloc"]}})
    program = host.install(build("records", "/usr/bin/go", "build", "-o", "{out}", "go_records/records.go",
                                 CGO_ENABLED="0"))
    busy, _ = (host.start(program, "rate=4096", "churn=10") for _ in range(2))
    agent = Watcher(host).start()
    agent.next_profile("alloc_space", replica="1")
    for _ in range(3):
        print("churn=20", file=busy.stdin, flush=True)
        busy.stdout.readline()
        agent.next_profile("alloc_space")
    agent.next_profile("alloc_space", replica="1")
    totals = [total(agent.profiles("alloc_space", replica=replica), "alloc_space", "main.churn")
              for replica in "01"]
    assert totals == [pytest.approx(60 * 2**20, rel=0.05), 0]


def test_an_interpreter_that_starts_later_has_its_own_functions_named(host):
    host.allow({"continuous": FAST})
    agent = Watcher(host).start()
    agent.expect("continuous mode: ")
    script = host.root / "apps" / host.name
    script.write_text("#!/usr/bin/python3\ndef hot():\n    while True: pass\nprint(flush=True)\nhot()\n")
    script.chmod(0o755)
    agent.until(agent.children)
    host.start(script)
    for _ in range(2):
        agent.busy_profile(service_name=host.name)


def test_ptop_itself_watches_only_entries_that_opt_in_and_keeps_no_capability_raised(host):
    other = f"{host.name}-b"
    host.start_service("ready", "idle")
    host.start(host.install(actor(), f"apps/{other}"), "ready", "idle")
    host.start(host.install(actor(), "apps/unlisted"), "ready", "idle")
    names = [host.name, other, "unlisted"]
    host.allow({}, {"workload": other})
    refused = host.connect().watch(LIST, names)
    assert (refused.finish(), refused.failure) == (1, f"no entry of {LIST} opts in to continuous mode")
    own_list = host.root / "home" / "targets.json"
    own_list.write_text('{"targets": [{"workload": "unlisted", "continuous": true}]}')
    refused = host.connect().watch(str(own_list), names)
    assert refused.finish() == 1 and "the allowlist must be a file under /etc" in refused.failure

    host.allow({"continuous": True}, {"workload": other})
    refused = host.connect().watch(LIST, names, window_ms=300001)
    assert refused.finish() == 1 and refused.failure.endswith("a window outside 0.1 to 300 s")
    watch = host.connect().watch(LIST, names).read_until(wire.END)
    assert watch.types == [wire.WATCHING, wire.STARTED, wire.REPLICA, wire.PROFILE, wire.AXIS, wire.END]
    assert other.encode() not in watch.bodies(wire.REPLICA)[0]
    eventually(lambda: int(status_of(watch.process.pid)["CapEff"], 16) == 0)
    worker = status_of(watch.worker_pid)
    assert (int(worker["CapPrm"], 16), worker["Seccomp"]) == (0, "2")
    host.allow({"continuous": True, "uid": SERVICE})
    assert (watch.finish(), watch.failure) == (1, "the allowlist has changed since ptop read it")
    assert wire.WORN in watch.types


def test_a_process_of_the_agents_own_user_is_lent_no_right_to_read(host):
    own = f"{host.name}-own"
    host.allow({"continuous": FAST}, {"workload": own, "continuous": FAST})
    host.start(host.install(actor(), mode=0o100, owner=SERVICE), "ready", "spin")
    host.start(host.install(actor("hot_canary"), f"apps/{own}", mode=0o100, owner=AGENT),
               "ready", "spin", user=AGENT)
    agent = Watcher(host).start()
    agent.busy_profile(service_name=host.name)
    agent.until(lambda: total(agent.profiles(service_name=own)))
    assert hot_functions(agent.profiles()) == {"hot"}


def test_a_replica_keeps_its_version_when_its_file_is_rewritten_and_ptop_is_replaced(host):
    version, moved = host.root / "apps" / "VERSION", host.root / "apps" / "MOVED"
    version.write_text("v1")
    moved.write_text("v3")
    host.allow({"continuous": True, "version_file": str(version)})
    host.start_service("ready", "idle")
    agent = Watcher(host).start()
    agent.next_profile(version="v1")
    earlier = agent.children()
    version.write_text("v2")
    agent.reload()
    agent.until(lambda: has_ended(earlier[0]))
    assert agent.next_profile().labels["version"] == "v1"
    host.allow({"continuous": True, "version_file": str(moved)})
    agent.next_profile(version="v3")


def test_taking_the_last_entry_out_ends_a_watch(host):
    host.allow({"continuous": True})
    watch = host.connect().watch(LIST, [host.name]).read_until(wire.END)
    host.allow()
    watch.read_until(wire.WORN)
    assert (watch.finish(), watch.failure) == (1, "the allowlist has changed since ptop read it")
