"""A real Ray cluster on loopback, whose nodes share nothing with this process but a token."""

import json
import os
import secrets
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import ray  # noqa: F401 (makes its copy of psutil importable)

from tests.storage.servers import free_port, wait_until

ROOT = Path(__file__).parents[2]
NOTICE_DEATHS_SOON = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 4,
    "health_check_timeout_ms": 60_000,
}


# What `ray.cluster_utils.Cluster.add_node` does, in a process with an environment of its own.
# `ray start` would listen on every interface and post a usage record.
NODE = """
import json, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.utils import write_ray_address

options = json.loads(sys.argv[1])
common = {"num_gpus": 0, "object_store_memory": 80_000_000, "include_log_monitor": False}
node = Node(RayParams(**common, **options), head="gcs_address" not in options)
# Without this a job would join any Ray that it finds running on the machine.
write_ray_address(node.gcs_address)
print("The node is up", flush=True)
sys.stdin.read()
"""


class Node:
    """One Ray node, with a scratch folder of its own. It ends with this process."""

    def __init__(self, folder, environment, options):
        self.scratch = folder / "scratch"
        self.scratch.mkdir(parents=True)
        self.log = folder / "log"
        # Nodes that start together would otherwise choose the same names.
        for name in ("raylet_socket_name", "plasma_store_socket_name"):
            options[name] = str(folder / name)
        options["dashboard_agent_listen_port"] = free_port()
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", NODE, json.dumps(options)],
                env={**environment, "TMPDIR": str(self.scratch)},
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        return "The node is up" in self.log.read_text()

    def processes(self):
        import psutil

        return psutil.Process(self.process.pid).children(recursive=True)

    def kill(self):
        """As a spot machine goes: every process at once, without a word."""
        if self.process.poll() is None:
            for process in [self.process, *self.processes()]:
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            self.process.communicate()


class Cluster:
    """A head that runs no units, and workers of one CPU each."""

    def __init__(self, folder):
        self.folder, self.nodes = folder, []
        self.address, self.dashboard = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self.environment = {
            **os.environ,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONUNBUFFERED": "1",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": str(folder),
        }

    def start(self):
        head = self._add(
            num_cpus=0,
            gcs_server_port=int(self.address.rpartition(":")[2]),
            dashboard_port=int(self.dashboard.rpartition(":")[2]),
            include_dashboard=True,
            _system_config=NOTICE_DEATHS_SOON,
        )
        wait_until(head.is_up)

    def _add(self, **options):
        self.nodes.append(Node(self.folder / f"node{len(self.nodes)}", self.environment, options))
        return self.nodes[-1]

    def add_worker(self):
        return self._add(gcs_address=self.address, num_cpus=1, memory=4 * 10**9)

    @property
    def workers(self):
        return [node for node in self.nodes[1:] if node.process.poll() is None]

    def resize(self, count):
        for node in self.workers[count:]:
            node.kill()
        for _ in range(count - len(self.workers)):
            self.add_worker()
        workers = self.workers
        wait_until(lambda: all(node.is_up() for node in workers))
        wait_until(lambda: [n["state"] for n in self._list("nodes")].count("ALIVE") == count + 1)

    def get(self, path):
        token = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"}
        reply = httpx.get(self.dashboard + path, headers=token, timeout=60, trust_env=False)
        return reply.raise_for_status().json()["data"]

    def _list(self, kind):
        return self.get(f"/api/v0/{kind}?limit=10000")["result"]["result"]

    def actors(self):
        """The state of each of the pool's actors that has not ended."""
        states = (
            actor["state"] for actor in self._list("actors") if actor["class_name"] == "Actor"
        )
        return sorted(state for state in states if state != "DEAD")

    def python(self, *arguments, **variables):
        """A process on the head's machine."""
        return subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env={**self.environment, **variables},
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def stop(self):
        for node in reversed(self.nodes):
            node.kill()
