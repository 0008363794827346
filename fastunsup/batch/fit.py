"""Fit a model to files, and write it with its summary, per-row results and figure."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..estimators.model_file.reading import read_model
from ..estimators.model_file.writing import pack_model
from ..estimators.preprocessed import Preprocessed, Steps, learn_steps
from ..host import versions
from ..io.atomic import atomic_writes, refuse_to_overwrite
from ..io.tables import Chunk, Table
from ..io.tables.writers import WRITERS
from ..rows import Rows
from .apply import check_format, counted, write_scores
from .fitters import FITTERS
from .job import Inputs, Job, describe_columns, find_columns
from .scores import bare, n_groups
from .staging import hold, staged
lazy from .figure import draw

# The figure plots a sample of the rows. The sample is dense, so for wide data it has fewer rows,
# which keeps it near this number of entries.
_FIGURE_ROWS, _LEAST_FIGURE_ROWS, _FIGURE_ENTRIES = 2000, 8, 1 << 21


def _earlier_model(job: Job, inputs: Inputs) -> tuple[Any, dict[str, Any]]:
    """Read the model that --init names, and return it with its notes.

    Its columns and preprocessing carry over, so options that contradict it are refused.
    """
    assert job.init
    model, notes = read_model(job.init)
    if not isinstance(bare(model), FITTERS[job.kind][1]):
        raise ValueError(
            f"{job.init} holds a {type(bare(model)).__name__}, so {job.kind} cannot start from it"
        )
    if job.k not in (None, n_groups(model)):
        raise ValueError(f"{job.init} has k={n_groups(model)}: leave out -k")
    steps = model.steps if isinstance(model, Preprocessed) else Steps()
    for option, wanted, step in (
        ("--standardize", job.standardize, steps.mean),
        ("--pca", job.pca, steps.pca),
        ("--missing mean", inputs.missing == "mean", steps.fill),
    ):
        if wanted and step is None:
            raise ValueError(f"{job.init} was fitted without {option}, and its preprocessing stays")
    if job.pca and steps.pca and job.pca != steps.pca.n_components:
        raise ValueError(f"{job.init} was fitted with --pca {steps.pca.n_components}, which stays")
    kind = getattr(bare(model), "covariance_type", None)
    if job.params.get("covariance_type", kind) != kind:
        raise ValueError(f"{job.init} was fitted with --covariance {kind}, which stays")
    return model, notes


def _missing(job: Job, inputs: Inputs, earlier: Any, notes: dict[str, Any], sparse: bool) -> str:
    """Return what to do with empty cells. A mixture keeps them, unless PCA comes first."""
    reduces = job.pca or (isinstance(earlier, Preprocessed) and earlier.steps.pca)
    if reduces and inputs.missing == "keep":
        raise ValueError("--pca needs whole rows: use --missing mean or skip")
    usual = "keep" if job.kind == "gmm" and not reduces and not sparse else "error"
    return inputs.missing or notes.get("missing", usual)


def _refuse_empty_columns(chunks: list[Chunk], table: Table) -> None:
    empty = np.arange(len(table.names))
    for chunk in chunks:
        empty = empty[np.isnan(chunk.X[:1, empty]).all(axis=0)]
        empty = empty[np.isnan(chunk.X[:, empty]).all(axis=0)]
    if chunks and len(empty):
        raise ValueError(
            f"{table.first.path}, column {table.names[empty[0]]}: every value is empty or NaN. "
            "Leave it out with --columns or --id"
        )


def _prepare(rows: Rows, job: Job, earlier: Any, missing: str) -> tuple[Steps, Rows]:
    if earlier is None:
        # PCA has a `standardize` parameter of its own, so it needs no such step.
        return learn_steps(rows, missing == "mean", job.standardize and job.kind != "pca", job.pca)
    steps = earlier.steps if isinstance(earlier, Preprocessed) else Steps()
    return steps, steps.convert(rows)


@contextlib.contextmanager
def _output_folder(folder: Path, inputs: Inputs) -> Iterator[None]:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, but the outputs need a folder")
    for path in map(Path, inputs.paths):
        if folder.resolve().is_relative_to(path.resolve()):
            raise ValueError(f"{folder} is inside {path}, so the next run would read its outputs")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _earlier_outputs(folder: Path) -> set[Path]:
    """Return the figure and per-row files that the summary in this folder lists.

    If the new run does not replace them, they must be deleted, or they would pass for its results.
    """
    ours = {"figure.png", *(f"rows.{name}" for name in WRITERS)}
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        return {
            folder / name
            for name in ours & set(json.loads((folder / "summary.json").read_bytes())["outputs"])
        }
    return set()


def _settings(model: Any, steps: Steps) -> dict[str, Any]:
    """Return the settings in effect, including those inherited from an earlier model."""
    plain = {n: v for n, v in model.get_params().items() if isinstance(v, str | int | float)}
    return {
        "standardize": steps.mean is not None,
        "pca": steps.pca and steps.pca.n_components,
    } | plain


def fit_model(job: Job, inputs: Inputs, folder: Path) -> dict[str, Any]:
    """Fit the job's model, write the outputs into `folder`, and return the summary.

    Earlier outputs are replaced only once all the new ones are complete.
    """
    check_format(job.format, inputs)
    clock = [time.perf_counter()]
    earlier, notes = _earlier_model(job, inputs) if job.init else (None, {})
    table = inputs.open(notes, job.weight)
    if earlier is None:
        table.select(inputs.columns, inputs.ids, job.weight)
    else:
        find_columns(table, inputs, earlier, notes, job.weight)
    missing = _missing(job, inputs, earlier, notes, table.sparse)
    if table.sparse and (missing != "error" or job.scheduler):
        raise ValueError("--missing and --scheduler do not apply to sparse input")
    names = ["model.npz", f"rows.{job.format}", *["figure.png"] * job.figure, "summary.json"]
    paths = [folder / name for name in names]
    stale = _earlier_outputs(folder) - set(paths)
    refuse_to_overwrite(table.paths, [*paths, *stale])
    with _output_folder(folder, inputs), atomic_writes(*paths) as (model_file, rows_file, *files):
        store = table.store(folder)
        chunks = hold(
            counted(table.chunks(missing != "error", job.kind != "nmf"), "Reading"), store
        )
        if (missing == "mean" and not earlier) or (missing, job.kind) == ("keep", "gmm"):
            _refuse_empty_columns(chunks, table)
        clock.append(time.perf_counter())
        with staged(chunks, store, missing == "skip", job.scheduler) as given:
            steps, rows = _prepare(given, job, earlier, missing)
            fitted = FITTERS[job.kind][0](rows, job, bare(earlier))
            sample = rows.spread_sample(
                min(_FIGURE_ROWS, max(_FIGURE_ENTRIES // rows.n_features, _LEAST_FIGURE_ROWS))
            )
        clock.append(time.perf_counter())

        model = fitted.model.set_params(
            **{"verbose": 0} if hasattr(fitted.model, "verbose") else {}
        )
        vars(model).pop("feature_names_in_", None)
        model = Preprocessed(steps, model, None) if steps else model
        if table.first.named:
            model.feature_names_in_ = np.array(table.names, object)
        pack_model(model_file, model, describe_columns(table, missing))
        write_scores(
            rows_file, job.format, model, table, table.cut(chunks, n_groups(model)), missing
        )
        if job.figure:
            files[0].write(draw(fitted, sample.astype(rows.float_type), table.first.shape))
        clock.append(time.perf_counter())

        summary = {
            "model": type(fitted.model).__name__,
            "k": n_groups(model),
            "n_rows": (n_rows := sum(len(chunk.X) for chunk in chunks)),
            "n_rows_skipped": n_rows - rows.n_rows,
            "n_features": len(table.names),
            **fitted.facts,
            "seconds": dict(
                zip(("read", "fit", "write"), np.diff(clock).round(3).tolist(), strict=True)
            ),
            "settings": _settings(fitted.model, steps)
            | {"missing": missing, "weight": job.weight, "init": job.init},
            "inputs": table.paths,
            "outputs": names,
            "columns": table.names if table.first.named else None,
            "versions": versions(),
        }
        files[-1].write(json.dumps(summary, indent=2, default=str).encode())
    for path in stale:
        path.unlink(missing_ok=True)
    return summary
