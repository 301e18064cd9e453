"""Builds and calls dce.c. It is in C so that times compare algorithms, not languages."""

import functools
import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import cffi
import numpy as np

FULL_DEGREE = 1_000_000
MAX_DIMS, MAX_LENGTH = 4, 64

ffi = cffi.FFI()
ffi.cdef("bool dce(const int64_t *, int, int, int64_t, int, double, int64_t *, uint8_t *);")


@dataclass(frozen=True)
class Extraction:
    n_patterns: int
    covered: np.ndarray


@functools.cache
def library():
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_suffix(".c"), str(Path(folder, "dce.so"))
        compiler = shlex.split(os.environ.get("CC", "cc"))
        subprocess.run([*compiler, "-O3", "-shared", "-fPIC", source, "-o", built], check=True)
        return ffi.dlopen(built)


def dce(tensor, noise_share, min_size, seconds):
    """The extractions without and with the per-element filter, or None past `seconds` of CPU."""
    length = tensor.shape[0]
    if tensor.ndim > MAX_DIMS or length > MAX_LENGTH or set(tensor.shape) != {length}:
        raise ValueError(f"expected a cube within {MAX_LENGTH}^{MAX_DIMS}, got {tensor.shape}")
    degrees = np.ascontiguousarray(np.rint(tensor * FULL_DEGREE), np.int64)
    counts, covered = np.zeros(2, np.int64), np.zeros(tensor.shape, np.uint8)
    finished = library().dce(
        ffi.from_buffer("int64_t[]", degrees),
        tensor.ndim,
        length,
        round((1 - noise_share) * FULL_DEGREE),
        min_size,
        seconds,
        ffi.from_buffer("int64_t[]", counts),
        ffi.from_buffer("uint8_t[]", covered),
    )
    if not finished:
        return None
    return [Extraction(int(counts[bit]), covered >> bit & 1 == 1) for bit in range(2)]
