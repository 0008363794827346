"""Save and load fitted models: their structure as JSON and their arrays beside it, in one NPZ.

Loading builds only the types that are listed here, so a file cannot make it run code.
"""

import numbers
from typing import Any

import numpy as np

from ..io.archive import open_archive, write_archive
from ..io.atomic import PathLike
from ..kernels.nmf import loss_terms
from ..kernels.nmf.robust_losses import LOSSES, Loss
from .base import Estimator
from .inputs import is_dask
from .kmeans import KMeans
from .mixture import GaussianMixture
from .mixture.em import Statistics
from .mixture.units import Units
from .nmf import NMF, RobustNMF
from .nmf.objective import Elastic, Objective
from .pca import PCA
from .pca.batches import Tally
from .pca.spectrum import Root
from .preprocessed import Preprocessed, Steps

KIND, VERSION = "model", 1
# The names are part of the format.
_MODELS: dict[str, Any] = {
    "KMeans": KMeans,
    "GaussianMixture": GaussianMixture,
    "PCA": PCA,
    "NMF": NMF,
    "RobustNMF": RobustNMF,
    "Preprocessed": Preprocessed,
}
_RECORDS: dict[str, Any] = {
    "elastic": Elastic,
    "objective": Objective,
    "root": Root,
    "rule": loss_terms.Rule,
    "statistics": Statistics,
    "steps": Steps,
    "tally": Tally,
    "units": Units,
}
_TERMS: dict[str, Any] = {"mixture": loss_terms.mixture} | {
    type(loss).__name__: type(loss) for loss in LOSSES.values()
}


def _name_in(table: dict[str, Any], kind: type) -> str:
    return next(name for name, known in table.items() if kind is known)


def _fields(model: Any) -> dict[str, Any]:
    """Functions and random generators cannot be stored, so such parameters get their defaults."""
    unstored = np.random.Generator, np.random.RandomState
    return {
        name: value
        for name, value in vars(model).items()
        if not (callable(value) or isinstance(value, unstored) or is_dask(value))
    }


def _encode(value: Any, arrays: dict[str, np.ndarray], path: str) -> Any:
    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _encode(item, arrays, f"{path}.{name}") for name, item in items.items()}

    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, numbers.Real | np.bool):
        return value.item() if isinstance(value, np.integer | np.bool) else float(value)
    if isinstance(value, Estimator | Preprocessed):
        if type(value) not in _MODELS.values():
            raise TypeError(f"A file cannot hold the subclass {type(value).__name__}: pickle it")
        return {"model": _name_in(_MODELS, type(value)), "fields": each(_fields(value))}
    if hasattr(value, "_asdict"):
        return {"record": _name_in(_RECORDS, type(value)), "fields": each(value._asdict())}
    if isinstance(value, list | tuple):
        items = list(each({str(i): item for i, item in enumerate(value)}).values())
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"fields": each(value)}
    if isinstance(value, np.dtype):
        return {"dtype": value.name}
    if isinstance(value, Loss):
        return {"loss": type(value).__name__}
    if callable(value):
        return {"terms": value.__name__}
    if (array := np.asarray(value)).dtype == object:
        if array.ndim != 1 or not all(isinstance(name, str) for name in array):
            raise TypeError(f"{path} is a {type(value).__name__}, which a model file cannot hold")
        return {"names": array.tolist()}
    arrays[path] = array
    return {"array": path}


def _restore(kind: Any, fields: dict[str, Any]) -> Any:
    model = Preprocessed(Steps(), None, None) if kind is Preprocessed else kind()
    vars(model).update(fields)
    for array, shape in model._stored_shapes() if isinstance(model, Estimator) else []:
        if array.shape != shape or not array.size or array.dtype not in (np.float32, np.float64):
            raise ValueError(f"the arrays of its {kind.__name__} do not fit together")
    return model


def _decode(node: Any, arrays: dict[str, np.ndarray], own: Loss | None) -> Any:
    if not isinstance(node, dict):
        return [_decode(item, arrays, own) for item in node] if isinstance(node, list) else node
    fields = {name: _decode(item, arrays, own) for name, item in node.get("fields", {}).items()}
    match node:
        case {"model": name}:
            return _restore(_MODELS[name], fields)
        case {"record": name}:
            return _RECORDS[name](**fields)
        case {"tuple": items}:
            return tuple(_decode(items, arrays, own))
        case {"dtype": "float32" | "float64" as name}:
            return np.dtype(name)
        case {"loss": name} | {"terms": name} if own and name == type(own).__name__:
            return own if "loss" in node else type(own)
        case {"loss": name} | {"terms": name}:
            if name not in _TERMS:
                raise ValueError(f"it was fitted with your own loss: pass loss={name}() to load")
            return _TERMS[name]() if "loss" in node else _TERMS[name]
        case {"names": names}:
            return np.array(names, object)
        case {"array": name}:
            return arrays[name].astype(arrays[name].dtype.newbyteorder("="), order="C", copy=False)
        case {"fields": _}:
            return fields
    raise ValueError(f"it holds something unknown: {str(node)[:60]}")


def encode_model(model: Any, notes: dict[str, Any] | None = None) -> tuple[Any, dict]:
    """The settings and arrays of the file. `notes` are what a command wants to know again."""
    (model.model if isinstance(model, Preprocessed) else model)._check_fitted()
    arrays: dict[str, np.ndarray] = {}
    return {"model": _encode(model, arrays, "model"), "notes": notes or {}}, arrays


def save_model(path: PathLike, model: Any) -> None:
    write_archive(path, KIND, VERSION, *encode_model(model))


def read_model(path: PathLike, loss: Loss | None = None) -> tuple[Any, dict[str, Any]]:
    with open_archive(path, KIND, VERSION) as (settings, arrays):
        model = _decode(settings["model"], arrays, loss)
        if not isinstance(model, Estimator | Preprocessed):
            raise ValueError("it holds no model")
        return model, dict(settings["notes"])


def load(path: PathLike, loss: Loss | None = None) -> Any:
    """The model that `save` or a command wrote. One fitted with your own loss needs it again."""
    return read_model(path, loss)[0]
