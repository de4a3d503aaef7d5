"""LayerNorm and the ReLU after it. Samples go in groups of `LANES`, whose statistics then share one vector.

``real`` is a row of ones up to the layer's width, and of zeros over its padding. The shift's row follows the gain's.
"""

from acn_lib.backends.compiled.simd import (
    LANES,
    Pointer,
    at_least,
    fma,
    kernel,
    load,
    row_length,
    splat,
    sqrt,
    square,
    store,
    totals,
    where_positive,
)

EPSILON = 1e-5  # As in torch.


@kernel
def norm_relu(z: Pointer, scale: Pointer, out: Pointer, gain: Pointer, real: Pointer, batch: int, width: int) -> None:
    """Normalise ``z`` in place. ``scale`` gets 1 / standard deviation, and ``out`` (maybe ``z``) the activations."""
    length, share, zero = row_length(width), splat(1 / width), splat(0.0)
    sums, squares, means, shift = square(), square(), square(), gain + length
    for first in range(0, batch, LANES):
        count = min(LANES, batch - first)
        # Measured from a row's first number, the sums are small enough for one pass to give an accurate variance.
        for lane in range(count):
            row, plain, squared = z + (first + lane) * length, zero, zero
            means[lane] = origin = row[0]
            for j in range(0, width, LANES):
                distance = fma(splat(-origin), load(real, j), load(row, j))
                plain, squared = plain + distance, fma(distance, distance, squared)
            store(sums, lane * LANES, plain)
            store(squares, lane * LANES, squared)
        mean_distance = totals(sums) * share
        variance = at_least(totals(squares) * share - mean_distance * mean_distance, zero)
        store(scale, first, splat(1.0) / sqrt(variance + splat(EPSILON)))
        store(means, 0, load(means, 0) + mean_distance)

        for j in range(0, width, LANES):
            factor, offset = load(gain, j), load(shift, j)
            for lane in range(count):
                place = (first + lane) * length + j
                normal = (load(z, place) - splat(means[lane])) * splat(scale[first + lane])
                store(z, place, normal)
                store(out, place, at_least(fma(normal, factor, offset), zero))


@kernel
def norm_relu_backward(
    delta: Pointer, normals: Pointer, scale: Pointer, gain: Pointer, to: Pointer, real: Pointer, batch: int, width: int
) -> None:
    """Carry ``delta`` back in place, and add the gradients of the bias, the gain and the shift to ``to``."""
    length, share, zero = row_length(width), splat(-1 / width), splat(0.0)
    plains, weighteds, means, shift = square(), square(), square(), gain + length
    for first in range(0, batch, LANES):
        count = min(LANES, batch - first)
        for lane in range(count):
            row, plain, weighted = (first + lane) * length, zero, zero
            for j in range(0, width, LANES):
                normal, factor = load(normals + row, j), load(gain, j)
                passed = where_positive(fma(normal, factor, load(shift, j)), load(delta + row, j) * factor)
                plain, weighted = plain + passed, fma(passed, normal, weighted)
            store(plains, lane * LANES, plain)
            store(weighteds, lane * LANES, weighted)
        store(means, 0, totals(plains) * share)
        store(means, LANES, totals(weighteds) * share)
        for j in range(0, width, LANES):
            factor, offset, is_real = load(gain, j), load(shift, j), load(real, j)
            bias_sum, gain_sum, shift_sum = zero, zero, zero
            for lane in range(count):
                place = (first + lane) * length + j
                normal = load(normals, place)
                passed = where_positive(fma(normal, factor, offset), load(delta, place))
                centred = fma(normal, splat(means[LANES + lane]), fma(passed, factor, splat(means[lane])))
                result = where_positive(is_real, centred * splat(scale[first + lane]))
                store(delta, place, result)
                bias_sum, gain_sum, shift_sum = bias_sum + result, fma(passed, normal, gain_sum), shift_sum + passed
            store(to, j, load(to, j) + bias_sum)
            store(to, length + j, load(to, length + j) + gain_sum)
            store(to, 2 * length + j, load(to, 2 * length + j) + shift_sum)
