"""Read a model from a file. Only the types named here are built, so no file can run code."""

from typing import Any

import numpy as np

from ...io.archive import open_archive
from ...io.atomic import PathLike
from ...kernels.nmf.robust_losses import LOSSES, Loss
from ..kmeans import KMeans
from ..mixture import GaussianMixture
from ..nmf import NMF, RobustNMF
from ..pca import PCA
from ..preprocessed import Preprocessed
from . import KIND, VERSION
from .version_1 import Migration
from .version_2 import upgraded_sections

_CLASSES: list[Any] = [KMeans, GaussianMixture, PCA, NMF, RobustNMF, Preprocessed]
MODELS = {kind._name_in_file: kind for kind in _CLASSES}


def _value(node: Any, arrays: dict[str, np.ndarray], own: Loss | None, version: int) -> Any:
    def values(nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: _value(item, arrays, own, version) for name, item in nodes.items()}

    match node:
        case list():
            return [_value(item, arrays, own, version) for item in node]
        case {"model": name}:
            sections = {section: values(node[section]) for section in node.keys() - {"model"}}
            if version <= 2:
                sections = upgraded_sections(name, sections)
            if MODELS[name] is GaussianMixture:  # one that was saved with no search goes on so
                sections["parameters"].setdefault("search", 0)
            return MODELS[name]._from_sections(**sections)
        case {"tuple": items}:
            return tuple(_value(items, arrays, own, version))
        case {"fields": fields}:
            return values(fields)
        case {"pairs": pairs}:
            return dict(_value(pairs, arrays, own, version))
        case {"dtype": "float32" | "float64" as name}:
            return np.dtype(name)
        case {"loss": name}:
            return LOSSES[name]
        case {"own_loss": name}:
            if not isinstance(own, Loss) or name != type(own).__name__:
                raise ValueError(f"it was fitted with your own loss: pass loss={name}() to load")
            return own
        case {"names": names}:
            return np.array(names, object)
        case {"array": name}:
            return arrays[name].astype(arrays[name].dtype.newbyteorder("="), order="C", copy=False)
        case dict():
            raise ValueError(f"it holds something unknown: {str(node)[:60]}")
    return node


def read_model(path: PathLike, loss: Loss | None = None) -> tuple[Any, dict[str, Any]]:
    """Return the model, and the notes of the command that wrote it."""
    with open_archive(path, KIND, VERSION) as (version, settings, arrays):
        node = settings["model"]
        if version == 1:
            node = Migration(MODELS, arrays, loss).upgraded(node)
        if not isinstance(model := _value(node, arrays, loss, version), tuple(_CLASSES)):
            raise ValueError("it holds no model")
        if notes := dict(settings["notes"]):
            vars(model)["_notes"] = notes
        return model, notes


def load(path: PathLike, loss: Loss | None = None) -> Any:
    """Return the model that `save` or a command wrote. A loss of your own must be given again."""
    return read_model(path, loss)[0]
