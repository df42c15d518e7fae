"""MLflow's UI on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
import webbrowser

from parfocal.errors import Failure, InputError
from parfocal.redaction import redact_text
from parfocal.terminal import print_text
from parfocal.tracking import store

_HOST = "127.0.0.1"


def open_ui(uri: str, port: int) -> None:
    """Serve a database until interrupted. A server is its own UI."""
    if uri.startswith(("http://", "https://")):
        return _visit(redact_text(uri))
    if (file := store.sqlite_file(uri)) and not file.exists():
        raise InputError(f"{file} does not exist. Run a search here first, or give --tracking.")
    if not 0 < port < 2**16 or _listening(port):
        raise InputError(f"port {port} is not free. Give another with --port.")
    command = ["mlflow", "ui", "--host", _HOST, "--port", str(port), "--workers", "1"]
    variables = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment = store.environment(uri) | variables
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with subprocess.Popen(
        [sys.executable, "-m", *command, "--uvicorn-opts", "--log-level warning"],
        env=environment,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    ) as server:
        try:
            while server.poll() is None and not _listening(port):
                time.sleep(0.1)
            if server.poll() is None:
                _visit(f"http://{_HOST}:{port}")
            raise Failure(f"MLflow's server ended with status {server.wait()}.")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)  # It has children.


def _visit(address: str) -> None:
    print_text(f"The MLflow UI is at {address}")
    if sys.stdout.isatty():
        webbrowser.open(address)


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
