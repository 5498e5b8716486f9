"""The Ray calls that the dispatcher makes. Each answers through a future, so none scans a list."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from relay_ray.compute.actor import Actor, Witness, look_for
from relay_ray.compute.units import Attempt, Unit
from relay_ray.settings import Settings

RemoteActor: Any = ray.remote(num_cpus=1, enable_task_events=False)(Actor)
remote_look_for: Any = ray.remote(num_cpus=0, max_retries=0)(look_for)


@dataclass(frozen=True)
class Node:
    id: str
    cpus: int
    memory: int


@dataclass
class Fleet:
    settings: Settings
    witnesses: Sequence[Witness]

    def nodes(self) -> list[Node]:
        """The living nodes that can hold an actor."""
        alive = ((n["NodeID"], n["Resources"]) for n in ray.nodes() if n["Alive"])  # type: ignore[no-untyped-call]
        return [Node(id, int(r["CPU"]), int(r.get("memory", 0))) for id, r in alive if "CPU" in r]

    def visit(self, node: str) -> Future[None]:
        """Ends once the node has looked for the witnesses, or is known to be dead."""
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        task = remote_look_for.options(scheduling_strategy=there).remote(self.witnesses)
        return cast(Future[None], task.future())

    def start(self, memory: int) -> tuple[Any, Future[str]]:
        """An actor's handle, and its node's id once it has one."""
        handle = RemoteActor.options(memory=memory).remote()
        return handle, handle.start.remote(memory, self.settings.scratch, self.witnesses).future()

    def run(self, handle: Any, unit: Unit[Any, Any]) -> Future[Attempt[Any]]:
        return cast(Future[Attempt[Any]], handle.run.remote(unit).future())

    def stop(self, handle: Any) -> Future[None]:
        """Lets an idle actor remove its scratch folder."""
        return cast(Future[None], handle.stop.remote().future())

    def kill(self, handle: Any) -> None:
        ray.kill(handle)
