"""SIGKILL of the hub, an agent or ptop at random moments, while requests are in flight.

usage: bench_chaos.py [ROUNDS [SEED]]
"""
import contextlib
import random
import sys
import tempfile
import time
from pathlib import Path

from chaos import VICTIMS, Chaos, Fleet
from hub import Hub
from privilege import Host

AGENTS = 10
LONGEST_PAUSE = 1.2


def main(rounds=200, seed=1):
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="witness-") as root, Hub(Path(root), tls=True) as hub:
        with contextlib.ExitStack() as cleanup:
            chaos = Chaos(Fleet(Host(Path(root), cleanup), hub, AGENTS), seed)
            chaos.play(random.Random(seed).choices(VICTIMS, k=rounds), LONGEST_PAUSE)
            outcomes = chaos.settle()
    print(f"{rounds} rounds on {AGENTS} agents in {time.monotonic() - started:.0f} s, seed {seed}")
    print("kills: " + ", ".join(f"{victim} {count}" for victim, count in sorted(chaos.kills.items())))
    print(f"results delivered again after the hub had stored them: {chaos.redelivered}")
    for (status, reason), count in outcomes.most_common():
        print(f"{count:5}  {status}  {reason}")
    print(f"each of {len(chaos.asked)} requests ended once, and each of {len(chaos.spooled)} captures that "
          "was seen in a spool was stored: met")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
