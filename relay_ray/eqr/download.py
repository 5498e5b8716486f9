"""Downloads archives into the home, in pieces that outlive a failed run."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING

from relay_ray.compute import Pool, Unit, Worker
from relay_ray.context import Context, Progress
from relay_ray.eqr.archives import Archive
from relay_ray.errors import Code, Problem, RelayError
from relay_ray.settings import Settings

if TYPE_CHECKING:
    import httpx

PIECE_BYTES = 2**25
CONNECTIONS = 4


@dataclass(frozen=True)
class Piece:
    archive: Archive
    start: int
    end: int
    settings: Settings


def _folder(archive: Archive) -> str:
    return f"{archive.path}.pieces"


def _held(archive: Archive) -> dict[int, int]:
    """The size of each stored piece, by its offset."""
    names = ((e.path.rpartition("/")[2], e.size) for e in archive.store.files(_folder(archive)))
    return {int(name): size for name, size in names if name.isdigit() and size}


def missing_ranges(archive: Archive) -> list[tuple[int, int]]:
    held, ranges, start = _held(archive), [], 0
    while start < archive.bytes:
        if start in held:
            start += held[start]
            continue
        boundary = start - start % PIECE_BYTES + PIECE_BYTES if archive.ranged else archive.bytes
        ranges.append((start, min(boundary, archive.bytes)))
        start = boundary
    return ranges


def download(context: Context, pool: Pool, archives: Sequence[Archive]) -> dict[str, Problem]:
    """Returns what stopped each quarter that is still incomplete."""
    pieces = [Piece(a, *span, context.settings) for a in archives for span in missing_ranges(a)]
    failed: dict[str, Problem] = {}
    waiting = (
        Unit(piece.archive.origin, fetch_piece, piece)
        for piece in pieces
        if piece.archive.quarter not in failed
    )
    done, total = 0, sum(piece.end - piece.start for piece in pieces)
    context.report(Progress("download", done, total, "bytes"))
    for outcome in pool.run(islice(waiting, CONNECTIONS)):
        piece = outcome.unit.spec
        if isinstance(outcome.value, Problem):
            failed.setdefault(piece.archive.quarter, outcome.value)
        done += piece.end - piece.start
        context.report(Progress("download", done, total, "bytes"))
        for unit in islice(waiting, 1):
            pool.submit(unit)
    whole = [Unit(a.origin, join_pieces, a) for a in archives if a.quarter not in failed]
    for joined in pool.run(whole):
        if isinstance(joined.value, Problem):
            failed[joined.unit.spec.quarter] = joined.value
    return failed


def fetch_piece(piece: Piece, worker: Worker) -> None:
    from relay_ray.eqr import http

    archive = piece.archive
    with TemporaryDirectory(dir=worker.scratch) as folder, http.client(piece.settings) as web:
        file = Path(folder, "piece")
        try:
            with file.open("wb") as sink:
                http.persist(lambda: _continue(web, piece, sink), archive.origin, piece.settings)
        finally:
            if file.stat().st_size:
                archive.store.put(f"{_folder(archive)}/{piece.start}", file)


def _continue(web: "httpx.Client", piece: Piece, sink: IO[bytes]) -> None:
    """Appends the rest of the piece. A server that ignores the range is read from the start."""
    import httpx

    from relay_ray.eqr import http

    archive, start = piece.archive, piece.start + sink.tell()
    headers = {"Range": f"bytes={start}-{piece.end - 1}"}
    with web.stream("GET", archive.link or "", headers=headers) as reply:
        shrank = reply.status_code == 416
        if shrank or http.version_of(reply.raise_for_status()) != (archive.bytes, archive.modified):
            message, hint = "It changed during the download.", "Run again to fetch the new edition."
            raise RelayError(Code.FETCH_FAILED, message, archive.origin, hint)
        position = start if reply.status_code == 206 else 0
        for data in reply.iter_bytes():
            sink.write(data[max(start - position, 0) : piece.end - position])
            if (position := position + len(data)) >= piece.end:
                return
    raise httpx.ReadError("the reply ended early")


def join_pieces(archive: Archive, worker: Worker) -> None:
    store, held = archive.store, _held(archive)
    if not store.exists(archive.path):
        with TemporaryDirectory(dir=worker.scratch) as folder:
            file = Path(folder, "archive")
            with file.open("wb") as sink:
                while (start := sink.tell()) < archive.bytes:
                    sink.writelines(store.stream(f"{_folder(archive)}/{start}", 0, held[start]))
            store.put(archive.path, file)
    store.remove(f"{_folder(archive)}/{start}" for start in held)
