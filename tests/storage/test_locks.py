import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from relay_ray.errors import RelayError
from relay_ray.storage import hold_lock, lease, locks
from relay_ray.storage.lease import Lease
from tests.storage.servers import wait_until


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(locks, "POLL_SECONDS", 0.02)


def test_a_second_run_waits_and_says_so(store):
    notices, entered = [], threading.Event()

    def second():
        with hold_lock(store, "eqr", notices.append) as lock:
            lock.check()
            entered.set()

    with ThreadPoolExecutor(1) as thread:
        with hold_lock(store, "eqr", pytest.fail) as lock:
            waiting = thread.submit(second)
            wait_until(lambda: notices)
            lock.check()
            assert not entered.is_set()
        waiting.result()
    assert notices == ["Waiting for another run that holds the eqr lock"]


def test_areas_do_not_block_each_other_and_a_failure_frees_the_lock(store):
    with (
        pytest.raises(KeyError),
        hold_lock(store, "eqr", pytest.fail),
        hold_lock(store, "grid", pytest.fail),
    ):
        raise KeyError
    with hold_lock(store, "eqr", pytest.fail) as lock:
        lock.check()


def test_contending_runs_never_overlap(store):
    def increment(_):
        with hold_lock(store, "eqr", lambda notice: None):
            store.write("count", store.read("count") + b"+")

    store.write("count", b"")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(increment, range(8)))
    assert store.read("count") == b"+" * 8


def test_a_held_lease_is_renewed_and_old_claims_are_removed(s3_store, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.3)
    claims = s3_store / "locks/eqr"
    with hold_lock(s3_store, "eqr", pytest.fail):
        wait_until(lambda: any(entry.path > "000000000003" for entry in claims.files()))
    assert len(claims.files()) == 2


@pytest.mark.parametrize("kind", ["s3", "gcs"])
def test_a_stalled_run_loses_its_lease_and_cannot_take_it_back(kind, request, monkeypatch):
    folder = request.getfixturevalue(f"{kind}_store")
    stalled, successor = Lease(folder), Lease(folder)
    with monkeypatch.context() as patch:
        patch.setattr(lease, "LEASE_SECONDS", 0.2)
        assert stalled.try_acquire()
    last_seen = stalled._newest()
    wait_until(successor.try_acquire)
    for _ in range(2):
        successor._follow(successor._newest(), 60)

    # It stalled between reading the claim and renewing it, and that number is free again.
    assert not stalled._follow(last_seen, 60)
    with pytest.raises(RelayError, match="conflict"):
        stalled.check()
    stalled.release()
    successor.check()
    assert not Lease(folder).try_acquire()


def test_the_lease_of_a_run_long_dead_is_taken_without_waiting(s3_store):
    claim = lease.Claim(number=7, holder="dead", made_at=time.time() - 3600, seconds=60)
    s3_store.write("000000000007.json", claim.model_dump_json().encode())
    assert Lease(s3_store).try_acquire()
