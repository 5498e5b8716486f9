"""Runs one area of the dbt project in this process."""

import gc
import json
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

from relay_ray.errors import Code, RelayError
from relay_ray.results import Check

_PACKAGE = Path(__file__).parents[1]
_SHIPPED = _PACKAGE / "dbt_project"
PROJECT = _SHIPPED if _SHIPPED.is_dir() else _PACKAGE.parent / "dbt"

_FLAGS = (
    "--log-level=none",
    "--log-level-file=none",
    "--no-send-anonymous-usage-stats",
    "--no-version-check",
    "--no-write-json",
    "--no-partial-parse",
)

# dbt keeps its flags, adapters and connections in globals.
_one_at_a_time = threading.Lock()


class Target(Protocol):
    """Where dbt builds: an output of `profiles.yml`, and the environment that it reads."""

    engine: ClassVar[str]

    def environment(self) -> dict[str, str]: ...


@dataclass(frozen=True)
class DuckDBTarget:
    """A connection that this process holds to `path` during a run must have the same `config`."""

    engine: ClassVar[str] = "duckdb"
    path: Path
    config: Mapping[str, str] = field(default_factory=dict)

    def environment(self) -> dict[str, str]:
        return {"DBT_RELAY_PATH": str(self.path), "DBT_RELAY_CONFIG": json.dumps(dict(self.config))}


def preload() -> None:
    """Does dbt's imports, which take seconds, so that a caller can overlap them with other work."""
    with _collector_paused():
        import dbt.adapters.duckdb
        import dbt.cli.main
        import dbt.task.build  # noqa: F401


def run_dbt(
    area: str,
    target: Target,
    scratch: Path,
    select: str | None = None,
    variables: Mapping[str, Any] | None = None,
) -> list[Check]:
    """`dbt build` of `models/<area>` and `tests/<area>`. A model that errors is raised.

    What depends on a failed test is skipped, and a skipped test is not reported.
    """
    arguments = ["build", *_FLAGS, f"--target={target.engine}"]
    arguments += [f"--project-dir={PROJECT}", f"--profiles-dir={PROJECT}"]
    arguments += [f"--target-path={scratch.absolute()}/dbt", f"--log-path={scratch.absolute()}/dbt"]
    arguments += ["--select", select] if select else []
    with _one_at_a_time, _environment(target.environment()):
        outcome = _invoke(arguments, {**(variables or {}), "area": area})
    if outcome.exception:
        if not isinstance(outcome.exception, Exception):
            raise outcome.exception
        raise _failure(f"dbt {area}", str(outcome.exception))
    checks = []
    for result in outcome.result:
        if result.node.resource_type != "test":
            if result.status == "error":
                raise _failure(result.node.name, result.message)
        elif result.status != "skipped":
            checks.append(_check(result))
    return sorted(checks, key=lambda check: check.name)


def _invoke(arguments: list[str], variables: dict[str, Any]) -> Any:
    preload()
    from dbt.adapters.duckdb.connections import DuckDBConnectionManager
    from dbt.cli.main import dbtRunner

    from relay_ray.warehouse.dbt_shortcuts import shortcuts

    try:
        with _collector_paused(), shortcuts():
            return dbtRunner().invoke(arguments, vars=variables)
    finally:
        DuckDBConnectionManager.close_all_connections()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """dbt makes millions of objects and keeps them, so looking for garbage only costs time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


@contextmanager
def _environment(added: Mapping[str, str]) -> Iterator[None]:
    """Settings meant for the user's own dbt project could redirect this one or skip its tests."""
    names = [name for name in list(os.environ) if name.startswith("DBT_") or name in added]
    hidden = {name: os.environ.pop(name) for name in names}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
        os.environ.update(hidden)


def _check(result: Any) -> Check:
    if result.status == "error":
        return Check(name=result.node.name, status="fail", failures=0, message=result.message)
    return Check(
        name=result.node.name,
        status=result.status.value,
        failures=result.failures,
        message=result.node.description.strip() or result.message or "",
    )


def _failure(name: str, message: str) -> RelayError:
    hint = "Check free space, memory and access to the warehouse, then run again."
    return RelayError(Code.VALIDATION_FAILED, " ".join(message.split()), name, hint)
