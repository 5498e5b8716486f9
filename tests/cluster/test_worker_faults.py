"""A build from bucket to bucket loses workers, and ends equal to an undisturbed local run.

All that its driver does with Parquet files is ask the server to copy them.
"""

import os
import signal
from functools import partial

import pytest

from tests.cluster.driver import Driver, hold_units
from tests.cluster.trees import contents
from tests.storage.servers import wait_until


def holders(folder):
    """The node of each process that has run a unit."""
    signatures = (path.name.split("@") for path in folder.glob("*@*"))
    return {int(pid): node for pid, node in signatures}


@pytest.fixture
def held_build(cluster, editions, in_bucket, s3_store, proxy_server, tmp_path):
    """Each worker has stored a unit's output and has not yet reported it."""
    environment = {**cluster.environment, "RAY_ADDRESS": cluster.address}
    environment["AWS_ENDPOINT_URL"] = proxy_server.url  # the driver's alone
    proxy_server.requests.clear()
    home, archive = s3_store / "home", in_bucket(editions[0].archive)
    driver = Driver(home, archive, partial(hold_units, tmp_path), environment=environment)

    def finish():
        (tmp_path / "go").touch()
        assert driver.errors() == []
        assert any("its worker was lost" in notice for notice in driver.notices)
        touching_rows = [(m, h) for m, path, h in proxy_server.requests if ".parquet" in path]
        assert {(m, h["Content-Length"]) for m, h in touching_rows} == {("PUT", "0")}
        wait_until(lambda: cluster.actors() == [])
        return contents(home)

    try:
        wait_until(lambda: len(holders(tmp_path)) == 2)
        yield finish
    finally:
        driver.process.kill()


def test_a_killed_actor_changes_nothing(held_build, editions, tmp_path):
    os.kill(min(holders(tmp_path)), signal.SIGKILL)
    assert held_build() == editions[0].rows


def test_a_removed_node_changes_nothing_and_a_late_one_gets_work(
    held_build, cluster, editions, tmp_path
):
    cluster.workers[0].kill()
    late = cluster.add_worker()
    wait_until(lambda: late.scratch.parent.name in holders(tmp_path).values())
    assert held_build() == editions[0].rows
