"""How many units a second the driver can hand out: `python -m benchmarks.dispatch`."""

import threading
import time
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from relay_ray.compute import Unit, Worker, open_pool
from relay_ray.compute.dispatcher import LINGER_SECONDS, Dispatcher, Replies
from relay_ray.compute.fleet import Fleet
from relay_ray.compute.units import Attempt
from relay_ray.context import Context
from relay_ray.settings import Settings


def nothing(spec: int, worker: Worker) -> int:
    return spec


def empty_units(count: int) -> list[Unit[int, int]]:
    return [Unit(str(number), nothing, number, number % 97) for number in range(count)]


def done(value: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(value)
    return future


class SimulatedFleet(Fleet):
    """Actors that answer at once, so that only the queue's own bookkeeping is timed."""

    def start(self, memory: int) -> tuple[Any, Future[str]]:
        return None, done("node")

    def run(self, handle: Any, unit: Unit[Any, Any]) -> Future[Attempt[Any]]:
        return done(Attempt(unit.spec))

    def stop(self, handle: Any) -> Future[None]:
        return done(None)

    def kill(self, handle: Any) -> None:
        pass


def simulated_rate(actors: int, count: int) -> float:
    dispatcher = Dispatcher(SimulatedFleet(Settings(), []), actors, LINGER_SECONDS)
    replies: Replies = SimpleQueue()
    units = empty_units(count)
    thread = threading.Thread(target=dispatcher.serve)
    start = time.perf_counter()
    thread.start()
    dispatcher.submit(units, replies)
    for _ in units:
        if isinstance(reply := replies.get(), Exception):
            raise reply
    dispatcher.close()
    thread.join()
    return count / (time.perf_counter() - start)


def measure(units: int = 5000) -> dict[str, float]:
    """Empty units on real local actors, then on 16 and 1,024 simulated ones."""
    start = time.perf_counter()
    with open_pool(Context(Settings(executor="ray")), small=False, stores=[]) as pool:
        next(pool.run(empty_units(1)))
        started = time.perf_counter()
        list(pool.run(empty_units(units // 5)))
        warm = time.perf_counter()
        finished = sum(1 for _ in pool.run(empty_units(units)))
        ended, actors = time.perf_counter(), pool.size
    return {
        "ray_start_to_first_result_seconds": started - start,
        "ray_stop_seconds": time.perf_counter() - ended,
        "ray_actors": actors,
        "ray_units_per_second": finished / (ended - warm),
        "simulated_16_actors_units_per_second": simulated_rate(16, units),
        "simulated_1024_actors_units_per_second": simulated_rate(1024, units),
        "simulated_1024_actors_10x_units_per_second": simulated_rate(1024, 10 * units),
    }


if __name__ == "__main__":
    for name, figure in measure().items():
        print(f"{name:45} {figure:10.2f}")
