"""Joining a cluster, and seeing to it that every node has the code, the data and the output."""

import logging
import os
import socket
import sysconfig
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import parfocal
from parfocal.errors import InputError, StorageError, describe
from parfocal.source_snapshot import Code
from parfocal.stint import Site
from parfocal.storage import Bucket, Folder

_NOT_SHIPPED = [".?*", "__pycache__", "runs", "mlruns", "mlflow.db*"]  # ".*" would match the root.
_CONNECT_SECONDS, _PROBE_SECONDS = 10, 60


@contextmanager
def joined(address: str, site: Site, code: Code) -> Iterator[Site]:
    """A job has brought its own code. Any other driver sends it along."""
    import ray

    runtime_env: dict[str, Any] = {}
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ:
        packages = {Path(parfocal.__file__).parent, *filter(None, [code.package])}
        own = [str(p) for p in packages if not p.is_relative_to(sysconfig.get_path("purelib"))]
        runtime_env = {"py_modules": own, "excludes": _NOT_SHIPPED}
        if code.package is None:
            runtime_env["working_dir"] = str(code.file.parent)
            name = f"{code.file.name}:{site.trainable.rpartition(':')[2]}"
            site = replace(site, trainable=name, folder=".")
    try:
        head = urlsplit(address if "://" in address else f"//{address}")
        if head.port:  # Ray itself would keep trying for many minutes.
            socket.create_connection((head.hostname, head.port), _CONNECT_SECONDS).close()
        ray.init(
            address, runtime_env=runtime_env, logging_level=logging.CRITICAL, log_to_driver=False
        )
    except Exception as error:
        ray.shutdown()
        raise InputError(f"The cluster at {address} cannot be joined: {describe(error)}") from None
    try:
        yield site
    finally:
        ray.shutdown()


def prepared(site: Site) -> Site:
    """Refuse an output folder that a node cannot reach, and put the inputs where all can."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    marker, probe = f"probe-{uuid.uuid4().hex}", ray.remote(num_cpus=0, max_calls=1)(_probe)
    with site.out.writing(marker) as file:
        file.touch()
    out = replace(site.out, patience=0) if isinstance(site.out, Bucket) else site.out
    try:
        probes = {
            probe.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(out, marker): node["NodeManagerAddress"]
            for node in ray.nodes()
            if node["Alive"] and node["Resources"].get("CPU")
        }
        answered, _ = (
            ray.wait([*probes], num_returns=len(probes), timeout=_PROBE_SECONDS)
            if probes
            else ([], [])
        )
        for answer in answered:
            try:
                problem = ray.get(answer)
            except ray.exceptions.RayTaskError as error:
                problem = f"{describe(error.cause)}. Install Parfocal's dependencies on every node."
            except ray.exceptions.RayError:
                continue  # The node has just gone.
            if problem:
                raise InputError(f"On the node {probes[answer]}: {problem}")
    finally:
        site.out.remove(marker)
    # A relative address is one in a job's working folder, which every node has.
    inputs = {a: i.shipped(site.out) for a, i in site.inputs.items() if "://" in a or a[0] == "/"}
    return replace(site, inputs=inputs)


def _probe(out: Folder, marker: str) -> str | None:
    try:
        out.read(marker)
        with out.writing(marker) as file:
            file.touch()
    except FileNotFoundError:
        return f"{out} is not the folder that the driver sees. Give --out s3://bucket/folder."
    except (StorageError, OSError) as error:
        return f"{error} Give every node the driver's access to it."
    return None
