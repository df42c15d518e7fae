"""A Ray cluster of real processes on loopback."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.processes import background, free_port, wait_until_serving

RAY = Path(sys.executable).with_name("ray")
# `ray start` joins no head that is bound to loopback, so this does as `ray.cluster_utils` does.
_NODE = """
import json, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
node = Node(RayParams(**json.loads(sys.argv[1])), head=False)
signal.pause()
"""


class Cluster(ExitStack):
    def __init__(self, variables):
        super().__init__()
        self._home = self.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))  # A short path.
        Path(self._home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        self._port, self._dashboard = free_port(), free_port()
        self.env = os.environ | variables | {
            "HOME": self._home,
            "PATH": f"{RAY.parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_ADDRESS": f"127.0.0.1:{self._port}",
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{self._dashboard}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_enable_worker_prestart": "0",
            "TOY_EMULATES_GPU": "1",
        }  # fmt: skip

    def start_head(self, *options, **variables):
        agent = free_port()
        command = [RAY, "start", "--head", "--block", "--num-cpus=0", "--num-gpus=0", *options]
        command += [f"--port={self._port}", f"--dashboard-port={self._dashboard}"]
        command += [
            f"--ray-client-server-port={free_port()}",
            f"--dashboard-agent-listen-port={agent}",
        ]
        command += ["--min-worker-port=0", "--max-worker-port=0", f"--temp-dir={self._home}"]
        return self._start([*command, f"--object-store-memory={10**8}"], agent, variables)

    def add_node(self, *, cpus, gpus=0, wrapper=()):
        agent = free_port()
        options = {"gcs_address": self.env["RAY_ADDRESS"], "dashboard_agent_listen_port": agent}
        options |= {"num_cpus": cpus, "num_gpus": gpus, "object_store_memory": 10**8}
        options |= {"min_worker_port": 0, "max_worker_port": 0}
        return self._start([*wrapper, sys.executable, "-c", _NODE, json.dumps(options)], agent, {})

    def job(self, *arguments):
        command = [RAY, "job", *map(str, arguments)]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=400)

    def _start(self, command, agent, variables):
        node = self.enter_context(background(*command, env=self.env | variables, cwd=self._home))
        wait_until_serving(node, agent)
        return node
