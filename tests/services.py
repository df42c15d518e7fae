"""Real servers on loopback, each behind a proxy that can fail or slow down."""

import json
import os
import select
import shutil
import socket
import socketserver
import sys
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from parfocal.storage import Bucket, bucket
from tests.processes import background, free_port, wait_until_serving

KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "only-for-tests"}
BUCKET = "searches"


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.delay, self._port, self._down_until = 0, port, 0

    def fail_for(self, seconds):
        self._down_until = time.monotonic() + seconds

    def finish_request(self, client, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(2**16)) or time.monotonic() < self._down_until:
                    return
                time.sleep(self.delay * (source is client))
                (server if source is client else client).sendall(data)


@contextmanager
def proxy_to(port):
    with Proxy(port) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()


def _s3_command(folder, port):
    """SeaweedFS, a real S3 server, or moto where that is absent."""
    beside = Path(sys.prefix, "seaweedfs/bin")
    if not (weed := shutil.which("weed") or shutil.which("weed", path=beside)):
        return [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    keys = dict(zip(("accessKey", "secretKey"), KEYS.values(), strict=True))
    identity = {"name": "tester", "credentials": [keys], "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = [
        f"-{part}.port{grpc}={port if (part, grpc) == ('s3', '') else free_port()}"
        for part in ("master", "volume", "filer", "s3")
        for grpc in ("", ".grpc")
    ]
    local = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
    small = ["-master.volumeSizeLimitMB=64", "-volume.max=64"]
    return [
        weed,
        "server",
        f"-dir={folder}",
        "-s3",
        f"-s3.config={folder}/s3.json",
        *local,
        *small,
        *ports,
    ]


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The proxy, and the variables with which any process reaches the server through it."""
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    with background(*_s3_command(folder, port), cwd=folder) as server, proxy_to(port) as proxy:
        variables = KEYS | {
            "AWS_ENDPOINT_URL": proxy.url,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }
        wait_until_serving(server, port)
        with _using(variables):
            bucket._client().create_bucket(Bucket=BUCKET)
            Bucket(BUCKET, "", patience=60).write("ready", b"1" * 2**12)
        yield SimpleNamespace(proxy=proxy, variables=variables)


@contextmanager
def _using(variables):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        bucket._client.cache_clear()
        yield


@pytest.fixture
def s3(s3_server):
    """An empty folder in S3."""
    with _using(s3_server.variables):
        yield SimpleNamespace(folder=Bucket(BUCKET, uuid.uuid4().hex), proxy=s3_server.proxy)
    s3_server.proxy.fail_for(0)


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory, s3_server):
    """The proxy to a server whose clients put artifacts in S3 themselves."""
    folder, port = tmp_path_factory.mktemp("mlflow"), free_port()
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (
        background(
            *(sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1),
            *("--backend-store-uri", f"sqlite:///{folder}/mlflow.db", "--no-serve-artifacts"),
            *("--default-artifact-root", f"s3://{BUCKET}/artifacts"),
            env=os.environ | s3_server.variables | quiet,
            cwd=folder,
        ) as server,
        proxy_to(port) as proxy,
    ):
        wait_until_serving(server, port)
        yield proxy
