"""What a benchmark yields, and the clock that they all use."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

RELAY = Path(sys.executable).with_name("relay")


@dataclass(frozen=True)
class Figure:
    work: str
    value: float
    unit: str
    """`x` for a ratio."""
    detail: str = ""
    """The measurements behind the value."""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        low = self.at_least is not None and self.value < self.at_least
        return low or (self.at_most is not None and self.value > self.at_most)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command_seconds(*command: object, env: dict[str, str] | None = None) -> float:
    """The wall time of a whole process, which must succeed."""
    words = [str(word) for word in command]
    return seconds(lambda: subprocess.run(words, check=True, capture_output=True, env=env))
