"""The shape of the register tile, chosen for the processor that Numba compiles for."""

import platform
from typing import NamedTuple

import numpy as np
from numba import config
from numba.core.codegen import get_host_cpu_features
from numpy.typing import DTypeLike


class Target(NamedTuple):
    name: str
    register_bytes: int
    registers_per_vector: int


# A tile takes TILE_VECTORS * registers_per_vector registers, and its operands one vector and
# one register more. Each shape hides the multiply-add latency without spilling.
AVX512 = Target("AVX-512", 64, 4)  # A tile and its operands take 21 of 32 registers.
AVX2 = Target("AVX2", 32, 3)  # They take all 16 registers.
NEON = Target("NEON", 16, 4)  # They take 21 of 32 registers.
GENERIC = Target("generic", 16, 2)  # They take 11 of 16, which leaves room for unfused products.
TILE_VECTORS = 4
# A short vector spans this many registers. It serves where a full vector would leave most lanes
# idle: for a few components, or near the diagonal of a triangular matrix.
SHORT_REGISTERS = 2


def choose_target(machine: str, features: str) -> Target:
    """Pick the shape for an architecture and LLVM's feature list, such as "+avx2,-avx512f"."""
    if machine.lower() in ("aarch64", "arm64"):
        return NEON
    enabled = features.split(",")
    if "+avx512f" in enabled:
        return AVX512
    return AVX2 if "+avx2" in enabled else GENERIC


_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
TARGET = choose_target(platform.machine(), _FEATURES)
# This is true with VNNI, where one instruction multiplies pairs of 16-bit integers and adds the
# products to a 32-bit sum.
HAS_WORD_PRODUCTS = bool({"+avx512vnni", "+avxvnni"} & set(_FEATURES.split(",")))
VECTOR_BYTES = TARGET.register_bytes * TARGET.registers_per_vector


def lanes_of(dtype: DTypeLike) -> int:
    """Return how many numbers of this type one vector holds."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def short_lanes_of(dtype: DTypeLike) -> int:
    return SHORT_REGISTERS * TARGET.register_bytes // np.dtype(dtype).itemsize
