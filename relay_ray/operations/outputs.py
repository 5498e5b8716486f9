"""Where a command may write a file that the user names."""

from pathlib import Path

from relay_ray.context import Context
from relay_ray.errors import Code, RelayError
from relay_ray.storage import Store

HOME_FOLDERS = ("analytics", "eqr", "grid", "marts", "published", "runs")


def real_path(store: Store) -> Path:
    """Comparable with another store's, whatever links or `..` either was named with."""
    return Path(store.root).resolve() if store.is_local else Path(store.root)


def output_store(context: Context, output: str, *suffixes: str) -> Store:
    target = context.store(output)
    if not target.root.lower().endswith(suffixes):
        message = f"Its name does not end in {' or '.join(suffixes)}."
        raise RelayError(Code.CONFIG_INVALID, message, output, "Rename it.")
    if any(real_path(context.home / name) in real_path(target).parents for name in HOME_FOLDERS):
        message = "This is among the home's own files."
        raise RelayError(Code.CONFIG_INVALID, message, output, "Write it elsewhere.")
    return target
