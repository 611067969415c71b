"""The manifests, as a real API server takes them. A long test: micromamba fetches the programs.

The controller manager makes the pods, so that admission judges them too. No pod is started.
"""

import json
import os
import re
import secrets
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer.main

from pipeline.bus.settings import BusSettings
from pipeline.bus.topics import ROLE_OF
from pipeline.cli.main import app
from tests.bus.rig import ROOT, eventually, free_port
from tests.marks import long

pytestmark = long
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rarepath/kubernetes"
ROLES = ("assign", "update", "score")
# Stands in for KEDA's own definition, and takes any content.
SCALED_OBJECT = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: scaledobjects.keda.sh}
spec:
  group: keda.sh
  scope: Namespaced
  names: {kind: ScaledObject, plural: scaledobjects}
  versions:
    - {name: v1alpha1, served: true, storage: true,
       schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
"""


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Runs kubectl against a control plane on loopback."""
    if not (TOOLS / "bin/kubectl").exists():
        create = ["micromamba", "create", "-q", "-y", "-p", TOOLS, "-c", "conda-forge"]
        subprocess.run([*create, "kubernetes-server", "kubernetes-client", "etcd"], check=True)
    folder, token, port = tmp_path_factory.mktemp("cluster"), secrets.token_hex(), free_port()
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True)
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(json.dumps(config))

    def run(arguments, check=True, input=None):
        command = [
            TOOLS / "bin/kubectl",
            "--kubeconfig=config",
            "--cache-dir=.",
            *arguments.split(),
        ]
        done = subprocess.run(command, cwd=folder, input=input, capture_output=True, text=True)
        assert not check or (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    with ExitStack() as stack:

        def start(program, options):
            log = stack.enter_context((folder / f"{program}.log").open("w"))
            command = [TOOLS / "bin" / program, *options.split()]
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)

        start(
            "etcd",
            f"--listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer} "
            f"--initial-advertise-peer-urls={peer} --initial-cluster=default={peer}",
        )
        start(
            "kube-apiserver",
            f"--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "
            f"--secure-port={port} --endpoint-reconciler-type=none --cert-dir=. "
            "--token-auth-file=tokens --service-account-issuer=test "
            "--service-account-key-file=key --service-account-signing-key-file=key",
        )
        eventually(lambda: run("get --raw /readyz", check=False) == "ok", 120)
        controllers = "deployment,replicaset,job,serviceaccount,disruption"
        start(
            "kube-controller-manager",
            f"--kubeconfig=config --secure-port=0 --leader-elect=false --controllers={controllers}",
        )
        yield run


@pytest.fixture(scope="module")
def applied(kubectl):
    """Gives the objects of a kind by their component, once the pods have been made."""

    def get(kind):
        items = json.loads(kubectl(f"get {kind} -l app.kubernetes.io/name -o json"))["items"]
        return {item["metadata"]["name"].split("-")[1]: item for item in items}

    kubectl("label namespace default pod-security.kubernetes.io/enforce=restricted")
    kubectl("label namespace default pod-security.kubernetes.io/warn=restricted")
    kubectl("apply -f -", input=SCALED_OBJECT)
    kubectl("wait --for=condition=Established crd/scaledobjects.keda.sh")
    for _ in range(2):
        kubectl(f"apply --validate=strict -k {ROOT}/infra/kubernetes")
    eventually(lambda: len(get("pods")) == 6)
    return get


def test_pods_are_admitted_as_restricted_with_commands_and_settings_that_exist(applied):
    pods = applied("pods")
    assert pods.keys() == {"init", "forward", "console", *ROLES}
    for name, pod in pods.items():
        container, *others = pod["spec"]["containers"]
        assert len(others) == (name == "console")
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"]["memory"]
        assert ("readinessProbe" in container) == (name != "init")
        assert ("env" in container) == (name == "forward")
        verb, *options = container["args"]
        typer.main.get_command(app).commands[verb].make_context(verb, options)
    (settings,) = applied("configmaps").values()
    given = {name.removeprefix("RAREPATH_").lower(): v for name, v in settings["data"].items()}
    (port,) = pods["score"]["spec"]["containers"][0]["ports"]
    assert BusSettings(**given).metrics_port == port["containerPort"]


def test_the_console_stays_on_loopback_beside_the_keeper_of_its_history(applied, kubectl):
    console, keeper = applied("pods")["console"]["spec"]["containers"]
    commands = typer.main.get_command(app).commands
    serve, history = (
        commands[verb].make_context(verb, options).params
        for verb, *options in (console["args"], keeper["args"])
    )
    assert (serve["host"], serve["live"], serve["history"]) == (None, True, history["folder"])
    for container in (console, keeper):
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        assert Path(serve["history"]).parent == Path(mounts["history"])
    for part in ("image", "envFrom", "securityContext"):
        assert console[part] == keeper[part]
    assert "rarepath" not in kubectl("get services -o name")


def test_each_budget_covers_its_own_pod(applied):
    def covered():
        return {name: each["status"]["expectedPods"] for name, each in applied("pdb").items()}

    eventually(lambda: covered() == dict.fromkeys(["forward", *ROLES], 1))


def test_each_role_scales_on_a_topic_that_it_reads(applied, kubectl):
    scalers = [item["spec"] for item in json.loads(kubectl("get scaledobjects -o json"))["items"]]
    scaled = {}
    for scaler in scalers:
        target = json.loads(kubectl(f"get deployment {scaler['scaleTargetRef']['name']} -o json"))
        role = target["spec"]["template"]["spec"]["containers"][0]["args"][-1]
        scaled[role] = ROLE_OF[scaler["triggers"][0]["metadata"]["query"].split('"')[-2]]
    assert scaled == {role: role for role in ROLES}


def test_the_manual_s_overlay(applied, kubectl, tmp_path):
    (overlay,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.S)
    (tmp_path / "rarepath").symlink_to(ROOT)
    (tmp_path / "overlay").mkdir()
    (tmp_path / "overlay/kustomization.yaml").write_text(overlay)
    built = kubectl(f"kustomize {tmp_path}/overlay")
    assert built.count("image: registry.example/rarepath") == 7
    assert built.count("prometheus.ops") == 3
    assert built.count('rarepath_lag{namespace="security",') == 3
    kubectl("create namespace security")
    kubectl("apply --dry-run=server -f -", input=built)
