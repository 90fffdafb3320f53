"""A clone of HEAD in a new Debian 12 that has only make and git."""
import json

import pytest

from support import ROOT, run

SCRIPT = """
echo "compilers: $(command -v cc gcc clang | wc -l)"
make demo
make install PREFIX=/opt/empty
for release in 1 2; do cc -O2 -g -DRELEASE=$release -o /opt/checkout$release demo/checkout.c; done
cd /
rm -rf /root/witness /srv/witness.git

useradd --create-home --groups witness user
mkdir /etc/witness
echo '{"targets": [{"workload": "checkout"}]}' >/etc/witness/targets.json
for release in 1 2; do
    cp /opt/checkout$release /opt/checkout
    /opt/checkout &
    runuser -u user -- /opt/empty/bin/witness capture --workload checkout --version v$release --json \\
        --warmup 1 --duration 8 --hz 997 >/tmp/result || { kill $!; exit 1; }
    kill $!
    wait
done
echo "== result"
cat /tmp/result
"""


@pytest.fixture(scope="module")
def output():
    return run(ROOT / "tests/vm/fresh-debian", SCRIPT, timeout=3600).stdout


def test_the_demo_installs_what_it_needs_and_names_the_culprit(output):
    assert output.startswith("compilers: 0\n")
    assert "regressed: validate_coupon\n" in output


def test_an_installed_copy_names_the_culprit_for_an_ordinary_user_with_the_checkout_gone(output):
    diff = json.loads(output.split("== result\n")[1])["diff"]
    assert (diff["verdict"], diff["findings"][0]["function"]) == ("regressed", "validate_coupon")
