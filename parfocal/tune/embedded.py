"""A Ray of our own, which listens on loopback, calls nobody, and leaves nothing behind."""

import logging
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any
from unittest import mock

import psutil

from parfocal.errors import NodeError, describe
from parfocal.imports import importing
from parfocal.tune.health import HealthMonitor

_TOKEN = secrets.token_hex(32)  # Ray remembers the first that a process sees.
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds to loopback, on Linux too.
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_worker_prestart": "0",  # Tune's workers cannot use the processes that it starts.
    "RAY_prestart_worker_first_driver": "0",
}
_UNNEEDED = ("start_api_server", "start_monitor", "start_log_monitor")
"""Processes that `ray.init` has no option to leave out. They cost a fifth of a short search, and
the first asks three clouds' metadata services who hosts it, even with the dashboard off."""
_MAX_TEMP_PATH_BYTES = 36
"""Ray appends up to 68 to it, and a socket's path holds 107."""
_REGISTERING_SECONDS = 20
_OBJECT_STORE_BYTES = 100 * 2**20  # Only reports pass through it.


@contextmanager
def embedded(on_failure: Callable[[str], None]) -> Iterator[None]:
    """`on_failure` gets the cause, from another thread, if one of Ray's own processes dies."""
    token = os.environ.get("RAY_AUTH_TOKEN", _TOKEN)
    modules = os.pathsep.join(filter(None, sys.path))
    with (
        mock.patch.dict(os.environ, _PRIVATE, RAY_AUTH_TOKEN=token, PYTHONPATH=modules),
        ExitStack() as stack,
    ):
        import ray
        from ray._private import node, ray_constants, services, worker

        ray_constants.ENABLE_RAY_CLUSTER = False  # In case the caller imported Ray before us.
        stack.callback(ray.shutdown)
        with (
            mock.patch.multiple(node.Node, **dict.fromkeys(_UNNEEDED, mock.DEFAULT)),
            mock.patch.object(node.Node, "_register_shutdown_hooks"),  # They are slow to stop.
            mock.patch.object(worker, "listen_error_messages"),  # The journal has the causes.
            mock.patch.object(services, "get_node", partial(_when_registered, services.get_node)),
            # A signal to this process group, as from `timeout`, must not kill them before the stop.
            mock.patch.object(
                services, "ConsolePopen", partial(services.ConsolePopen, process_group=0)
            ),
            _report_start_failure(),
            _abandoned_on_error(),
        ):
            context: Any = ray.init(
                "local",
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                logging_level=logging.CRITICAL,
                log_to_driver=False,
                _temp_dir=_choose_temp_directory(),
            )
        with _janitor(), closing(HealthMonitor(on_failure)) as health:
            health.start_polling(f"{context.address_info['session_dir']}/logs")
            yield
    # Ray's logs stay only if something went wrong.
    if not health.has_failed:
        shutil.rmtree(context.address_info["session_dir"], ignore_errors=True)


def _choose_temp_directory() -> str | None:
    """Return a directory for Ray if the usual one would make the paths of its sockets too long."""
    usual = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    return f"/tmp/ray-{os.getuid()}" if len(os.fsencode(usual)) > _MAX_TEMP_PATH_BYTES else None


@contextmanager
def _report_start_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise NodeError(
            f"Ray did not start: {describe(error).rstrip('.')}. If the machine is busy, run the "
            "same command again."
        ) from None


def _when_registered(get_node: Callable[[str, str], Any], address: str, node: str) -> Any:
    """Ray would wait for its node in C, where no signal is heard for seconds."""
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    with importing():
        import ray.tune  # noqa: F401  It takes a second, and the node is still starting.
    client, deadline = GcsClient(address), time.monotonic() + _REGISTERING_SECONDS
    while not client.get_all_node_info() and time.monotonic() < deadline:
        time.sleep(0.05)
    return get_node(address, node)


@contextmanager
def _abandoned_on_error() -> Iterator[None]:
    """Kill what a start that was cut short has launched. Ray would wait a second for each."""
    older = psutil.Process().children()
    try:
        yield
    except BaseException:
        for child in set(psutil.Process().children()).difference(older):
            for process in (*child.children(recursive=True), child):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        raise


@contextmanager
def _janitor() -> Iterator[None]:
    """End the raylet's agents if this process is killed: they would linger for a minute."""
    raylets = (child for child in psutil.Process().children() if child.name() == "raylet")
    agents = [str(agent.pid) for raylet in raylets for agent in raylet.children()]
    command = ["sh", "-c", 'read -r done || kill -9 "$@" 2>/dev/null', "janitor", *agents]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as janitor:
        try:
            yield
        finally:
            janitor.communicate(b"done\n")
