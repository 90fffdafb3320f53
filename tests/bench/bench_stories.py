"""The verdict on every axis, from default captures of a small service with injected flaws.

Given a folder, the captures are kept there, and those that it has already are judged again.
"""
import random
import sys
import tempfile
from pathlib import Path

import shop
from support import witness_json

PAIRS = 20
AT_ONCE = 17
# What was injected, the flaws of the base and of the head, and the axes and function that may come first.
REGRESSIONS = [
    ("a lock", [], ["lock"], ["lock"], "reserve_stock"),
    ("a leak", [], ["leak"], ["inuse"], "remember_session"),
    ("an allocation storm", [], ["storm"], ["alloc"], "render_receipt"),
    ("an fsync per request", [], ["fsync"], ["syscall"], "journal_order"),
    ("unbuffered writes", [], ["writes"], ["io", "syscall"], "log_access"),
    ("failing connects", [], ["connects"], ["event"], "notify_billing"),
    ("a leak in a hot allocator", ["hot"], ["hot", "leak"], ["fault"], "remember_session"),
    ("a uniform slowdown", [], ["slow"], ["cpu"], "[whole program]"),
]


def flaws_of_pair(pair):
    return ["hot"] if pair % 4 == 3 else []


def load_of_pair(pair):
    return {1: 0.5, 2: 2}.get(pair % 5, 1)


def record(folder):
    runs = [("-".join(head), head, shop.RATE) for _, _, head, _, _ in REGRESSIONS]
    for pair in range(PAIRS):
        runs.append((f"base{pair}", flaws_of_pair(pair), shop.RATE))
        runs.append((f"same{pair}", flaws_of_pair(pair), shop.RATE * load_of_pair(pair)))
    # The two sides of a pair mostly fall in different minutes, as deploys do.
    random.Random(1).shuffle(runs)
    runs = [each for each in runs if not (folder / each[0] / "capture.json").exists()]
    program = shop.build(folder)
    for first in range(0, len(runs), AT_ONCE):
        shop.capture_together(program, folder, runs[first:first + AT_ONCE])


def findings(folder, base, head):
    return witness_json("diff", "--base", folder / base, "--head", folder / head)["findings"]


def names(story, axes, function):
    """Slower code leaves the kernel's time as it was, so shares may rightly lead a uniform slowdown."""
    signs = [story, *story["evidence"]] if function == "[whole program]" else [story]
    return (story["axis"] in axes and story["direction"] == "regressed"
            and function in [sign["function"] for sign in signs])


def judge_regression(folder, title, base_flaws, flaws, axes, function):
    """Holds the regression against every base that differs from it only by the flaw."""
    verdicts = [findings(folder, f"base{pair}", "-".join(flaws))
                for pair in range(PAIRS) if flaws_of_pair(pair) == base_flaws]
    right = [found for found in verdicts if found and names(found[0], axes, function)]
    also = sorted({seen["axis"] for found in right for seen in found[0]["evidence"]})
    print(f"{title:27}{right[0][0]['axis'] if right else '-':9}{len(right):8}/{len(verdicts):<3}"
          f"{sum(len(found) == 1 for found in right):8}/{len(verdicts):<3}  {', '.join(also)}")
    return len(right) == len(verdicts)


def judge(folder):
    print(f"{'Injected':27}{'Axis':9}{'Named first':>12}{'Alone':>11}   Evidence from")
    named = [judge_regression(folder, *regression) for regression in REGRESSIONS]
    alarms = [(pair, found[0]["summary"]) for pair in range(PAIRS)
              if (found := findings(folder, f"base{pair}", f"same{pair}"))]
    print(f"Same version: {len(alarms)} of {PAIRS} pairs have a finding; "
          f"{sum(load_of_pair(pair) != 1 for pair in range(PAIRS))} pairs are at half or double load")
    for pair, summary in alarms:
        print(f"  pair {pair}: {summary}")
    return all(named) and not alarms


def main():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
        folder.mkdir(exist_ok=True)
        record(folder)
        return 0 if judge(folder) else 1


if __name__ == "__main__":
    sys.exit(main())
