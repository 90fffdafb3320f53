"""What holds for every subcommand."""
from support import witness


def test_unknown_subcommand_is_bad_usage_and_stays_text():
    assert "unknown subcommand 'x\\x1b[2J'" in witness("x\x1b[2J", status=2).stderr


def test_help_goes_to_stdout():
    assert "usage: witness" in witness("--help").stdout
