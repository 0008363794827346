"""Write a fitted model to a file."""

import numbers
from typing import IO, Any

import numpy as np

from ...io.archive import pack_archive
from ...io.atomic import PathLike, atomic_write
from ...kernels.nmf.robust_losses import LOSSES, Loss
from ..inputs import is_dask
from . import KIND, VERSION

_LOSS_NAMES = {type(loss): name for name, loss in LOSSES.items()}


class NotStorable(TypeError, ValueError):
    """A model holds something that a model file cannot."""


def _is_left_out(value: Any) -> bool:
    """Functions and generators return to their defaults, and a Dask array stays on its workers."""
    is_generator = isinstance(value, np.random.Generator | np.random.RandomState)
    return callable(value) or is_generator or is_dask(value)


def _model_node(model: Any, arrays: dict[str, np.ndarray], path: str) -> dict[str, Any]:
    if "_name_in_file" not in vars(type(model)):
        raise NotStorable(f"A file cannot hold the subclass {type(model).__name__}: pickle it")
    node = {"model": model._name_in_file}
    for section, fields in model._sections().items():
        kept = {name: value for name, value in fields.items() if not _is_left_out(value)}
        node[section] = _nodes(
            kept, arrays, path if section == "attributes" else f"{path}.{section}"
        )
    return node


def _nodes(fields: dict[Any, Any], arrays: dict[str, np.ndarray], path: str) -> dict[Any, Any]:
    return {name: _node(value, arrays, f"{path}.{name}") for name, value in fields.items()}


def _node(value: Any, arrays: dict[str, np.ndarray], path: str) -> Any:
    """Return the JSON for a value, and add its arrays to `arrays` under their paths."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, numbers.Real | np.bool):
        return value.item() if isinstance(value, np.integer | np.bool) else float(value)
    if hasattr(type(value), "_name_in_file"):
        return _model_node(value, arrays, path)
    if isinstance(value, list | tuple):
        items = list(_nodes(dict(enumerate(value)), arrays, path).values())
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {"fields": _nodes(value, arrays, path)}
        return {"pairs": _node(list(map(list, value.items())), arrays, path)}
    if isinstance(value, np.dtype) and value in (np.float32, np.float64):
        return {"dtype": value.name}
    if isinstance(value, Loss):
        name = _LOSS_NAMES.get(type(value))
        return {"loss": name} if name else {"own_loss": type(value).__name__}
    if (array := np.asarray(value)).dtype == object:
        if array.ndim != 1 or not all(isinstance(name, str) for name in array):
            raise NotStorable(f"{path} is a {type(value).__name__}, which a model file cannot hold")
        return {"names": array.tolist()}
    while path in arrays:  # a key with a dot can spell the path of another value
        path += "_"
    arrays[path] = array
    return {"array": path}


def pack_model(file: IO[bytes], model: Any, notes: dict[str, Any]) -> None:
    """Write to an open file. `notes` are what a command wants to know again."""
    arrays: dict[str, np.ndarray] = {}
    settings = {"model": _model_node(model, arrays, "model"), "notes": notes}
    pack_archive(file, KIND, VERSION, settings, arrays)


def save_model(path: PathLike, model: Any) -> None:
    with atomic_write(path) as file:
        pack_model(file, model, model._notes or {})
