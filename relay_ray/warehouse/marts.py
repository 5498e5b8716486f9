"""The grid marts as the home keeps them."""

from datetime import datetime

from relay_ray.context import Context
from relay_ray.results import Garbage, TableInfo
from relay_ray.storage import Store, View


def views(home: Store, as_of: datetime | None, now: datetime) -> list[View]:
    raise NotImplementedError


def tables() -> list[TableInfo]:
    raise NotImplementedError


def gc(context: Context, keep_since: datetime | None, dry_run: bool) -> list[Garbage]:
    raise NotImplementedError
