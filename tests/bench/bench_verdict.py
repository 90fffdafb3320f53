"""How often the verdict is right, beside the common rule that a function's total share grew 3 points.

CORPUS/deploys holds SERVICE/VARIANT-N.folded.gz and truth.json. Without it, the services are simulated.
"""
import collections
import functools
import gzip
import itertools
import json
import os
import shutil
import tempfile
from pathlib import Path

from simulated_service import OWN, Service, write_folded
from support import witness_json

COLUMNS = {"same": "false alarms", "halfload": "at half load", "regressed": "culprit first",
           "improved": "improvements"}
Case = collections.namedtuple("Case", "column culprits own bases heads")


def corpus_cases(deploys, folder):
    """The files are copied to names that say nothing."""
    truth = json.loads((deploys / "truth.json").read_text())
    names = (folder / f"{number}.gz" for number in itertools.count())

    @functools.cache
    def runs(service, variant):
        return [shutil.copy(path, next(names)) for path in sorted((deploys / service).glob(f"{variant}-*"))]

    for case in truth["cases"]:
        service, variant = case["service"], case["variant"]
        column = case["expect"] if case["culprit"] else "halfload" if variant == "halfload" else "same"
        yield Case(column, case["culprit"], truth["own"][service], runs(service, "v1"),
                   runs(service, variant))


def simulated_cases(folder):
    names = (folder / str(number) for number in itertools.count())
    for seed, functions in enumerate([10, 10, 50, 50, 400, 400]):
        service = Service(seed, functions)

        def runs(count, samples=4000, costs=None):
            return [write_folded(next(names), service.run(samples, costs)) for _ in range(count)]

        bases = runs(6)
        culprit, costs = service.regress(3)
        slower = runs(6, costs=costs)
        yield Case("same", [], OWN, bases, bases)
        yield Case("halfload", [], OWN, bases, runs(2, 2000))
        yield Case("regressed", [culprit], OWN, bases, slower[:2])
        yield Case("improved", [culprit], OWN, slower, bases[:2])


def ask_witness(bases, head, own):
    """The findings, best first, each as its direction and its names."""
    options = [word for base in bases for word in ("--base", base)] + (["--own", own] if own else [])
    return [(each["direction"], f"{each['function']};{each['via']}")
            for each in witness_json("diff", *options, "--head", head)["findings"]]


@functools.cache
def total_shares(path):
    totals, samples = collections.Counter(), 0
    for line in (gzip.open if path.suffix == ".gz" else open)(path, "rt"):
        stack, count = line.rsplit(" ", 1)
        samples += int(count)
        totals.update(dict.fromkeys(stack.split(";"), int(count)))
    return {name: count / samples for name, count in totals.items()}


def ask_rule(bases, head, _):
    base, shares = total_shares(bases[0]), total_shares(head)
    grown = sorted(((share - base.get(name, 0), name) for name, share in shares.items()), reverse=True)
    return [("regressed", name) for growth, name in grown if growth >= 0.03]


def counts(case, findings):
    """For a change, whether it is named first; for none, whether there is any finding."""
    if not case.culprits or not findings:
        return bool(findings)
    return findings[0][0] == case.column and any(name in findings[0][1] for name in case.culprits)


def print_row(label, cases, base_count, ask):
    results = collections.defaultdict(list)
    for case in cases:
        for bases, head in itertools.product(itertools.combinations(case.bases, base_count), case.heads):
            if head not in bases:
                results[case.column].append(counts(case, ask(bases, head, case.own)))
    cells = [f"{sum(hits)}/{len(hits)} {100 * sum(hits) / len(hits):5.1f}%"
             for hits in map(results.get, COLUMNS)]
    print(f"{label:32}" + "".join(f"{cell:>18}" for cell in cells))


def main():
    with tempfile.TemporaryDirectory() as name:
        corpus = os.environ.get("CORPUS")
        cases = list(corpus_cases(Path(corpus) / "deploys", Path(name)) if corpus
                     else simulated_cases(Path(name)))
        print(f"{'recorded' if corpus else 'simulated':32}" + "".join(f"{title:>18}"
                                                                      for title in COLUMNS.values()))
        for base_count, bases in (1, "1 base"), (3, "3 bases"):
            print_row(f"witness, {bases}, --own", cases, base_count, ask_witness)
            print_row(f"witness, {bases}, automatic", cases, base_count,
                      lambda bases, head, _: ask_witness(bases, head, None))
        print_row("total share grew 3 points", cases, 1, ask_rule)


if __name__ == "__main__":
    main()
