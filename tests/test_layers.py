import ast
import graphlib
from importlib.util import resolve_name

from tests.helpers import ROOT, run_python

# From the bottom up. A module may import from its own package and from the lines above it.
LAYERS = [
    {"__version__"},
    {"host"},
    {"kernels"},
    {"rows"},
    {"io"},
    {"estimators"},
    {"losses", "metrics", "noise"},
    {"report"},
    {"datasets", "image", "plots", "selection"},
    {"batch", "study", "warmup"},
    {"demo"},
    {"cli"},
    {"__main__", "__init__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
# The same for the folders of `kernels`. Those on one line may not import each other.
KERNEL_LAYERS = [
    {"tuning"},
    {"compiler"},
    {"simd"},
    {"parallel"},
    {"arrays"},
    {"linalg"},
    {"kmeans", "mixture", "nmf", "image"},
    {"sparse"},
    {"__init__"},
]
KERNEL_LEVELS = {name: level for level, names in enumerate(KERNEL_LAYERS) for name in names}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "fastunsup").rglob("*.py")
}


def imported_names(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down():
    for path in (ROOT / "fastunsup").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for name in imported_names(path):
            top, other, *_ = [*name.split("."), None]
            assert top != "numba" or own == "kernels", f"{path} imports {name}"
            if top == "fastunsup" and other != own:
                assert LEVELS[other] < LEVELS[own], f"{path} imports {name}"


def test_kernel_imports_point_down():
    for path in (ROOT / "fastunsup" / "kernels").rglob("*.py"):
        own = path.relative_to(ROOT).parts[2].removesuffix(".py")
        for name in imported_names(path):
            internal = name.startswith(("numba.core", "numba.np"))
            assert own == "compiler" or not internal, f"{path} imports {name}"
            if name.startswith("fastunsup.kernels.") and (other := name.split(".")[2]) != own:
                assert KERNEL_LEVELS[other] < KERNEL_LEVELS[own], f"{path} imports {name}"


def test_imports_form_no_circle():
    """Imports within functions count too. `prepare` raises at a circle, and names it."""
    graph = {
        module: {name if name in MODULES else name.rpartition(".")[0] for name in names}
        for module, path in MODULES.items()
        if module != "fastunsup" and (names := list(imported_names(path)))
    }
    assert "fastunsup.estimators.loop" in graph["fastunsup.estimators.nmf.base"]
    graphlib.TopologicalSorter(graph).prepare()


def test_heavy_libraries_load_only_when_needed():
    program = """
import sys, fastunsup.cli
assert not {"numba", "numpy"} & set(sys.modules)
from fastunsup import KMeans, GaussianMixture, PCA, NMF
KMeans(1).fit([[1.0]])
print({"sklearn", "matplotlib", "PIL"} & set(sys.modules))
"""
    assert run_python("-c", program).strip() == "set()"
