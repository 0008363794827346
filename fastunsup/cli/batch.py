"""`fastunsup kmeans`, `gmm`, `pca`, `nmf` and `apply`."""

import argparse
import logging
import re
from pathlib import Path
from typing import Any

lazy import pyarrow

from .options import ROBUST_LOSSES, add_command, add_seed, add_threads, list_of, whole_number
lazy from ..batch import Inputs, Job, apply_model, fit_model
lazy from ..io.tables import Options
lazy from ..kernels.parallel.tasks import default_threads, limit_threads

_log = logging.getLogger(__name__)
_COMMANDS = {
    "kmeans": (
        "cluster the rows of files by k-means",
        "data.csv -k 8 --id customer --standardize -o out",
        "'days/*.parquet' -k 2..20 --pca 0.95 --memory 512MB -o out",
        "today.csv --init yesterday/model.npz -o today",
    ),
    "gmm": (
        "fit a Gaussian mixture to the rows of files",
        "data.csv -k 5 -o out",
        "data.csv -k 1..10 --covariance all -o out",
    ),
    "pca": (
        "find the principal components of the rows of files",
        "data.npy -k 10 --format npy -o out",
        "data.csv -k 0.99 --standardize -o out",
    ),
    "nmf": (
        "factorise the non-negative rows of files",
        "counts.csv -k 10 --loss kl -o out",
        "faces/ -k 40 --reduce 3 --loss adaptive -o out",
    ),
}
_PARAMS = "max_iter", "tol", "n_init", "metric", "covariance_type", "whiten", "loss"
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


def _count_or_range(text: str) -> int | range:
    if not (found := re.fullmatch(r"(\d+)(?:\.\.|-|:)(\d+)", text)):
        return whole_number(1)(text)
    if not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a rising range from 1 or more")
    return range(int(found[1]), int(found[2]) + 1)


def _count_or_share(text: str) -> float:
    return float(text) if re.fullmatch(r"0?\.\d*[1-9]\d*", text) else whole_number(1)(text)


def _separator(text: str) -> str:
    if len(separator := _SEPARATORS.get(text.lower(), text)) != 1 or not separator.isascii():
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character, tab or space")
    return separator


def _add_input(parser: argparse.ArgumentParser, kind: str) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files, folders or patterns")
    add = parser.add_argument_group("input").add_argument
    names: dict[str, Any] = {
        "type": list_of(str),
        "action": "extend",
        "default": [],
        "metavar": "A,B",
    }
    add("--columns", **names, help="the features: names, numbers from 1, or ranges such as 2..9")
    add("--id", **names, help="columns to carry through to the output")
    choices = ["error", "skip", "mean", *["keep"] * (kind not in ("kmeans", "pca"))]
    usual = {"gmm": "keep, or error with --pca", "apply": "as in the fit"}.get(kind, "error")
    add("--missing", choices=choices, help=f"for empty cells ({usual})")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row has names")
    add("--skip-rows", type=whole_number(0), default=0, metavar="N", help="lines to pass over")
    add("--separator", type=_separator, metavar="C", help="a character, tab or space")
    add("--decimal", choices=[".", ","], metavar="C", help="the decimal mark, . or ,")
    add("--encoding", default="utf-8-sig", metavar="NAME", help="of text files (utf-8)")
    add("--variable", metavar="NAME", help="the array to take from a MATLAB or NPZ file")
    add("--reduce", type=whole_number(1), default=1, metavar="N", help="shrink images by this")
    parser.add_argument("--memory", metavar="SIZE", help="a budget such as 512MB (half of all)")
    add_threads(parser)


def _add_model(parser: argparse.ArgumentParser, kind: str) -> None:
    add = parser.add_argument_group("model").add_argument
    if kind == "pca":
        add("-k", type=_count_or_share, required=True, help="components, or a share of variance")
        add("--whiten", action="store_true", default=None, help="give coordinates unit variance")
    elif kind == "nmf":
        add("-k", type=whole_number(1), help="the number of components")
        losses = ["l2", "kl", "itakura-saito", *ROBUST_LOSSES]
        add("--loss", type=str.lower, choices=losses, metavar="L", help=f"{', '.join(losses)} (l2)")
    else:
        add("-k", type=_count_or_range, help="a number, or a range to choose from such as 2..20")
        add("--pca", type=_count_or_share, metavar="K", help="first reduce the columns by PCA")
        add("--n-init", type=whole_number(1), metavar="N", help="starts to try (1)")
    if kind == "kmeans":
        add("--metric", choices=["euclidean", "cosine"])
    if kind == "gmm":
        add(
            "--covariance",
            dest="covariance_type",
            choices=["full", "tied", "diag", "spherical", "all"],
        )
    if kind != "nmf":
        add("--standardize", action="store_true", help="first scale columns to unit variance")
    if kind != "pca":
        add("--init", type=Path, metavar="MODEL", help="start from it, and keep its preprocessing")
        add("--max-iter", type=whole_number(1), metavar="N")
        add("--tol", type=float, metavar="T")
    add("--weight", metavar="COLUMN", help="the column of row weights")


def register(commands: Any) -> None:
    for kind, (summary, *examples) in _COMMANDS.items():
        epilog = "".join(["examples:", *(f"\n  fastunsup {kind} {line}" for line in examples)])
        parser = add_command(commands, kind, summary, epilog)
        parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
        _add_model(parser, kind)
        _add_input(parser, kind)
        add_seed(parser)
        add = parser.add_argument
        add("--format", choices=["csv", "parquet", "npy"], default="csv", help="of the rows (csv)")
        add("--no-figure", dest="figure", action="store_false", help="draw no figure.png")
        add("--scheduler", metavar="ADDRESS", help="fit on this Dask cluster, which must share DIR")
        parser.set_defaults(run=_fit, kind=kind, standardize=False, pca=None, init=None)

    example = "example: fastunsup apply out/model.npz new.csv --id customer -o labels.csv"
    parser = add_command(commands, "apply", "score new rows with a saved model", example)
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help=".csv, .parquet or .npy"
    )
    _add_input(parser, "apply")
    parser.set_defaults(run=_apply)


def _inputs(args: argparse.Namespace) -> Any:
    options = Options(
        **{name: value for name, value in vars(args).items() if name in Options._fields}
    )
    return Inputs(args.inputs, options, args.columns, args.id, args.missing, args.memory)


def _threads(count: int | None) -> Any:
    pyarrow.set_cpu_count(count or default_threads())
    return limit_threads(count)


def _fit(args: argparse.Namespace) -> None:
    if args.k is None and args.init is None:
        raise ValueError("Give -k, or an earlier model with --init")
    if getattr(args, "n_init", None) and (
        args.init or (args.kind == "kmeans" and isinstance(args.k, range))
    ):
        raise ValueError("--n-init does not go with --init, or with a range of k for k-means")
    params = {name: value for name in _PARAMS if (value := getattr(args, name, None)) is not None}
    args.params = params | {"random_state": args.seed}
    with _threads(args.threads):
        summary = fit_model(
            Job(*(getattr(args, name) for name in Job._fields)), _inputs(args), args.output
        )
    _log.info(
        "%s with k=%d on %d rows: %s %.7g. The results are in %s",
        *(summary[key] for key in ("model", "k", "n_rows", "objective_name", "objective")),
        args.output,
    )


def _apply(args: argparse.Namespace) -> None:
    with _threads(args.threads):
        apply_model(args.model, _inputs(args), args.output)
