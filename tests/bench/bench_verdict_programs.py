"""The verdict on real captures of two large programs: unchanged pairs, and a regression of about 3 points."""
import itertools
import json
import os
import statistics
import tempfile
from pathlib import Path

from support import FIXTURES, run, witness, witness_json

SAME_RUNS = 21
REGRESSED_RUNS = 4
# Runs of about 5 s then have nearly the samples of a default capture, which is 60 s at 97 Hz.
HZ = 997
GO_ENVIRONMENT = {**os.environ, "CGO_ENABLED": "0", "GOMAXPROCS": "1"}


def build_sqlite(folder):
    for name, flags in ("same", []), ("regressed", ["-DREGRESSED"]):
        run("gcc", "-O2", "-g", *flags, "-o", folder / name, FIXTURES / "verdict/orders.c", "-l:libsqlite3.a",
            "-lm")
    return "compare_names", []


def build_type_checker(folder):
    """The regression is an edit to a copy of Go's scanner: it formats the longer identifiers."""
    scanner = Path(run("go", "env", "GOROOT").stdout.strip()).resolve() / "src/go/scanner/scanner.go"
    call = "lit = s.scanIdentifier()\n"
    assert scanner.read_text().count(call) == 1
    edit = 'if len(lit) > 4 { _ = fmt.Sprintf("%s", lit) }\n'
    (folder / "scanner.go").write_text(scanner.read_text().replace(call, call + edit))
    (folder / "overlay.json").write_text(json.dumps({"Replace": {str(scanner): str(folder / "scanner.go")}}))
    for name, flags in ("same", []), ("regressed", ["-overlay", folder / "overlay.json"]):
        run("go", "build", *flags, "-o", folder / name, FIXTURES / "verdict/typecheck.go", env=GO_ENVIRONMENT)
    return "go/scanner.(*Scanner).Scan", ["--own", r"^(main\.|go/)"]


def capture(program, number):
    out = program.with_name(f"{program.name}-{number}")
    witness("capture", "--axes", "cpu", "--hz", HZ, "--out", out, "--", program, env=GO_ENVIRONMENT)
    return out


def assess(label, same, regressed, culprit, options):
    def findings(base, head):
        return witness_json("diff", "--base", base, "--head", head, *options)["findings"]

    alarms = [bool(findings(*pair)) for pair in itertools.combinations(same, 2)]
    firsts = [findings(*pair)[:1] for pair in itertools.product(same, regressed)]
    points = [100 * (each["head_share"] - each["base_share"])
              for first in firsts for each in first if each["function"] == culprit]
    report = witness_json("report", same[0], "--type", "samples")
    print(f"{label:18}{len(report['functions']):10}{report['total']:9}{f'{sum(alarms)}/{len(alarms)}':>14}"
          f"{f'{len(points)}/{len(firsts)}':>15}{statistics.median(points or [float('nan')]):8.1f}")


def main():
    print(f"{'program':18}{'functions':>10}{'samples':>9}{'false alarms':>14}"
          f"{'culprit first':>15}{'points':>8}")
    for label, build in ("SQLite", build_sqlite), ("Go type checker", build_type_checker):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            culprit, options = build(folder)
            same = [capture(folder / "same", number) for number in range(SAME_RUNS)]
            regressed = [capture(folder / "regressed", number) for number in range(REGRESSED_RUNS)]
            assess(label, same, regressed, culprit, options)


if __name__ == "__main__":
    main()
