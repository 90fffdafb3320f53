"""The hub with 1,000 simulated agents on TLS: how soon a request reaches its agent, and its memory."""
import contextlib
import itertools
import multiprocessing
import resource
import selectors
import statistics
import sys
import tempfile
import time
from pathlib import Path

from hub import CAPTURES, Hub, until
from simulated_agent import PING, Agent, frame

AGENTS, SLOW_CLIENTS, ROUNDS = 1000, 1000, 30
REACH_MS_MAX, MEMORY_MB_MAX, DELAY_MS_MAX = 100, 100, 10
serials = itertools.count()


def crowd(hub, bootstrap, ready):
    """Every agent but one. None has the target."""
    selector = selectors.DefaultSelector()
    for number in range(AGENTS - 1):
        agent = Agent(hub, "fleet", f"node-{number}")
        assert agent.enroll(bootstrap).status == 200
        selector.register(agent.connect().socket, selectors.EVENT_READ, agent)
        if number % 200 == 0:
            ping(selector)
    ready.set()
    while True:
        ping(selector)
        next_ping = time.monotonic() + 20
        while time.monotonic() < next_ping:
            for key, _ in selector.select(1):
                if (message := key.data.receive())["type"] == "offer":
                    key.data.decline(message)


def ping(selector):
    for key in selector.get_map().values():
        key.data.socket.sendall(frame(b"", PING))


def nuisance(hub, token, ready):
    """Keeps many clients dripping, and sends about a hundred oversize or malformed requests a second."""
    def dial(opening):
        connection = hub.connect()
        connection.connect()
        connection.sock.sendall(opening)
        return connection.sock

    post = f"POST {CAPTURES} HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer {token}\r\n".encode()
    slow = itertools.cycle([post + b"Padding: ", post + b"Content-Length: 16000\r\n\r\n"])
    bad = itertools.cycle([
        post + b"Content-Length: 1000000000\r\n\r\n" + bytes(100_000), post + b"no colon\r\n\r\n",
        post + b"Transfer-Encoding: chunked\r\n\r\n186a0\r\n" + bytes(100_000) + b"\r\n0\r\n\r\n",
        post + b"Padding: " + b"x" * 100_000, post + b"Content-Length: 5\r\n\r\n{{{{{"])
    dripping = [dial(next(slow)) for _ in range(SLOW_CLIENTS)]
    ready.set()
    for turn in itertools.count():
        for index in range(turn % 100, SLOW_CLIENTS, 100):
            try:
                dripping[index].sendall(b" ")
            except OSError:
                dripping[index].close()
                dripping[index] = dial(next(slow))
        with dial(next(bad)) as connection:
            assert connection.recv(10) == b"HTTP/1.1 4"
        time.sleep(0.01)


@contextlib.contextmanager
def in_background(function, *arguments):
    ready = multiprocessing.Event()
    process = multiprocessing.Process(target=function, args=(*arguments, ready))
    process.start()
    try:
        until(lambda: ready.wait(1) or not process.is_alive(), timeout=300)
        yield
        assert process.is_alive(), f"{function.__name__} has failed"
    finally:
        process.kill()
        process.join()


def measure(hub, token, holder, workload=None):
    """Milliseconds from connecting until the agent is told to start, and for reading the outcome."""
    reach, read = [], []
    holder.connect()
    for _ in range(ROUNDS):
        serial, start = next(serials), time.perf_counter()
        request_id = hub.ask(token, workload or f"service-{serial}", f"v{serial}")
        order = holder.take()
        reach.append(1000 * (time.perf_counter() - start))
        assert holder.deliver(order).status == 200
        time.sleep(0.2)
        start = time.perf_counter()
        assert hub.request(token, request_id)["status"] == "pushed"
        read.append(1000 * (time.perf_counter() - start))
    return reach, read


def peak_mb(hub):
    return int(Path(f"/proc/{hub.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with tempfile.TemporaryDirectory() as folder, Hub(Path(folder), tls=True) as hub:
        hub.tenant("fleet", rate=1000)
        token, bootstrap = hub.token("fleet", "member"), hub.token("fleet", "bootstrap")
        with in_background(crowd, hub, bootstrap):
            # The last to connect is the last to be asked.
            holder = Agent(hub, "fleet", "holder")
            holder.enroll(bootstrap)
            last, quiet_read = measure(hub, token, holder)
            known, _ = measure(hub, token, holder, "service-0")
            memory_mb = peak_mb(hub)
            with in_background(nuisance, hub, token):
                troubled, troubled_read = measure(hub, token, holder)
                metrics, troubled_mb = hub.metrics(), peak_mb(hub)
            assert metrics["witness_hub_agents"] == AGENTS

    delay_ms = statistics.median(troubled_read) - statistics.median(quiet_read)
    rows = [(title, f"median {statistics.median(times):.1f} ms, worst {max(times):.1f}", f"{REACH_MS_MAX} ms",
             max(times) <= REACH_MS_MAX)
            for title, times in [("to the last agent asked", last), ("to where it ran before", known),
                                 ("to the last, among bad clients", troubled)]]
    rows += [("a read's delay by bad clients",
              f"{delay_ms:+.1f} ms on a median of {statistics.median(quiet_read):.1f}", f"{DELAY_MS_MAX} ms",
              delay_ms <= DELAY_MS_MAX),
             ("peak memory", f"{memory_mb:.0f} MB", f"{MEMORY_MB_MAX} MB", memory_mb <= MEMORY_MB_MAX)]
    print(f"{AGENTS} agents on TLS; {ROUNDS} requests a row, each on a new connection")
    for title, figure, target, is_met in rows:
        print(f"{title:32}{figure:34}{target:8}{'met' if is_met else 'MISSED'}")
    print(f"bad clients: a stream of oversize and malformed ones, and {SLOW_CLIENTS} that drip "
          f"({metrics['witness_hub_dropped_clients_total']:.0f} dropped); peak memory {troubled_mb:.0f} MB")
    return not all(row[-1] for row in rows)


if __name__ == "__main__":
    sys.exit(main())
