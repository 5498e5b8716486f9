"""Submits a quarterly rebuild, follows its log, and prints its stored result as JSON.

`ray job submit` mixes the result with the log and exits 0 for a stopped job. This exits 0 only
when the job succeeded and the result in the home is clean.
"""

import asyncio
import json
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import aiohttp
import typer
import yaml
from ray.job_submission import JobStatus, JobSubmissionClient
from tenacity import retry, stop_after_delay, wait_fixed

from relay_ray.errors import RelayError
from relay_ray.settings import Settings, load_settings
from relay_ray.storage import Store, fresh_name

CHECKOUT = Path(__file__).resolve().parents[1]
FORWARDED = {
    "allow_downloads",
    "capacity_timeout",
    "executor",
    "requester_pays",
    "worker_memory",
    "workers",
}
"""Anyone who can see the dashboard can read a job's variables, so none of these is a secret."""


def runtime_env(settings: Settings, run_id: str) -> dict[str, Any]:
    env: dict[str, Any] = yaml.safe_load((CHECKOUT / "jobs/runtime_env.yaml").read_text())
    given = settings.model_dump(
        mode="json", include=FORWARDED, exclude_unset=True, exclude_none=True
    )
    for name, value in {**given, "run_id": run_id}.items():
        env["env_vars"][f"RELAY_{name.upper()}"] = str(value)
    return {**env, "working_dir": str(CHECKOUT)}


async def print_log(client: JobSubmissionClient, job: str) -> None:
    async for lines in client.tail_job_logs(job):
        print(lines, end="", file=sys.stderr, flush=True)


@retry(stop=stop_after_delay(300), wait=wait_fixed(5), reraise=True)
def status_of(client: JobSubmissionClient, job: str) -> JobStatus:
    return client.get_job_status(job)


def follow(client: JobSubmissionClient, job: str) -> JobStatus:
    """A rebuild outlasts a connection, so a log that breaks off does not end the wait."""
    with suppress(OSError, RuntimeError, aiohttp.ClientError):
        asyncio.run(print_log(client, job))
    while not (status := status_of(client, job)).is_terminal():
        time.sleep(1)
    return status


def stored_result(home: Store, run_id: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "jobs.run", "runs", run_id, "--home", str(home), "--json"]
    fetched = subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE, check=False)
    result: dict[str, Any] = json.loads(fetched.stdout)
    return result


def rebuild(
    context: typer.Context,
    home: Annotated[str | None, typer.Option(help="Default: RELAY_HOME.")] = None,
    address: Annotated[str, typer.Option(help="The Ray dashboard.")] = "http://127.0.0.1:8265",
) -> None:
    """Runs `relay run quarterly` on a Ray cluster. Other options are passed on to it."""
    run_id = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{fresh_name()[:6]}"
    try:
        settings = load_settings(home=home)
        store = Store(settings.home)
        client = JobSubmissionClient(address)
    except (RelayError, ConnectionError) as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from None
    command = ["python", "-m", "jobs.run", "run", "quarterly", "--home", str(store), *context.args]
    client.submit_job(
        entrypoint=shlex.join(command),
        submission_id=run_id,
        runtime_env=runtime_env(settings, run_id),
    )
    typer.echo(
        f"Submitted {run_id}. It goes on if this script ends; `ray job stop` ends it.", err=True
    )
    status = follow(client, run_id)
    result = stored_result(store, run_id)
    typer.echo(json.dumps(result, indent=2))
    typer.echo(f"Job {run_id} ended as {status}.", err=True)
    raise typer.Exit(0 if status == JobStatus.SUCCEEDED and result["ok"] else 1)


if __name__ == "__main__":
    app = typer.Typer(add_completion=False)
    app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
        rebuild
    )
    app()
