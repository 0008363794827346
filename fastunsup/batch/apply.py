"""Apply a saved model to files, a chunk at a time."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from tqdm.auto import tqdm

from ..estimators.mixture import GaussianMixture
from ..estimators.model_file.reading import read_model
from ..estimators.nmf.base import Factorisation
from ..estimators.preprocessed import Preprocessed, Steps
from ..io.atomic import atomic_write, refuse_to_overwrite
from ..io.tables import Chunk, Table
from ..io.tables.writers import WRITERS
from .job import Inputs, find_columns
from .scores import bare, n_groups, score_chunks


def counted(chunks: Iterable[Chunk], title: str) -> Iterator[Chunk]:
    """Yield the chunks, and count their rows in a progress bar if stderr is a terminal."""
    with tqdm(desc=title, unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(len(chunk.X))


def check_format(name: str, inputs: Inputs) -> None:
    if name not in WRITERS:
        raise ValueError(
            f"The output must end in {', '.join('.' + n for n in WRITERS)}, not .{name}"
        )
    if name == "npy" and inputs.ids:
        raise ValueError("NPY holds only numbers, so it cannot carry --id: write CSV or Parquet")


def write_scores(
    file: IO[bytes], name: str, model: Any, table: Table, chunks: Iterable[Chunk], missing: str
) -> None:
    id_names = [] if name == "npy" else table.id_names
    chunks = (
        chunk._replace(ids=chunk.ids[: len(id_names)]) for chunk in counted(chunks, "Writing")
    )
    scored = score_chunks(model, chunks, id_names, missing == "skip")
    if (first := next(scored, None)) is None:
        raise ValueError(f"{table.first.path} has no rows")
    WRITERS[name](file, itertools.chain([first], scored))


def apply_model(path: Path, inputs: Inputs, output: Path) -> None:
    check_format(name := output.suffix.lower().removeprefix("."), inputs)
    model, notes = read_model(path)
    table = inputs.open(notes)
    bare(model).set_params(n_threads=None)
    factorises, saved = isinstance(bare(model), Factorisation), notes.get("missing", "error")
    saved = "error" if table.sparse else saved
    steps = model.steps if isinstance(model, Preprocessed) else Steps()
    passes_gaps_on = steps.fill is None and steps.pca is None
    takes_gaps = factorises or (isinstance(bare(model), GaussianMixture) and passes_gaps_on)
    if (missing := inputs.missing or saved) not in ("error", "skip", saved, "keep" * takes_gaps):
        raise ValueError(f"--missing {missing} needs a model that was fitted with it")
    if table.sparse and missing != "error":
        raise ValueError("--missing does not apply to sparse input")
    find_columns(table, inputs, model, notes)
    refuse_to_overwrite([path, *table.paths], [output])
    output.parent.mkdir(parents=True, exist_ok=True)
    chunks = table.chunks(missing != "error", not factorises, n_groups(model))
    with atomic_write(output) as file:
        write_scores(file, name, model, table, chunks, missing)
