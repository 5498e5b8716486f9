"""Scratch folders that do not outlive their process for long, even when it is killed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from relay_ray.errors import Code, RelayError

PREFIX = "relay-scratch-"


def sweep(parent: Path | None) -> None:
    """Removes the folders whose owners are dead, which shows in their locks being free."""
    from filelock import FileLock

    for held in (parent or Path(tempfile.gettempdir())).glob(f"{PREFIX}*/held"):
        # A lock in use raises Timeout, which is an OSError, as is another user's folder.
        with suppress(OSError), FileLock(held.with_name("lock"), blocking=False):
            shutil.rmtree(held.parent)


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    """An empty folder under `parent`, or under this node's temporary folder."""
    from filelock import FileLock

    sweep(parent)
    try:
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    except OSError as error:
        message = f"No scratch folder can be made here: {error.strerror}."
        hint = "Free some space, or set RELAY_SCRATCH to a writable folder."
        raise RelayError(Code.STORAGE_FAILED, message, str(parent or "TMPDIR"), hint) from None
    try:
        with FileLock(folder / "lock", thread_local=False):
            # Made only once the lock is taken, so that no sweep meets a folder still being set up.
            (folder / "held").mkdir()
            yield folder / "held"
    finally:
        shutil.rmtree(folder, ignore_errors=True)
