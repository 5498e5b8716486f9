"""Starts the `relay` command."""

import gc
import io
import sys

ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    # Imports and plans make many objects and little garbage. Looking for it would take a quarter
    # of a short command's time, so the collector is set before anything else is imported.
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    from relay_ray.surfaces.cli import execute

    gc.freeze()
    # A pipe on Windows, for one, cannot encode every name that was filed.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(execute(sys.argv[1:]))


if __name__ == "__main__":
    main()
