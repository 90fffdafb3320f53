"""Continuous profiles of a made-up shop, whose checkout got worse in a deploy 20 minutes ago."""
import random
import time

from profile_store import timed_pprof

TRACE, SPANS = "4bf92f3577b34da6a3ce929d0e0e4736", ["00f067aa0ba902b7", "53995c3f42cd8ad8"]
SERVE = "runtime.goexit;net/http.(*conn).serve;net/http.HandlerFunc.ServeHTTP;main.handleOrder;"
COUPON, COMPILE = "main.validateCoupon", "regexp/syntax.(*compiler).compile"
WORK = {
    SERVE + "main.parseOrder;encoding/json.Unmarshal;encoding/json.(*decodeState).object": 45,
    SERVE + "main.parseOrder;encoding/json.Unmarshal;encoding/json.checkValid": 20,
    SERVE + "main.priceOrder": 30,
    SERVE + "main.priceOrder;sort.Slice;sort.pdqsort_func": 25,
    SERVE + "main.saveOrder;database/sql.(*DB).ExecContext;syscall.Syscall": 35,
    SERVE + "main.signReceipt;crypto/sha256.block": 28,
    SERVE + COUPON + ";regexp.(*Regexp).MatchString": 10,
    "runtime.gcBgMarkWorker;runtime.gcDrain;runtime.scanobject": 18,
}
WORSE = WORK | {f"{SERVE}{COUPON};regexp.MustCompile;{COMPILE}": 160}
PERIOD_NS = 10**7


def send(tenant, service, samples, at, types=("cpu/nanoseconds",), **labels):
    tags = ",".join(f"{name}={value}" for name, value in labels.items())
    reply = tenant.call("POST", f"/ingest?name={service}%7B{tags}%7D", timed_pprof(samples, at, types))
    assert reply.status == 200, reply


def fill(tenant, step_sec=60):
    """Returns the time of the deploy."""
    noise, now = random.Random(1), int(time.time())
    deployed = now - 1200

    def drawn(work):
        return [(stack, round(count * noise.uniform(0.9, 1.1)) * PERIOD_NS) for stack, count in work.items()]

    for at in range(now - 3000, now, step_sec):
        is_new = at >= deployed
        send(tenant, "checkout", drawn(WORSE if is_new else WORK), at, version=f"v{41 + is_new}", env="prod")
    for at in range(now - 86400 - 1800, now - 86400, 120):
        send(tenant, "checkout", drawn(WORK), at, version="v41", env="prod")
    traced = [(SERVE + name, 5 * PERIOD_NS, {"trace_id": TRACE, "span_id": span})
              for name, span in zip(("main.priceOrder", "main.saveOrder"), SPANS)]
    send(tenant, "checkout", [*traced, ("main.idle", PERIOD_NS)], now - 630, version="v42", env="canary")
    send(tenant, "pricing", [("main.main;main.quote", 900 * PERIOD_NS)], now - 600)
    for at in (now - 600, now - 300):
        send(tenant, "pricing", [("main.main;main.cache", 3 << 20)], at, ["inuse_space/bytes"])
    return deployed
