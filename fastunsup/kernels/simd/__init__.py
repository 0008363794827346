"""Explicit SIMD vectors, and the register tile that every matrix product is built on."""
