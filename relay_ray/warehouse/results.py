"""What bringing the warehouse up to date returns."""

from relay_ray.results import Check, Result


class WarehouseRun(Result):
    engine: str
    location: str
    """The DuckDB file, or the ClickHouse address without its credentials."""
    snapshot: int = 0
    """The newest grid snapshot that the warehouse holds."""
    loaded: int = 0
    """Revisions that this run added."""
    marts: list[str] = []
    """The marts that were rebuilt: none when no observation changed."""
    checks: list[Check] = []
