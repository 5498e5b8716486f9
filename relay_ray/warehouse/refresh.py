"""Brings the warehouse, and the marts kept in the home, up to date with the home's revisions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from relay_ray.context import Context
from relay_ray.storage import View
from relay_ray.warehouse.results import WarehouseRun


@dataclass(frozen=True)
class Revisions:
    home_id: str
    snapshot: int
    """The newest grid snapshot that added a revision; 0 if none did."""
    since: Callable[[int], View]
    """The rows committed after a snapshot number."""


def refresh_warehouse(context: Context, revisions: Revisions) -> WarehouseRun:
    raise NotImplementedError


def mirror_tables(context: Context, tables: Mapping[str, Sequence[str]]) -> None:
    raise NotImplementedError
