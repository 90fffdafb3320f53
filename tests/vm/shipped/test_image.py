"""The image's files, and its signatures. cosign runs where it can reach nothing but loopback."""
import json
import os
import tarfile

import pytest

from cluster import private_network, wait_for
from guest import HOST_ARCH, unpack
from rig import running
from shipped import VERSION
from support import BUILD, ROOT, run

IMAGES = BUILD / "image"
COSIGN = os.environ["COSIGN"]
MAKE = ["make", "-C", ROOT, "--assume-old=image", f"BUILD={BUILD}", f"COSIGN={COSIGN}"]
ELF_MACHINES = {"amd64": 62, "arm64": 183}
REGISTRY = "127.0.0.1:5000"


def blob(descriptor):
    return IMAGES / "oci/blobs" / descriptor["digest"].replace(":", "/")


def read(descriptor):
    return json.loads(blob(descriptor).read_text())


@pytest.mark.parametrize("arch", ELF_MACHINES)
def test_the_image_has_two_programs_their_libraries_and_no_shell(arch, tmp_path):
    index = read(json.loads((IMAGES / "oci/index.json").read_text())["manifests"][0])
    manifest = read(next(entry for entry in index["manifests"] if entry["platform"]["architecture"] == arch))
    assert read(manifest["config"])["config"]["User"] == "65532:65532"
    with tarfile.open(blob(*manifest["layers"])) as layer:
        ptop = layer.getmember("usr/libexec/witness/ptop")
        assert (ptop.uid, ptop.gid, ptop.mode & 0o7777) == (0, 65532, 0o750)
        assert "SCHILY.xattr.security.capability" in ptop.pax_headers
        assert {name for name in layer.getnames() if "bin/" in name} == {"bin/chown", "usr/bin/witness"}
        layer.extractall(tmp_path)

    files = [path for path in tmp_path.rglob("*")
             if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    assert {path.read_bytes()[18] for path in files} == {ELF_MACHINES[arch]}
    needed = {line.split("[")[1].rstrip("]")
              for line in run("readelf", "--dynamic", *files).stdout.splitlines()
              if "(NEEDED)" in line}
    assert needed <= {path.name for path in files}


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    """Runs a command beside two key pairs, `ours` and `other`."""
    folder = tmp_path_factory.mktemp("keys")
    with private_network() as inside:
        def offline(*command, **options):
            return run(*inside, *command, cwd=folder, timeout=600, **options, env={
                "PATH": os.environ["PATH"], "HOME": str(folder), "COSIGN_PASSWORD": "",
                "COSIGN_KEY": f"{folder}/ours.key"})

        for name in "ours", "other":
            offline(COSIGN, "generate-key-pair", "--output-key-prefix", name)
        offline.inside = inside
        yield offline


def test_signed_archives_verify_with_that_key_alone(offline):
    offline(*MAKE, "image-sign")
    verify = (COSIGN, "verify-blob", "--insecure-ignore-tlog", "--signature", IMAGES / "SHA256SUMS.sig",
              IMAGES / "SHA256SUMS")

    offline(*verify, "--key", "ours.pub")
    assert "invalid signature" in offline(*verify, "--key", "other.pub", status=1).stderr
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=IMAGES).stdout.count(": OK") == len(ELF_MACHINES)


def test_a_pushed_image_verifies_with_that_key_alone(offline, tmp_path):
    registry = unpack("--only", "^docker-registry$", HOST_ARCH, "docker-registry") / "usr/bin/docker-registry"
    (tmp_path / "config").write_text(json.dumps({"version": "0.1", "storage": {"inmemory": {}},
                                                 "http": {"addr": REGISTRY},
                                                 "log": {"level": "error", "accesslog": {"disabled": True}}}))
    with running(*offline.inside, registry, "serve", tmp_path / "config", ready=False) as server:
        wait_for(lambda: server.poll() is not None or offline("ss", "-Hltn").stdout,
                 lambda: "the registry does not listen")
        offline(*MAKE, "image-push", f"IMAGE={REGISTRY}/witness", "SKOPEO_OPTIONS=--dest-tls-verify=false")
        verify = COSIGN, "verify", "--insecure-ignore-tlog", f"{REGISTRY}/witness:{VERSION}"

        claim = json.loads(offline(*verify, "--key", "ours.pub").stdout)[0]["critical"]["image"]
        assert "no matching signatures" in offline(*verify, "--key", "other.pub", status=None).stderr
    assert len(read({"digest": claim["docker-manifest-digest"]})["manifests"]) == len(ELF_MACHINES)
