"""Debian's interpreters on Debian's own kernel, on each processor."""
import pytest

from guest import CHECKOUT, PROCESSORS, Guest
from rig import Capture
from runtimes import named_share

SHOPS = {"python3": "shop.py", "ruby3.1": "shop.rb", "php8.2": "shop.php"}
SCRIPT = f"""
[ -e /etc/ld.so.cache ] || ldconfig -X
for pair in {" ".join(f"{program}:{shop}" for program, shop in SHOPS.items())}; do
    program=${{pair%:*}}
    mkfifo "/run/$program"
    "$program" "{CHECKOUT}/tests/fixtures/runtimes/${{pair#*:}}" v1 >"/run/$program" &
    read -r _ <"/run/$program"
    witness capture --pid $! --warmup 0 --duration 5 --axes cpu --out "/tmp/$program"
    kill -STOP $!
    witness capture --pid $! --warmup 0 --duration 1 --axes offcpu --budget 50 --out "/tmp/$program-stopped"
    kill -KILL $!
    cp -r "/tmp/$program" "/tmp/$program-stopped" .
done
"""


@pytest.fixture(scope="module", params=PROCESSORS)
def captures(request, tmp_path_factory):
    share = tmp_path_factory.mktemp("guest")
    guest = Guest(request.param, "6.1", ["python3", "ruby", "php8.2-cli", "libc-bin", "libc6-dbg"])
    status, output = guest.run(SCRIPT, share, timeout=1800)
    assert status == 0, output
    return share


@pytest.mark.parametrize("program", SHOPS)
def test_a_running_thread_is_fully_named(captures, program):
    capture = Capture(captures / program)
    assert named_share(capture, "serve") > 0.95, (capture.meta["notes"], capture.stacks().most_common(9))
    assert capture.share("serve", "half") > 0.2


@pytest.mark.parametrize("program", SHOPS)
def test_a_stopped_thread_is_named_by_the_sweep(captures, program):
    assert Capture(captures / f"{program}-stopped").share("serve", sample_type="off_cpu") > 0.95
