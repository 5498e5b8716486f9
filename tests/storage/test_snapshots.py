from datetime import UTC, datetime

import pytest
from pydantic import BaseModel

from relay_ray.errors import RelayError
from relay_ray.storage import Snapshots, Store


class Files(BaseModel):
    paths: list[str]


def day(number):
    return datetime(2025, 1, number, tzinfo=UTC)


def history(store, days):
    snapshots, last = Snapshots(store, "area", Files), None
    for number in days:
        store.write(f"area/files/{number}", b"xx")
        last = snapshots.commit(Files(paths=[f"area/files/{number}"]), last, day(number))
    return snapshots


def test_a_reader_sees_what_was_committed_by_its_time(store):
    snapshots = history(store, [2, 4, 6])
    assert snapshots.latest().number == 3
    assert snapshots.latest(day(1)) is None
    assert [snapshots.latest(day(n)).number for n in (2, 3, 4, 9)] == [1, 1, 2, 3]


def test_the_second_commit_on_one_parent_is_a_conflict(store):
    snapshots = history(store, [1])
    parent = snapshots.latest()
    first = snapshots.commit(Files(paths=[]), parent, day(2))
    with pytest.raises(RelayError, match="conflict"):
        snapshots.commit(Files(paths=[]), parent, day(2))
    assert snapshots.latest() == first


def test_a_sweep_keeps_what_later_readers_need_and_names_what_is_gone(store):
    snapshots = history(store, [2, 4, 6])
    expired, kept = snapshots.split(day(5))
    needed = [path for number in kept for path in snapshots.read(number).state.paths]
    rehearsal = snapshots.sweep("area/files", needed, expired, dry_run=True)
    assert snapshots.sweep("area/files", needed, expired, dry_run=False) == rehearsal
    assert (rehearsal.files, rehearsal.bytes, rehearsal.snapshots) == (1, 2, 1)
    assert [entry.path for entry in store.files("area/files")] == needed
    assert snapshots.latest(day(5)).number == 2
    with pytest.raises(RelayError, match="past_retention"):
        snapshots.latest(day(3))


def test_commit_times_never_run_backwards(tmp_path):
    assert history(Store(tmp_path), [5, 3]).latest().committed_at == day(5)


@pytest.mark.parametrize(
    ("data", "complaint"), [(b'{"version": 2}', "config_invalid.*format 2"), (b"{", "damaged")]
)
def test_a_snapshot_that_cannot_be_read_is_refused_by_name(tmp_path, data, complaint):
    Store(tmp_path).write("area/snapshots/00000001.json", data)
    with pytest.raises(RelayError, match=complaint):
        Snapshots(Store(tmp_path), "area", Files).latest()
