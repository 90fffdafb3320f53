"""Bash completion, which reads what it offers from --help."""
import re

import pytest

from support import BUILD, ROOT, run, witness

SCRIPT = f"""
source /usr/share/bash-completion/bash_completion
source {ROOT}/packaging/completion/witness
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*" COMP_POINT=${{#COMP_LINE}}
_witness "$1"
printf '%s\\n' "${{COMPREPLY[@]}}"
"""
CLI = ROOT / "witness" / "cli"
SUBCOMMANDS = {name for path in CLI.glob("*.c")
               for name in re.findall(r'_subcommand = {\s+\.name = "(\w+)"', path.read_text())}


def offered(line, **options):
    return set(run("bash", "-c", SCRIPT, "bash", BUILD / "witness", *line.split(" "),
                   **options).stdout.split())


def test_every_subcommand_is_offered():
    assert offered("") == SUBCOMMANDS | {"--help", "--version"}
    assert offered("d") == {"diff", "doctor"}


@pytest.mark.parametrize("subcommand", sorted(SUBCOMMANDS))
def test_the_options_offered_are_those_that_the_parser_takes(subcommand):
    source = "".join(path.read_text() for path in CLI.glob(f"{subcommand}*.c"))
    rows = re.findall(r'{ "([a-z-]+)", \w+_argument|(?:WITH_VALUE|FLAG)\(\w+, "([a-z-]+)"', source)
    in_its_table = {"--" + "".join(row) for row in rows}
    options = offered(f"{subcommand} --")

    assert options >= in_its_table | {"--help"}
    for shared in options - in_its_table - {"--help"}:
        assert f"unknown option {shared}" not in witness(subcommand, shared, "1", "--wrong", status=2).stderr


def test_a_value_is_completed_by_its_kind(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()

    assert offered("capture --kind ") == {"head", "replicate"}
    assert offered("capture --out f", cwd=tmp_path) == {"folder"}
    assert offered("diff --base f", cwd=tmp_path) == offered("report f", cwd=tmp_path) == {"file", "folder"}
    assert offered("capture --duration f", cwd=tmp_path) == set()


def test_the_hubs_actions_are_offered():
    nouns = re.findall(r'^\t{ "(\w+)", (?:NULL|"\w+"), ', (CLI / "hub_admin.c").read_text(), re.MULTILINE)
    assert offered("hub ") == set(nouns)
    assert offered("hub tenant ") >= {"add", "enable", "disable"}
    assert offered("hub token re") == {"revoke"}
