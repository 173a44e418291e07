"""A Ray cluster of two nodes that keeps to loopback."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from tests.servers import Raw, Server, in_turn

# The first makes Ray use loopback, rather than look for this machine's address.
VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}
_NODES = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster()
size = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 600_000_000, "include_dashboard": False}
nodes = [cluster.add_node(**size).all_processes["raylet"][0].process.pid for _ in range(2)]
print("ready", cluster.address, *nodes, flush=True)
sys.stdin.read()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def end(process):
    """With all that it started."""
    if process.poll() is not None:
        return
    family = [own := psutil.Process(process.pid), *own.children(recursive=True)]
    for each in family:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    psutil.wait_procs(family, 5)


@contextmanager
def two_nodes():
    """The head's address, and the process of each node."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        closing(Server(in_turn(Raw(502)))) as outside,
    ):
        # Without this file, the head asks the clouds' metadata services where it is, even with reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        caught = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "http_proxy": outside.url,
            "no_proxy": "127.0.0.1,localhost",
        }
        command, variables = [sys.executable, "-c", _NODES], os.environ | VARIABLES | caught
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=home, env=variables
        )
        try:
            _, address, *nodes = (
                next(line for line in process.stdout if line.startswith(b"ready")).decode().split()
            )
            yield address, [psutil.Process(int(each)) for each in nodes]
        finally:
            end(process)
        assert not outside.asked
