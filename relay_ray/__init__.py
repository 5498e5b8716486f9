"""US power-market data as validated, revision-aware tables."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from relay_ray.errors import RelayError
    from relay_ray.surfaces.api import Relay

__all__ = ["Relay", "RelayError"]


def __getattr__(name: str) -> Any:
    """Every Ray worker imports this package, and none of them needs the API."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from relay_ray.surfaces import api

    return getattr(api, name)
