"""Starting and stopping `witness hub`, and its admin commands."""
import os
import re
import socket
import tempfile
from pathlib import Path

import pytest

from hub import Hub
from hub_support import alone_fixture, hub_fixture, tenant_fixture  # noqa: F401
from support import witness

NOBODY = 65534


def complaint(*words, status=1):
    return witness("hub", *words, status=status).stderr.splitlines()[0].removeprefix("witness: ")


def test_it_tells_systemd_when_it_is_ready_and_when_it_stops(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(30)
        with Hub(tmp_path, env={"NOTIFY_SOCKET": str(tmp_path / "notify")}) as hub:
            assert manager.recv(100) == b"READY=1"
        assert manager.recv(100) == b"STOPPING=1"
    assert hub.data_dir.stat().st_mode & 0o777 == 0o700
    assert (hub.data_dir / "hub.db").stat().st_mode & 0o777 == 0o600


def test_a_folder_and_a_port_have_one_hub(hub, tmp_path):
    assert complaint("--data-dir", hub.data_dir, "--listen", "127.0.0.1:0") == (
        f"another hub is using {hub.data_dir}")
    assert complaint("--data-dir", tmp_path, "--listen", f"127.0.0.1:{hub.port}") == (
        f"cannot listen on 127.0.0.1:{hub.port}: Address already in use")


def test_data_of_a_newer_format_is_refused_by_name(alone):
    hub = alone.hub
    hub.stop()
    hub.edit("PRAGMA user_version = 2")
    for words in (["--listen", "127.0.0.1:0"], ["tenant", "list"]):
        assert complaint(*words, "--data-dir", hub.data_dir) == (
            f"{hub.data_dir}/hub.db has format 2, and this witness reads up to format 1; use a newer witness")


def test_beyond_loopback_it_wants_tls(tmp_path):
    assert complaint("--data-dir", tmp_path, "--listen", "0.0.0.0:0").endswith(
        "in the clear: give --tls-cert and --tls-key, or --plain-http behind a proxy that does TLS")


def test_a_bad_certificate_or_key_is_named(hub, tmp_path):
    def refusal(certificate, key):
        return complaint("--data-dir", tmp_path, "--listen", "127.0.0.1:0", "--tls-cert", certificate,
                         "--tls-key", key)

    other_key = Hub(tmp_path, tls=True).ca_file.with_suffix(".key")
    assert refusal(hub.ca_file, tmp_path / "no") == f"cannot read {tmp_path}/no: No such file or directory"
    assert refusal(other_key, hub.ca_file) == f"{other_key} holds no CERTIFICATE in PEM form"
    assert refusal(hub.ca_file, other_key).endswith("The certificate and the given key do not match.")


def test_bad_usage_is_status_2_and_changes_nothing(hub, tenant):
    named = ["--tenant", tenant.name]
    for words, message in [
        (["--listen", "4747"], "--listen: '4747' is not HOST:PORT, such as 127.0.0.1:4747 or [::]:4747"),
        (["--tls-key", "key"], "--tls-cert and --tls-key go together"),
        (["tenants"], "unknown command 'tenants'"),
        (["agent"], "'agent' is followed by one of: list, revoke"),
        (["tenant", "add"], "'tenant add' needs its NAME"),
        (["tenant", "add", "a", "b"], "unexpected argument 'b'"),
        (["tenant", "add", "a/b"], "a tenant's name is up to 63 lower-case letters, digits, '.', '_' and "
                                   "'-', and starts with a letter or a digit; 'a/b' is not"),
        (["tenant", "list", "--rate", 1], "'tenant list' does not take --rate"),
        (["tenant", "set", tenant.name, "--storage", 5, "--rate", 0],
         "--rate must be a whole number from 1 to 100000, not '0'"),
        (["token", "add", *named, "--kind", "read"], "'token add' needs --kind and --name"),
        (["token", "add", *named, "--kind", "read", "--name", "a", "--expires", "1w"],
         "--expires must be a time such as 90s, 30m or 12h, from 1s to 3650d, not '1w'"),
    ]:
        assert complaint(*words, "--data-dir", hub.data_dir, status=2) == message
    assert len(tenant.listed("audit")) == 4


def test_a_command_names_what_is_missing(hub, tenant, tmp_path):
    assert complaint("token", "list", "--data-dir", tmp_path) == (
        f"{tmp_path} holds no hub's data; give --data-dir, or begin with 'witness hub init NAME'")
    assert complaint("tenant", "enable", "nobody", "--data-dir", hub.data_dir) == (
        "there is no tenant named 'nobody'")
    assert complaint("init", tenant.name, "--data-dir", hub.data_dir) == (
        f"there is already a tenant named {tenant.name}")


def test_a_lone_tenant_need_not_be_named_and_a_token_is_printed_alone(tmp_path):
    hub = Hub(tmp_path)
    hub.tenant("acme")
    for _ in range(2):
        printed = hub.admin("token", "add", "--kind", "read", "--name", "ci").stdout
        assert re.fullmatch(r"wread_[0-9a-f]{48}\n", printed)
    assert "2 tokens are named 'ci'; give the id of one" in hub.admin(
        "token", "revoke", "ci", status=2).stderr
    hub.admin("token", "revoke", hub.listed("token", "list")[0]["id"])
    assert [line.split()[1:4] for line in hub.admin("token", "list").stdout.splitlines()] == [
        ["NAME", "KIND", "STATE"], ["ci", "read", "revoked"], ["ci", "read", "live"]]
    hub.tenant("other")
    assert "there are 2 tenants; say which with --tenant" in hub.admin("token", "list", status=2).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_roots_commands_leave_the_files_to_the_folders_owner():
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        witness("hub", "init", "acme", "--data-dir", folder)
        assert {path.stat().st_uid for path in Path(folder).iterdir()} == {NOBODY}
