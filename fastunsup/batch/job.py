"""What a batch run is asked to do, and how its columns are found again later."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..io.tables import Options, Table
from ..io.tables.columns import brief, by_name, choose


class Inputs(NamedTuple):
    paths: Sequence[str]
    options: Options = Options()
    columns: Sequence[str] = ()
    ids: Sequence[str] = ()
    missing: str | None = None  # "error", "skip", "mean" or "keep"
    memory: str | None = None

    def open(self) -> Table:
        return Table(self.paths, self.options, self.memory)


class Job(NamedTuple):
    kind: str  # the command's name
    k: Any  # a count, a range of counts, a share of variance, or None with `init`
    params: Mapping[str, Any]  # for the estimator
    weight: str | None = None
    standardize: bool = False
    pca: float | None = None
    init: Path | None = None
    scheduler: str | None = None
    format: str = "csv"
    figure: bool = True


def describe_columns(table: Table, missing: str) -> dict[str, Any]:
    """The notes that a model file keeps."""
    first, choice = table.first, table.choices[0]
    ids = [first.names[i] for i in choice.ids if i not in first.own_ids]
    return {
        "features": table.names,
        "ids": ids,
        "named": first.named,
        "width": len(first.names),
        "missing": missing,
    }


def find_columns(
    table: Table, inputs: Inputs, model: Any, notes: dict[str, Any], weight: str | None = None
) -> None:
    """Choose the columns that a saved model was fitted on: by name, or else by place."""
    source, names = table.first, getattr(model, "feature_names_in_", None)
    by_names = names is not None and source.named
    same_layout = not notes.get("named", True) and notes["width"] == len(source.names)
    ids = list(inputs.ids)
    for name in [] if ids or not (by_names or same_layout) else notes.get("ids", []):
        with contextlib.suppress(ValueError):  # new rows need not have them
            ids += [name] if same_layout or by_name(source, [name]) else []
    if inputs.columns:
        choice = choose(source, inputs.columns, ids, weight)
    elif by_names:
        found = [source.names[i] for i in by_name(source, list(names))]  # type: ignore[arg-type]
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
