"""One module for each source. Landing, spacing, retries, checks and merging are the runner's."""

from relay_ray.grid.sources import caiso, eia930, ercot
from relay_ray.grid.sources.contract import SourceModule

SOURCES: dict[str, SourceModule] = {"caiso": caiso, "ercot": ercot, "eia930": eia930}
