"""Batch runs: fit a model to files, and apply a saved one to others."""

from .apply import apply_model
from .fit import fit_model
from .job import Inputs, Job

__all__ = ["Inputs", "Job", "apply_model", "fit_model"]
