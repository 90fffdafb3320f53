"""What the tests of capture, history, push, doctor and install share."""
import json

import pytest

from standin import StandIn
from support import BUILD, run

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture(name="ptop")
def stand_in_fixture(tmp_path):
    return StandIn(tmp_path, BUILD / "witness")


def capture(ptop, *options, **settings):
    return run(*ptop.command(*options), **settings)


def capture_json(ptop, *options, **settings):
    return json.loads(capture(ptop, "--json", *options, **settings).stdout)


def history(ptop):
    return json.loads(run(ptop.witness, "history", "--state-dir", ptop.state, "--json").stdout)


def complaints(done):
    """What witness said on stderr, apart from announcing the window."""
    return [line.removeprefix("witness: ") for line in done.stderr.splitlines()
            if not line.startswith("witness: capturing ")]


def privately(script, *arguments, **settings):
    """Runs a shell script in a mount namespace of its own."""
    return run("unshare", "--mount", "--propagation", "private", "sh", "-ec", script, "sh", *arguments,
               **settings)
