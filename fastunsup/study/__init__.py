"""A study of how well NMF's losses resist noise, from the fits to the paper."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..io.atomic import PathLike
from .data import Dataset, load_dataset
from .output import write_outputs
from .protocol import Protocol
from .results import Results, read_results
from .runner import run

__all__ = ["Dataset", "Protocol", "Results", "load_dataset", "redraw", "robustness"]


def robustness(
    datasets: Dataset | Sequence[Dataset],
    folder: PathLike,
    *,
    n_threads: int | None = None,
    command: str = "",
    **protocol: Any,
) -> Results:
    """Run what the folder does not hold yet, and write tables, figures and reports into it.

    The other keywords are the fields of `Protocol`. `command` goes into the paper's appendix.
    """
    datasets = [datasets] if isinstance(datasets, Dataset) else datasets
    results = run(datasets, Protocol(**protocol), Path(folder), n_threads)
    results.record["command"] = command
    write_outputs(results, Path(folder))
    return results


def redraw(folder: PathLike) -> Results:
    """Write the tables, figures and reports of a finished study again, without its data."""
    results = read_results(Path(folder))
    write_outputs(results, Path(folder))
    return results
