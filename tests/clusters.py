"""A Ray cluster of two nodes that keeps to loopback."""

from contextlib import suppress
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil

from tests.servers import Raw, Server, in_turn

# The first makes Ray use loopback, rather than look for this machine's address.
VARIABLES = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "disabled"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def end(process):
    """With all that it started."""
    family = [process := psutil.Process(process.pid), *process.children(recursive=True)]
    for each in family:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    psutil.wait_procs(family, 5)


@contextmanager
def two_nodes():
    """The head's address, and the process of each node."""
    with ExitStack() as stack:
        home, port = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))), free_port()
        # Without this file, the head asks the clouds' metadata services where it is, even with reporting off.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        outside = stack.enter_context(closing(Server(in_turn(Raw(502)))))
        caught = {"HOME": str(home), "http_proxy": outside.url, "no_proxy": "127.0.0.1,localhost"}
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={home}", "--disable-usage-stats"]
        start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--node-ip-address=127.0.0.1"]
        sizes = ["--num-cpus=1", "--num-gpus=0", "--object-store-memory=600000000", "--dashboard-agent-listen-port=0"]
        ports, nodes = ["--min-worker-port=0", "--max-worker-port=0"], []
        for place, flags in enumerate((head, [f"--address=127.0.0.1:{port}"])):
            with (log := home / f"{place}.log").open("wb") as file:
                variables = os.environ | VARIABLES | caught | {"PYTHONUNBUFFERED": "1"}
                command = [*start, *sizes, *ports, *flags]
                nodes.append(subprocess.Popen(command, stdout=file, stderr=file, cwd=home, env=variables))
            stack.callback(end, nodes[-1])
            while "Ray runtime started" not in log.read_text():
                assert nodes[-1].poll() is None, log.read_text()
                time.sleep(0.1)
        yield f"127.0.0.1:{port}", nodes
        assert not outside.asked
