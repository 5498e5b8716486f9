"""What an object store costs: a build on MinIO beside one on disk, and a large publish."""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.archives import archive_of
from benchmarks.figures import RELAY, Figure, command_seconds, seconds
from relay_ray.storage import Store, in_parallel
from tests.storage.servers import BUCKET, running_minio

PEERS: tuple[str, ...] = ()


def build(archive: Store, home: Store) -> tuple[float, dict[str, str]]:
    """The seconds that the whole command took, and the hash of each published file."""
    options = ["--archive", archive.root, "--home", home.root, "--allow-downloads", "--json"]
    taken = command_seconds(RELAY, "run", "quarterly", *options)
    resources = json.loads(home.read("published/ferceqr/datapackage.json"))["resources"]
    return taken, {resource["path"]: resource["hash"] for resource in resources}


def build_ratio(archive: Store, folder: Store, bucket: Store) -> Figure:
    archive.copy_many([(entry.path, entry.path) for entry in archive.files()], bucket / "archive")
    on_disk, expected = build(archive, folder / "home")
    on_minio, published = build(bucket / "archive", bucket / "home")
    if published != expected:
        raise AssertionError("the two builds published different files")
    detail = f"{on_minio:.1f} s against {on_disk:.1f} s, with the server on the same cores"
    return Figure("A build on MinIO, beside disk", on_minio / on_disk, "x", detail, at_most=1.5)


def publish_cost(bucket: Store, files: int) -> Figure:
    """Copies happen on the server, so the driver's own CPU is what no cluster can shorten."""
    sources = [f"files/{number}" for number in range(100)]
    in_parallel(lambda path: bucket.write(path, path.encode()), sources)
    pairs = [(sources[number % len(sources)], str(number)) for number in range(files)]
    cpu = time.process_time()
    wall = seconds(lambda: bucket.copy_many(pairs, bucket / "published"))
    cpu = time.process_time() - cpu
    if len(bucket.files("published")) != files:
        raise AssertionError("a file was not published")
    return Figure(f"Driver CPU to publish {files:,} files to S3", cpu, "s", f"{wall:.1f} s in all")


def measure(work: Path, full: bool) -> Iterator[Figure]:
    if not (minio := shutil.which("minio")):
        print("The buckets benchmark is skipped: minio is not on PATH.", file=sys.stderr)
        return
    archive = archive_of(work, *((16_000_000, 360) if full else (2_000_000, 120)))
    with TemporaryDirectory(dir=work) as folder, running_minio(minio, Path(folder)):
        bucket = Store(f"s3://{BUCKET}")
        ratio = build_ratio(Store(archive.folder), Store(folder), bucket)
        archive.check(bucket.url("home"))
        yield ratio
        yield publish_cost(bucket / "many", 10_000 if full else 1_000)
