"""What the store promises: durability, packing that loses nothing, retention, limits and backups."""
import contextlib
import fcntl
import http.client
import itertools
import os
import random
import re
import sqlite3
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hub import Hub, until
from profile_store import CPU, PROTO, PUSH, QUERIER, START, Tenant, push_series, read_pprof, timed_pprof
from support import run, witness

SETTINGS = "/api/settings/profiles"


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path) as running:
        yield running


def sql(hub, statement):
    with contextlib.closing(sqlite3.connect(hub.data_dir / "profiles.db", isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def restart(hub):
    """A hub finishes the partitions of the one before it, and deletes those that have expired."""
    hub.stop()
    hub.start()
    until(lambda: sql(hub, "SELECT count(*) FROM partitions WHERE arrived_ms IS NULL") == [(0,)])


def numbered_upload(number):
    return timed_pprof([(f"main;f{number}", 1)], START + number / 1000)


@contextlib.contextmanager
def uploading(tenant):
    """Yields the numbers that have been acknowledged so far."""
    acknowledged, numbers, running = [], itertools.count(), [True]

    def send():
        with contextlib.suppress(OSError, http.client.HTTPException):
            while running:
                tenant.send(numbered_upload(number := next(numbers)))
                acknowledged.append(number)

    with ThreadPoolExecutor(8) as pool:
        senders = [pool.submit(send) for _ in range(8)]
        try:
            yield acknowledged
        finally:
            running.clear()
    for sender in senders:
        sender.result()


def test_what_was_acknowledged_survives_a_kill_and_counts_once(hub):
    tenant = Tenant(hub)
    with uploading(tenant) as acknowledged:
        until(lambda: len(acknowledged) > 600)
        metrics = hub.metrics()
        hub.kill()
    hub.start()
    assert metrics["witness_hub_profile_commits_total"] < metrics["witness_hub_profile_uploads_total"]
    assert {f"main;f{number}" for number in acknowledged} <= set(tenant.stacks())
    for number in range(max(acknowledged) - 20, max(acknowledged) + 20):
        tenant.send(numbered_upload(number))
    assert set(tenant.stacks().values()) == {1}


def test_the_reply_follows_a_sync_of_all_that_was_written(hub, tmp_path):
    """A kill spares the page cache, and a power cut does not."""
    tenant, trace = Tenant(hub), tmp_path / "trace"
    with subprocess.Popen(["strace", "-fy", "-o", trace, "-e",
                           "trace=pwrite64,fsync,fdatasync,sendto,sendmsg",
                           "-p", str(hub.pid)], stderr=subprocess.PIPE, text=True) as tracer:
        assert "attached" in tracer.stderr.readline()
        tenant.send(numbered_upload(1))
        until(lambda: "HTTP/1.1 200" in trace.read_text())
        tracer.terminate()
    calls = re.findall(r"(\w+)\(\d+<[^>]*profiles.db-wal>", trace.read_text().split("HTTP/1.1 200")[0])
    assert "pwrite64" in calls and calls[-1] in ("fsync", "fdatasync")


def test_answers_are_the_same_from_loose_and_packed_blocks(hub):
    rng, tenant, sent = random.Random(5), Tenant(hub), []
    for batch in range(14):
        body = b""
        for at in rng.sample(range(batch * 100, batch * 100 + 100), 100):
            samples = [(";".join(f"f{int(rng.expovariate(0.7))}" for _ in range(rng.randrange(4))),
                        rng.choice([1, 10**7, 2**40]) * rng.randrange(4),
                        {"thread": rng.choice(["", "a", "b"])})
                       for _ in range(rng.randrange(8))]
            sent += [(at, labels["thread"], stack, value) for stack, value, labels in samples]
            body += push_series({"__name__": "process_cpu"}, timed_pprof(samples, START + at))
        assert tenant.post(PUSH, body, PROTO).status == 200

    def check():
        for first, last, thread in [(0, 1400, None), (0, 1400, "a"), (90, 1150, None), (700, 700, None)]:
            expected, request = Counter(), {"start": (START + first) * 1000, "end": (START + last) * 1000}
            selector = f"thread={thread}" if thread else ""
            for at, its_thread, stack, value in sent:
                expected[stack] += value * (first <= at <= last and thread in (None, its_thread))
            assert tenant.stacks(CPU, selector, **request) == +expected
            line, = tenant.ask("SelectSeries", profileTypeID=CPU, labelSelector=selector, step=60,
                               **request)["series"]
            assert sum(point["value"] for point in line["points"]) == expected.total()
        assert len(tenant.uploads(limit=2000)) == 1400
        newest = tenant.get("/api/profiles/uploads/" + tenant.uploads(limit=1)[0]["id"]).body
        assert sum(read_pprof(newest)["cpu/nanoseconds"].values()) == sum(s[3] for s in sent if s[0] == 1399)

    until(lambda: sql(hub, "SELECT sum(length(rollup) > 0) >= 2, min(packed) FROM blocks") == [(1, 0)])
    check()
    restart(hub)
    assert sql(hub, "SELECT min(packed) FROM blocks") == [(1,)]
    check()


def test_retention_is_by_tenant_and_service_and_frees_everything(hub):
    brief, usual = Tenant(hub), Tenant(hub)
    large = timed_pprof([(os.urandom(500).hex(), 1) for _ in range(2000)])
    brief.admin("profiles", "set", "--retention", "2d")
    brief.admin("profiles", "set", "--retention", "30d", "--service", "kept")
    for tenant, name in [(brief, "shop"), (brief, "kept"), (usual, "shop")]:
        tenant.send(large, name=name)

    def after(days, partitions):
        restart(hub)
        sql(hub, f"UPDATE partitions SET arrived_ms = arrived_ms - {days} * 86400000")
        restart(hub)
        until(lambda: sql(hub, "SELECT count(*) FROM partitions") == [(partitions,)])
        return brief.values("service_name"), usual.values("service_name")

    assert after(1.9, 3) == (["kept", "shop"], ["shop"])
    assert after(13, 2) == (["kept"], ["shop"])
    assert after(0.2, 1) == (["kept"], [])
    assert brief.totals() == {CPU: 2000}
    assert after(15, 0) == ([], [])
    assert [sql(hub, f"SELECT count(*) FROM {table}")
            for table in ["streams", "series", "blocks", "receipts"]] == \
        [[(0,)]] * 4
    assert (brief.usage()["series"], brief.usage()["bytes"]) == (0, 0)
    restart(hub)
    assert (hub.data_dir / "profiles.db").stat().st_size < 200_000


def test_an_admin_sets_retention_and_the_audit_log_says_so(hub):
    tenant = Tenant(hub)
    admin = hub.token(tenant.name, "admin")
    assert hub.call("PUT", SETTINGS, tenant.reader, {"retention_sec": 60}).status == 403
    assert hub.call("PUT", SETTINGS, admin, {"service": "shop"}).status == 400
    assert hub.call("PUT", SETTINGS, admin, {"service": "shop", "retention_sec": 86400}).json == {
        "series": 0, "series_max": 200000, "bytes": 0, "bytes_max": 50 * 2**30, "retention_sec": 15 * 86400,
        "service_retention_sec": {"shop": 86400}}
    assert "1 days for shop" in tenant.admin("profiles", "show").stdout
    assert "service shop: 86400 s" in tenant.admin("audit").stdout
    assert "needs a unit, as in 30d" in tenant.admin("profiles", "set", "--retention", 30, status=2).stderr
    tenant.admin("profiles", "set", "--retention", "default", "--service", "shop")
    assert hub.call("GET", SETTINGS, admin).json["service_retention_sec"] == {}


def test_the_limit_on_series_refuses_only_new_ones(hub):
    tenant, other = Tenant(hub), Tenant(hub)
    tenant.admin("profiles", "set", "--max-series", 3)

    def threads(count, at=START):
        return timed_pprof([("main", 1, {"thread": f"t{n}"}) for n in range(count)], at)

    tenant.send(threads(2))
    for name, count in [("shop", 4), ("new", 2)]:
        status, cause = tenant.ingest(threads(count, START + 1), name=name).refusal
        assert status == 429 and "past its limit of 3 series" in cause
    assert (tenant.values("thread"), sql(hub, "SELECT service FROM streams")) == (["t0", "t1"], [("shop",)])
    tenant.send(threads(3, START + 2))
    tenant.admin("profiles", "set", "--max-series", 1)
    tenant.send(threads(3, START + 3000))
    other.send(threads(4))
    assert tenant.totals() == {CPU: 8}


def test_the_limit_on_disk_refuses_until_it_is_raised(hub):
    tenant, other = Tenant(hub), Tenant(hub)
    tenant.admin("profiles", "set", "--max-disk", 1)
    tenant.send(timed_pprof([(os.urandom(1000).hex(), 1) for _ in range(600)]))
    status, cause = tenant.ingest(numbered_upload(1)).refusal
    assert status == 429 and "its disk limit of 1 MiB" in cause
    other.send(numbered_upload(1))
    tenant.admin("profiles", "set", "--max-disk", 2)
    tenant.send(numbered_upload(2))
    assert tenant.totals() == {CPU: 601}


def test_a_disk_that_is_nearly_full_refuses_uploads_and_recovers(tmp_path):
    if run("mount", "-t", "tmpfs", "-o", "size=70m", "tmpfs", tmp_path, status=None).returncode:
        pytest.skip("cannot mount a tmpfs")
    try:
        with Hub(tmp_path) as hub:
            tenant = Tenant(hub)
            (tmp_path / "filler").write_bytes(bytes(8 * 2**20))
            assert tenant.ingest(numbered_upload(1)).refusal == (503,
                                                                 "the hub's disk has less than 64 MiB free")
            (tmp_path / "filler").unlink()
            tenant.send(numbered_upload(2))
            assert tenant.stacks() == {"main;f2": 1}
    finally:
        run("umount", tmp_path)


def test_a_backup_made_under_load_serves_as_a_hub(hub, tmp_path):
    tenant, copy = Tenant(hub), tmp_path / "copy"
    with uploading(tenant) as acknowledged:
        until(lambda: len(acknowledged) > 100)
        before = list(acknowledged)
        hub.admin("backup", copy / "hub-data")
    assert {path.name: path.stat().st_mode & 0o777 for path in (copy / "hub-data").iterdir()} == \
        {"hub.db": 0o600, "profiles.db": 0o600}
    assert "is not empty" in hub.admin("backup", copy / "hub-data", status=1).stderr
    with Hub(copy) as tenant.hub:
        tenant.send(numbered_upload(before[0]))
        tenant.send(numbered_upload(99999))
        stacks = tenant.stacks()
        assert {f"main;f{number}"
                for number in before + [99999]} <= set(stacks) and set(stacks.values()) == {1}
        assert sql(tenant.hub, "PRAGMA journal_mode") == [("wal",)]


def test_a_newer_format_is_refused_by_name(hub):
    hub.stop()
    sql(hub, "PRAGMA user_version = 2")
    assert "profiles.db has format 2, and this witness reads up to format 1" in \
        witness("hub", "--data-dir", hub.data_dir, "--listen", "127.0.0.1:0", status=1).stderr


def test_a_damaged_block_fails_only_the_queries_that_read_it(hub):
    tenant = Tenant(hub)
    tenant.send(numbered_upload(1), name="damaged")
    restart(hub)
    sql(hub, "UPDATE blocks SET symbols = substr(symbols, 1, length(symbols) - 1) || x'21'")
    tenant.send(numbered_upload(2))
    assert tenant.call("SelectMergeStacktraces", {"profileTypeID": CPU}).status == 500
    assert "profiles.db is damaged; restore it from a backup" in hub.log
    assert tenant.stacks(CPU, "service_name=shop") == {"main;f2": 1}


def test_a_damaged_partition_does_not_keep_others_from_expiring(hub):
    tenant = Tenant(hub)
    tenant.send(numbered_upload(1), name="expired")
    restart(hub)
    tenant.send(numbered_upload(2), name="spoilt")
    hub.stop()
    sql(hub, "UPDATE blocks SET symbols = x'21' WHERE NOT packed")
    sql(hub, "UPDATE partitions SET arrived_ms = arrived_ms - 16 * 86400000")
    hub.start()
    until(lambda: "the upkeep of the profile store failed" in hub.log)
    assert tenant.values("service_name") == ["spoilt"]


def long_series(count, types=1):
    """A Push of that many series, with 120 KB of labels each."""
    labels = {"__name__": "long"} | {f"label{number}": "x" * 2000 for number in range(60)}
    samples = [("main", [1] * types, {"n": str(number)}) for number in range(count)]
    return push_series(labels, timed_pprof(samples, types=[f"t{number}/count" for number in range(types)]))


def test_small_uploads_that_decode_to_much_take_turns(hub):
    tenant, body = Tenant(hub), long_series(1200)
    assert len(body) < 200_000
    with ThreadPoolExecutor(4) as pool:
        refusals = set(pool.map(lambda _: tenant.post(PUSH, body, PROTO).refusal, range(6)))
    assert refusals == {(413, "the request decodes to more than the limit of 128 MiB")}
    assert int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{hub.pid}/status").read_text())[1]) < 256_000
    tenant.send(numbered_upload(1))


def test_a_query_holds_only_so_many_bytes_of_labels(hub):
    tenant = Tenant(hub)
    assert tenant.post(PUSH, long_series(72, types=16), PROTO).status == 200
    assert tenant.call("Series", {}).refusal == (
        413, "the labels that match take more than the limit of 128 MiB; narrow the selector or the range")
    assert len(tenant.ask("Series", matchers=["n=7"])["labelsSet"]) == 16


def test_a_pile_of_queries_holds_up_no_upload_and_no_other_call(hub):
    tenant, folder = Tenant(hub), os.open(hub.data_dir, os.O_RDONLY)
    headers = PROTO | {"Authorization": f"Bearer {tenant.reader}"}
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, folder)
        # A query waits for this lock as it opens the store.
        fcntl.flock(folder, fcntl.LOCK_EX)
        for _ in range(130):
            stack.enter_context(contextlib.closing(hub.connect())).request(
                "POST", QUERIER + "ProfileTypes", b"", headers)
        until(lambda: len(os.listdir(f"/proc/{hub.pid}/task")) > 128)
        tenant.send(numbered_upload(1))
        assert tenant.get("/api/whoami").status == 200
    assert tenant.types() == [CPU]
