"""Time contenders on one problem, and print time and quality side by side."""

import os
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastunsup import datasets, image, io
from fastunsup.io.images import grey_levels

DATA = Path(os.environ.get("FASTUNSUP_DATA", "data"))
OURS = "fastunsup"


class Entry(NamedTuple):
    seconds: float
    quality: float


def best_time(run: Callable[[], Any], budget: float = 1.0, pause: float = 0.3) -> tuple[float, Any]:
    """The least of the runs that fit in the budget, and a result. Short runs are repeated."""
    time.sleep(pause)  # the last contender's threads may still be spinning
    times: list[float] = []
    while sum(times) < budget or (len(times) < 3 and min(times) < budget):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


def show(title: str, entries: dict[str, Entry], quality_name: str) -> float:
    """Print a table, and return how many times faster we are than the fastest peer."""
    ours = entries[OURS].seconds
    print(f"\n{title:<56}{'ms':>10}{'ratio':>8}  {quality_name}")
    for name, (seconds, quality) in entries.items():
        print(
            f"  {name:<54}{seconds * 1e3:>10.2f}{seconds / ours:>8.1f}  {quality:.7g}", flush=True
        )
    return min(entry.seconds for name, entry in entries.items() if name != OURS) / ours


def race(
    title: str,
    contenders: dict[str, Callable[[], Any]],
    quality: Callable[[Any], float],
    quality_name: str,
) -> float:
    contenders[OURS]()  # compile
    entries = {}
    for name, run in contenders.items():
        seconds, result = best_time(run)
        entries[name] = Entry(seconds, quality(result))
    return show(title, entries, quality_name)


def summarise(title: str, ratios: list[float]) -> None:
    listed = ", ".join(f"{ratio:.1f}" for ratio in ratios)
    print(f"\n== {title}: {listed}; geometric mean {np.exp(np.log(ratios).mean()):.1f}")


def show_memory(title: str, model: Any, X: Any, size: int = 0) -> None:
    model.fit(X)  # compile
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"  {title}: {peak / 1e6:.0f} MB, {peak / (size or X.nbytes):.2f} times the input")


def tiles() -> np.ndarray:
    """The 7500 × 64 tiles of the full data sets, or without them those of the sample photo."""
    if (DATA / "tiles/tiles.mat").exists():
        return io.read_matrix(DATA / "tiles/tiles.mat")
    return image.cut_tiles(np.tile(grey_levels(datasets.load_photo()), (2, 2))[:600, :800])
