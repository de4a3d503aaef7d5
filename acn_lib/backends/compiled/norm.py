"""LayerNorm and the ReLU after it, on matrices with a row for each sample.

Both directions need two sums along each row. `HALF` rows at a time keep theirs in a square, whose totals then fill
one vector. ``real`` is a row of ones up to the layer's width, and of zeros over its padding. The shift's row follows
the gain's. Rows past the batch may hold anything, and count in no sum over samples.
"""

from acn_lib.backends.compiled import simd
from acn_lib.backends.compiled.simd import LANES, Pointer, Vector, fma, inlined, kernel, load, splat, store

EPSILON = 1e-5  # As in torch.
HALF = LANES // 2
GROUP = 2 * LANES  # Rows that go through both passes together, while they are in the nearest cache.


@inlined
def _add(sums: Pointer, row: int, value: Vector, weight: Vector) -> None:
    """Add to a row's plain sum and to its weighted one."""
    plain, weighted = row * LANES, (HALF + row) * LANES
    store(sums, plain, load(sums, plain) + value)
    store(sums, weighted, fma(value, weight, load(sums, weighted)))


@inlined
def _measure(z: Pointer, means: Pointer, scale: Pointer, real: Pointer, width: int) -> None:
    """The mean of `HALF` rows, less each one's first number, and 1 / standard deviation. Both spill half a vector.

    Measured from a row's first number, the sums are small enough for one pass to give an accurate variance.
    """
    length, sums = simd.row_length(width), simd.square()
    simd.clear(sums, 0, LANES * LANES)
    for j in range(0, width, LANES):
        for row in range(HALF):
            distance = fma(splat(-z[row * length]), load(real, j), load(z, row * length + j))
            _add(sums, row, distance, distance)
    moments = simd.totals(sums) * splat(1 / width)
    variance = simd.at_least(simd.swap_halves(moments) - moments * moments, splat(0.0))
    store(means, 0, moments)
    store(scale, 0, splat(1.0) / simd.sqrt(variance + splat(EPSILON)))


@kernel
def norm_relu(
    z: Pointer, scale: Pointer, out: Pointer, gain: Pointer, real: Pointer, batch: int, width: int, keep: bool
) -> None:
    """``out`` gets the activations, ``scale`` 1 / standard deviation, and with ``keep``, ``z`` is normalised."""
    length, means, held = simd.row_length(width), simd.square(), simd.square()
    for first in range(0, batch, GROUP):
        end = min(first + GROUP, batch)
        for i in range(first, end, HALF):
            _measure(z + i * length, means + (i - first), scale + i, real, width)
        for i in range(first, end, 4):
            for row in range(4):  # These stay in registers.
                store(held, row * LANES, splat(means[i - first + row] + z[(i + row) * length]))
                store(held, (4 + row) * LANES, splat(scale[i + row]))
            for j in range(0, width, LANES):
                factor, shift = load(gain, j), load(gain, length + j)
                for row in range(4):
                    place = (i + row) * length + j
                    normal = (load(z, place) - load(held, row * LANES)) * load(held, (4 + row) * LANES)
                    if keep:
                        store(z, place, normal)
                    store(out, place, simd.at_least(fma(normal, factor, shift), splat(0.0)))


@inlined
def _mean_slopes(delta: Pointer, normals: Pointer, gain: Pointer, width: int) -> Vector:
    """For `HALF` rows, the mean gradient at the normalised values, and then its mean product with them."""
    length, sums = simd.row_length(width), simd.square()
    simd.clear(sums, 0, LANES * LANES)
    for j in range(0, width, LANES):
        factor, shift = load(gain, j), load(gain, length + j)
        for row in range(HALF):
            normal, slope = load(normals, row * length + j), load(delta, row * length + j) * factor
            _add(sums, row, simd.where_positive(fma(normal, factor, shift), slope), normal)
    return simd.totals(sums) * splat(1 / width)


@kernel
def norm_relu_backward(
    delta: Pointer, normals: Pointer, scale: Pointer, gain: Pointer, to: Pointer, real: Pointer, batch: int, width: int
) -> None:
    """Carry ``delta`` back in place. The three rows of ``to`` get the gradients of the bias, gain and shift."""
    length, plain, weighted = simd.row_length(width), simd.square(), simd.square()
    simd.clear(to, 0, 3 * length)
    for first in range(0, batch, GROUP):
        count = min(GROUP, batch - first)
        for row in range(0, count, HALF):
            place = (first + row) * length
            slopes = splat(0.0) - _mean_slopes(delta + place, normals + place, gain, width)
            store(plain, row, slopes)
            store(weighted, row, simd.swap_halves(slopes))
        for j in range(0, width, LANES):
            factor, shift, is_real = load(gain, j), load(gain, length + j), load(real, j)
            bias_sum, gain_sum, shift_sum = load(to, j), load(to, length + j), load(to, 2 * length + j)
            for row in range(count):
                place = (first + row) * length + j
                normal = load(normals, place)
                passed = simd.where_positive(fma(normal, factor, shift), load(delta, place))
                centred = fma(normal, splat(weighted[row]), fma(passed, factor, splat(plain[row])))
                result = simd.where_positive(is_real, centred * splat(scale[first + row]))
                store(delta, place, result)
                bias_sum, gain_sum, shift_sum = bias_sum + result, fma(passed, normal, gain_sum), shift_sum + passed
            store(to, j, bias_sum)
            store(to, length + j, gain_sum)
            store(to, 2 * length + j, shift_sum)
