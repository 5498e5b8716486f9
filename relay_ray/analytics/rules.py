"""The analytics SQL of the dbt project, and digests that tell when it has changed."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from relay_ray.analytics.tables import HOURLY_PRICE, HUB_PREMIUM, MARTS
from relay_ray.warehouse import dbt

_REVISION = 1
"""Raise this when the same SQL would give other rows, because of what it is handed."""


def digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:20]


def models_of(mart: str) -> list[str]:
    """The mart, and what dbt has to build before it."""
    return [HOURLY_PRICE.name, mart] if mart == HUB_PREMIUM.name else [mart]


def scan_macros() -> str:
    return _text((dbt.PROJECT / "macros/analytics/scan").glob("*.sql"))


def scan_rules() -> str:
    return digest([_REVISION, scan_macros()])


def mart_rules() -> dict[str, str]:
    shared = scan_rules() + _text((dbt.PROJECT / "macros/analytics").glob("*.sql"))
    models = dbt.PROJECT / "models/analytics"
    return {
        name: digest([shared, table.columns, _text(models / f"{m}.sql" for m in models_of(name))])
        for name, table in MARTS.items()
    }


def _text(files: Iterable[Path]) -> str:
    return "\n".join(file.read_text("utf-8") for file in sorted(files))
