"""A layer's forward product at batch 100: the compiled backend's own against the BLAS that Numba would call."""

from functools import partial
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (It loads that BLAS, which must precede the limit on threads.)
from numba import njit, types
from threadpoolctl import threadpool_limits

from acn_lib.backends.compiled.matrices import product
from acn_lib.backends.compiled.memory import aligned_zeros, whole_vectors
from acn_lib.backends.compiled.simd import address
from benchmarks import common

BATCH = 100


@njit
def own(out: Any, weight: Any, x: Any, bias: Any, repeats: int) -> None:
    (rows, depth), span = weight.shape, x.shape[1]
    for _ in range(repeats):
        product(address(out), rows, span, depth, address(weight), depth, address(x), address(bias), types.intp(1))


@njit
def blas(out: Any, weight: Any, x: Any, repeats: int) -> None:
    for _ in range(repeats):
        np.dot(weight, x, out)


def main() -> None:
    common.use_one_core()
    threadpool_limits(1)
    common.print_machine()
    common.print_row("Layer", "Own GFLOPS", "BLAS GFLOPS", header=True)
    rng, span = np.random.default_rng(0), whole_vectors(BATCH)
    for inputs, outputs in [(23, 64), (136, 72), (400, 300), (600, 450)]:
        weight, flops = rng.standard_normal((outputs, inputs), np.float32), 2 * BATCH * inputs * outputs
        x, out = (aligned_zeros(height * span).reshape(height, span) for height in (inputs, outputs))
        x[:, :BATCH], repeats = rng.standard_normal((inputs, BATCH)), int(1e9 / flops)
        plain = np.empty((outputs, BATCH), np.float32)
        jobs = {
            "own": partial(own, out, weight, x, aligned_zeros(outputs), repeats),
            "blas": partial(blas, plain, weight, x[:, :BATCH].copy(), repeats),
        }
        times = common.best_times({name: partial(common.cpu_seconds, job) for name, job in jobs.items()}, 15)
        np.testing.assert_allclose(out[:, :BATCH], plain, atol=1e-3)
        common.print_row(f"{inputs} → {outputs}", *(f"{flops * repeats / t / 1e9:.0f}" for t in times.values()))


if __name__ == "__main__":
    main()
