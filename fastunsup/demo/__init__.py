"""The demo: all four models on real images, in one report."""

import logging
from pathlib import Path

from ..report.page import write_report
from .faces import nmf_section, pca_section
from .inputs import Sources, load_inputs
from .photo import color_section, mixture_section, tile_section

__all__ = ["Sources", "run_demo"]

_log = logging.getLogger(__name__)


def run_demo(folder: Path, sources: Sources, seed: int = 0) -> Path:
    """Write the report and its images into the folder, and return the page's path."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, but the report needs a folder")
    inputs = load_inputs(sources)
    _log.info("1/5 k-means on tiles")
    tiles, prototypes = tile_section(inputs.tiles, seed)
    _log.info("2/5 Gaussian mixture on tiles")
    sections = [tiles, mixture_section(inputs.tiles, prototypes)]
    _log.info("3/5 k-means on colours")
    sections.append(color_section(inputs.photo, inputs.photo_name, seed))
    _log.info("4/5 PCA of faces")
    sections.append(pca_section(inputs.faces, inputs.faces_name))
    _log.info("5/5 NMF of noisy faces")
    sections.append(nmf_section(inputs.faces, inputs.faces_name, seed))
    files = [path for path in (sources.image, sources.tiles) if path]
    return write_report(folder, "fastunsup demo", sections, inputs.credit, files)
