"""The embedded Ray and MLflow keep to themselves, with no help from the environment."""

import ipaddress
import os
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.processes import free_port, wait_until_gone

# Runs in every Python process, and refuses a call before it is made.
GUARD = """
import ipaddress, os, socket, sys

def guard(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    try:
        local = host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = False
    if not local:
        with open(os.environ["GUARD_LOG"], "a") as log:
            print("refused", event, host, sys.argv[0], file=log)
        raise OSError("refused by the test")

sys.addaudithook(guard)
with open(os.environ["GUARD_LOG"], "a") as log:
    print("guarded", file=log)
"""


@pytest.fixture
def bare(tmp_path):
    """An environment with an empty home, the guard, and none of the settings that quieten."""
    for folder in ("home", "guard"):
        (tmp_path / folder).mkdir()
    (tmp_path / "guard/sitecustomize.py").write_text(GUARD)
    paths = {"HOME": "home", "PYTHONPATH": "guard", "GUARD_LOG": "guard/log"}
    return {"PATH": os.environ["PATH"]} | {k: str(tmp_path / v) for k, v in paths.items()}


def listeners(process):
    found = set()
    with suppress(psutil.NoSuchProcess):
        for member in (process, *process.children(recursive=True)):
            found |= {c.laddr for c in member.net_connections() if c.status == "LISTEN"}
    return found


def is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_a_search_and_its_ui_stay_on_loopback_and_out_of_the_home_folder(write_space, bare):
    command = [sys.executable, "-m", "parfocal"]
    search = psutil.Popen([*command, "run", write_space("[fixed]\npause = 0.1")], env=bare)
    addresses, servers = set(), []
    while search.poll() is None:
        addresses |= listeners(search)
        with suppress(psutil.NoSuchProcess):
            servers += [c.environ() for c in search.children() if c.name() == "gcs_server"]
        time.sleep(0.1)
    assert search.returncode == 0
    (server, *_) = filter(None, servers)  # That of a process which is ending is empty.
    assert (server["RAY_AUTH_MODE"], len(server["RAY_AUTH_TOKEN"])) == ("token", 64)

    ui = psutil.Popen([*command, "ui", "--port", str(free_port())], env=bare, stdout=-1, text=True)
    try:
        address = ui.stdout.readline().split()[-1]
        query = f"{address}/api/2.0/mlflow/experiments/get-by-name?experiment_name=toy"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert b'"toy"' in direct.open(query, timeout=120).read()
        addresses |= listeners(ui)
        family = ui.children(recursive=True)
    finally:
        ui.terminate()
    assert ui.wait(30) == 130
    wait_until_gone(family)

    assert len(addresses) > 3
    assert all(is_loopback(address.ip) for address in addresses), addresses
    log = Path(bare["GUARD_LOG"]).read_text().splitlines()
    assert len(log) > 5
    assert set(log) == {"guarded"}
    assert list(Path(bare["HOME"]).rglob("*")) == []
