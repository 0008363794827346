"""What a batch run is asked to do, and how its columns are found again later."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..io.tables import Options, Table
from ..io.tables.columns import brief, by_name, choose
from ..io.tables.source import folded


class Inputs(NamedTuple):
    paths: Sequence[str]
    options: Options = Options()
    columns: Sequence[str] = ()
    ids: Sequence[str] = ()
    missing: str | None = None  # "error", "skip", "mean" or "keep"
    memory: str | None = None

    def open(self, notes: Mapping[str, Any], weight: str | None = None) -> Table:
        """Open the files as a table. `notes` are those of the saved model, or empty without one."""
        expected = [*self.columns, *self.ids, weight or "", *notes.get("features", [])]
        reduce = notes.get("reduce", 1) if self.options.reduce == 1 else self.options.reduce
        table = Table(
            self.paths, self.options._replace(expected=expected, reduce=reduce), self.memory
        )
        if (shape := table.first.shape) and notes.get("shape") not in (None, list(shape)):
            raise ValueError(
                f"The model is for images of shape {tuple(notes['shape'])}, "
                f"but {table.first.path} has {shape}"
            )
        return table


class Job(NamedTuple):
    kind: str  # the command's name: "kmeans", "gmm", "pca" or "nmf"
    k: Any  # a count, a range of counts, a share of variance, or None with `init`
    params: Mapping[str, Any]  # keyword arguments for the estimator
    weight: str | None = None
    standardize: bool = False
    pca: float | None = None
    init: Path | None = None
    scheduler: str | None = None
    format: str = "csv"
    figure: bool = True


def describe_columns(table: Table, missing: str) -> dict[str, Any]:
    """Return the notes that a model file keeps, from which `apply` finds and reads its columns."""
    first, choice = table.first, table.choice
    ids = [first.names[i] for i in choice.ids if i not in first.own_ids]
    return {
        "features": table.names,
        "ids": ids,
        "named": first.named,
        "width": len(first.names),
        "missing": missing,
        "shape": first.shape,
        "reduce": table.options.reduce,
    }


def find_columns(
    table: Table, inputs: Inputs, model: Any, notes: dict[str, Any], weight: str | None = None
) -> None:
    """Choose the columns that a saved model was fitted on: by name, or else by place."""
    source, known = table.first, getattr(model, "feature_names_in_", None)
    names = [] if known is None else list(known)
    by_names = bool(names) and source.named
    same_layout = not notes.get("named", True) and notes["width"] == len(source.names)
    ids = list(inputs.ids)
    for name in [] if ids or not (by_names or same_layout) else notes.get("ids", []):
        with contextlib.suppress(ValueError):  # new files may lack the fit's id columns
            ids += [name] if same_layout or by_name(source, [name]) else []
    if inputs.columns:
        choice = choose(source, inputs.columns, ids, weight)
        chosen = {folded(source.names[i]): i for i in choice.features}
        if by_names and set(chosen) == set(map(folded, names)):
            choice = choice._replace(features=[chosen[folded(name)] for name in names])
    elif by_names:
        found = [source.names[i] for i in by_name(source, names)]
        choice = choose(source, found, ids, weight)
    else:
        choice = choose(source, notes["features"] if same_layout else (), ids, weight)
    if len(choice.features) != model.n_features_in_:
        raise ValueError(
            f"The model has {model.n_features_in_} features, but {source.path} gives "
            f"{len(choice.features)}: {brief([source.names[i] for i in choice.features])}. Choose "
            "with --columns"
        )
    table.use(choice)
