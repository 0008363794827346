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
AVX512 = Target("AVX-512", 64, 4)  # 21 of 32 registers
AVX2 = Target("AVX2", 32, 3)  # 16 of 16
NEON = Target("NEON", 16, 4)  # 21 of 32
GENERIC = Target("generic", 16, 2)  # 11 of 16, leaving room for unfused products
TILE_VECTORS = 4
SHORT_REGISTERS = 2  # in a vector for a few components, or for the edge of a triangle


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
# Whether one instruction multiplies pairs of 16-bit integers and adds them to a 32-bit sum.
HAS_WORD_PRODUCTS = bool({"+avx512vnni", "+avxvnni"} & set(_FEATURES.split(",")))
VECTOR_BYTES = TARGET.register_bytes * TARGET.registers_per_vector


def lanes_of(dtype: DTypeLike) -> int:
    """How many numbers of this type one vector holds."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def short_lanes_of(dtype: DTypeLike) -> int:
    return SHORT_REGISTERS * TARGET.register_bytes // np.dtype(dtype).itemsize
