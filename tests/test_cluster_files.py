"""The files in cluster/, each against the schema of the tool that reads it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml
from dockerfile_parse import DockerfileParser
from ray.autoscaler._private.util import fillout_defaults, validate_config
from ray.runtime_env import RuntimeEnv

from parfocal.cli import main

CLUSTER = Path(__file__).parents[1] / "cluster"


def read(name):
    return yaml.safe_load((CLUSTER / name).read_text())


def test_the_launcher_file_has_private_spot_gpu_workers_that_scale_from_none():
    config = read("aws.yaml")
    validate_config(fillout_defaults(read("aws.yaml")))
    gpu = config["available_node_types"]["gpu"]
    assert (gpu["min_workers"], gpu["node_config"]["InstanceMarketOptions"]["MarketType"]) == (
        0,
        "spot",
    )
    assert config["provider"]["use_internal_ips"]
    assert all(
        t["node_config"]["SecurityGroupIds"] for t in config["available_node_types"].values()
    )


def test_the_rayjobs_pods_and_command_are_valid():
    spec = read("rayjob.yaml")["spec"]
    cluster = spec["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}} | group["template"]
        kubernetes_validate.validate(pod, "1.33", strict=True)
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert main([*spec["entrypoint"].split()[1:], "--dry-run"]) == 0


@pytest.mark.skipif(
    "KUBERAY_CRD" not in os.environ, reason="set KUBERAY_CRD to ray.io_rayjobs.yaml"
)
def test_the_rayjob_suits_kuberays_own_schema():
    versions = yaml.safe_load(Path(os.environ["KUBERAY_CRD"]).read_text())["spec"]["versions"]
    (schema,) = (v["schema"]["openAPIV3Schema"] for v in versions if v["name"] == "v1")
    assert not list(jsonschema.Draft4Validator(schema).iter_errors(read("rayjob.yaml")))


def test_the_runtime_env_is_one():
    fields = read("runtime-env.yaml")
    assert RuntimeEnv(**fields).keys() == fields.keys() <= RuntimeEnv.known_fields


def test_the_compose_file_publishes_one_port_on_loopback():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([*check, CLUSTER / "compose.yaml"], check=True)
    ports = [
        p for service in read("compose.yaml")["services"].values() for p in service.get("ports", ())
    ]
    assert ports == ["${MLFLOW_BIND:-127.0.0.1}:5000:5000"]


def test_the_dockerfile_copies_what_exists_and_leaves_root():
    with (CLUSTER / "Dockerfile").open("rb") as file:
        steps = [(s["instruction"], s["value"]) for s in DockerfileParser(fileobj=file).structure]
    assert {name for name, _ in steps} == {
        "COMMENT",
        "FROM",
        "RUN",
        "WORKDIR",
        "COPY",
        "USER",
        "ENV",
    }
    sources = [path for name, value in steps if name == "COPY" for path in value.split()[:-1]]
    assert all((CLUSTER.parent / source).exists() for source in sources)
    assert ("USER", "1000") in steps


@pytest.mark.parametrize("file", sorted(CLUSTER.iterdir()), ids=lambda file: file.name)
def test_no_file_holds_a_secret_or_is_open_to_the_world(file):
    text = re.sub(r"\$\{.*?\}|#.*", "", file.read_text())
    assert not re.search(r"(?i)(password|secret\w*|key_id|auth_token)[:=] *[^\s~]", text)
    assert not re.search(r"0\.0\.0\.0/0|::/0|LoadBalancer|NodePort", text)
