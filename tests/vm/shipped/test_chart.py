"""The chart and the sidecar example against a real API server."""
import copy
import json

import pytest

from cluster import CHART, api_server
from shipped import CAPABILITIES, VERSION
from support import ROOT

LEAST = {"image": {"repository": "registry.example.com/witness"},
         "agent": {"targets": [{"namespace": "prod", "workload": "pricing", "uid": 1000000}],
                   "tenant": "acme",
                   "hubUrl": "https://hub.example.com", "tokenSecret": "bootstrap"}}
VARIANTS = {
    "least": {},
    "own-hub": {"agent": {"hubUrl": "", "caSecret": "tls"},
                "hub": {"enabled": True, "tlsSecret": "tls", "args": ["--host-name=a"],
                        "storage": {"className": "b"}}},
    "hub-alone": {"agent": {"enabled": False}, "hub": {"enabled": True, "tlsSecret": "tls"}},
    "no-hub": {"image": {"digest": "sha256:" + "0" * 64, "pullSecrets": [{"name": "pull"}]},
               "agent": {"hubUrl": "", "settings": {"exporters": []},
                         "appArmorProfile": {"type": "Unconfined"},
                         "env": [{"name": "HTTPS_PROXY", "value": "http://proxy:3128"}]}},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def render(cluster, changes, **options):
    values = copy.deepcopy(LEAST)
    for part, settings in changes.items():
        values.setdefault(part, {}).update(settings)
    return cluster.helm("template", "--kube-version=1.34.0", "w", values=values, **options)


def submit(cluster, manifest, **options):
    return cluster.kubectl("create", "--dry-run=server", "--validate=strict", "--warnings-as-errors",
                           "--output=json",
                           "-f", "-", input=manifest, **options)


def accepted(cluster, manifest):
    """The objects by kind, as the server would store them."""
    items = json.loads("[" + submit(cluster, manifest).stdout.replace("\n}\n{", "},{") + "]")
    return {item["kind"]: item for item in items}


def assert_ptop_can_gain_its_capabilities(pod):
    """The server accepts a misspelt capability, and settings that leave ptop with none."""
    security = pod["containers"][-1]["securityContext"]
    assert security["capabilities"] == {"drop": ["ALL"], "add": CAPABILITIES}
    assert security["allowPrivilegeEscalation"] and security["runAsNonRoot"] and "privileged" not in security
    assert pod["automountServiceAccountToken"] is False


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_chart_passes_strict_validation_and_asks_for_no_permission(cluster, variant):
    objects = accepted(cluster, render(cluster, VARIANTS[variant]).stdout)

    assert set() < set(objects) <= {"ConfigMap", "DaemonSet", "Service", "StatefulSet"}
    assert ("StatefulSet" in objects) == ("hub" in VARIANTS[variant])
    if variant != "hub-alone":
        assert_ptop_can_gain_its_capabilities(objects["DaemonSet"]["spec"]["template"]["spec"])
        listed = json.loads(objects["ConfigMap"]["data"]["targets.json"])
        assert listed == {"targets": LEAST["agent"]["targets"]}


def test_the_validation_is_strict(cluster):
    misspelt = render(cluster, {}).stdout.replace("hostPID", "hostPid")
    assert 'unknown field "spec.template.spec.hostPid"' in submit(cluster, misspelt, status=1).stderr


def test_the_sidecar_passes_strict_validation(cluster):
    pod = accepted(cluster,
                   (CHART.parent / "sidecar.yaml").read_text())["Deployment"]["spec"]["template"]["spec"]
    assert pod["shareProcessNamespace"]
    assert_ptop_can_gain_its_capabilities(pod)


@pytest.mark.parametrize("changes, cause", [
    ({"image": {"repository": ""}}, "image.repository is empty"),
    ({"agent": {"targets": []}}, "agent.targets is empty"),
    ({"agent": {"hubUrl": ""}}, "the agent has nothing to do"),
    ({"agent": {"tokenSecret": ""}}, "agent.tokenSecret is empty"),
    ({"agent": {"tennant": "acme"}}, "'tennant' not allowed"),
    ({"hub": {"enabled": True}}, "hub.tlsSecret is empty")])
def test_values_that_could_not_work_are_refused_by_name(cluster, changes, cause):
    assert cause in render(cluster, changes, status=1).stderr


def test_every_manifest_names_this_release():
    assert f"\nversion: {VERSION}\nappVersion: {VERSION}\n" in (CHART / "Chart.yaml").read_text()
    for manifest in CHART.parent / "sidecar.yaml", ROOT / "packaging/compose/compose.yaml":
        assert f"/witness:{VERSION}" in manifest.read_text()
