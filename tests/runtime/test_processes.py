"""Helper processes are never left behind, and the local Dask scheduler talks only to those with its key."""

import subprocess
import sys

import httpx
import psutil
import pytest
from distributed import Client, Security
from serving import until

from smearflow.errors import SmearflowError
from smearflow.runtime import cluster, processes

SLEEPER = ("timeit", "-n1", "-r1", "import time; time.sleep(600)")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_helper_ends_with_its_block():
    with processes.child("The helper", *SLEEPER) as helper:
        helper.check()
    assert helper.process.poll() is not None


def test_a_helper_ends_when_its_parent_is_killed():
    script = """
from smearflow.runtime import processes
with processes.child("The helper", "http.server", "--bind=127.0.0.1", port := processes.free_port()) as helper:
    helper.wait_for(f"http://127.0.0.1:{port}")
    print(helper.process.pid, flush=True)
    helper.process.wait()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        helper = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
        assert until(lambda: has_ended(helper))


def test_a_helper_that_fails_is_named_with_its_last_line():
    with processes.child("The helper", "no_such_module") as helper:
        helper.process.wait()
        with pytest.raises(SmearflowError, match=r"The helper stopped: .*no_such_module"):
            helper.check()


def test_the_local_scheduler_needs_its_key_and_serves_no_page():
    with cluster.local_scheduler() as address:
        with Client(address, set_as_default=False, timeout=60) as client:
            pages = client.dashboard_link.removesuffix("/status")
        assert {httpx.get(f"{pages}/{page}").status_code for page in ("health", "json/identity.json")} == {404}
        with pytest.raises(OSError):
            Client(address, security=Security.temporary(), set_as_default=False, timeout=0.5)
