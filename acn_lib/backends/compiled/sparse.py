"""Matrix products that skip the zeros which ReLU leaves: half of a fresh layer's activations, and more later.

The dense operands have a layer's outputs along the lanes, in rows of `row_length`. A *strip* of such a row stays
in registers while a bit mask leads through the non-zero numbers in a block of activations.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from acn_lib.backends.compiled import simd
from acn_lib.backends.compiled.simd import CACHE_LINE, INT64, LANES, Pointer, inlined, kernel

STRIP_VECTORS = 10  # At most, and at least half as many. So many sums and their operands fit AVX2's sixteen registers.
MASK_BITS = 64
NEAR_NUMBERS = 8192  # So many fit a first-level cache of 32 KB.


def pays_to_skip(inputs: int, width: int) -> bool:
    """Whether a layer is large enough to gain, even while half of its inputs are active."""
    return min(inputs, width) >= 128 and inputs * width >= 128 * 256


@inlined
def row_length(width: int) -> int:
    """The numbers in a row of a dense operand. Rows a large power of two apart would compete for the cache."""
    length = -(-width // LANES) * LANES
    return length if length % 256 else length + CACHE_LINE


@contextmanager
def _each_bit(builder: Any, mask: Any) -> Iterator[Any]:
    """Emit a loop over the places of the bits that are set in ``mask``, lowest first."""
    left = cgutils.alloca_once_value(builder, mask)
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    bits = builder.load(left)
    builder.cbranch(builder.icmp_unsigned("!=", bits, INT64(0)), body, end)
    builder.position_at_end(body)
    builder.store(builder.and_(bits, builder.sub(bits, INT64(1))), left)
    yield builder.cttz(bits, cgutils.true_bit)
    builder.branch(test)
    builder.position_at_end(end)


def _emit_prefetch(builder: Any, strip: list[Any], row: Any, length: Any) -> None:
    """Ask for this strip of the row after next, since a large layer lies outside the near caches."""
    ahead = builder.gep(row, [builder.add(length, length)])
    for j in strip[:: CACHE_LINE // LANES]:
        simd.emit_prefetch(builder, builder.gep(ahead, [j]), level=1)


def _emit_sums(builder: Any, strip: list[Any], mask: Any, to: Any, a: Any, b: Any, b_row: Any, start: Any) -> None:
    """to[j] = start[j] + Σ a[k] * b[k, j], over the k in ``mask``."""
    sums = [cgutils.alloca_once_value(builder, simd.emit_load(builder, start, j)) for j in strip]
    _emit_prefetch(builder, strip, to, b_row)
    with _each_bit(builder, mask) as k:
        factor = simd.emit_splat(builder, builder.load(builder.gep(a, [k])))
        row = builder.gep(b, [builder.mul(k, b_row)])
        for j, sum_j in zip(strip, sums, strict=True):
            builder.store(simd.emit_fma(builder, factor, simd.emit_load(builder, row, j), builder.load(sum_j)), sum_j)
    for j, sum_j in zip(strip, sums, strict=True):
        simd.emit_store(builder, to, j, builder.load(sum_j))


def _emit_dots(builder: Any, strip: list[Any], mask: Any, to: Any, a: Any, b: Any, b_row: Any) -> None:
    """to[k] += Σ a[j] * b[k, j], for the k in ``mask``."""
    factors = [simd.emit_load(builder, a, j) for j in strip]
    _emit_prefetch(builder, strip, a, b_row)
    with _each_bit(builder, mask) as k:
        row, place = builder.gep(b, [builder.mul(k, b_row)]), builder.gep(to, [k])
        pairs = [(factor, simd.emit_load(builder, row, j)) for factor, j in zip(factors, strip, strict=True)]
        one, other = builder.fmul(*pairs[0]), builder.fmul(*pairs[1])
        for pair in pairs[2:]:  # Two sums take turns, since each addition must wait for the one before.
            one, other = other, simd.emit_fma(builder, *pair, one)
        builder.store(builder.fadd(builder.load(place), simd.emit_total(builder, builder.fadd(one, other))), place)


def _for_any_strip(emit_strip: Callable[..., None]) -> Any:
    """A function of compiled code that holds ``emit_strip``'s instructions once for each size of a strip."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        size, operands = arguments[0], cgutils.unpack_tuple(builder, arguments[1])
        for vectors in range(STRIP_VECTORS // 2, STRIP_VECTORS + 1):
            with builder.if_then(builder.icmp_signed("==", size, INT64(vectors * LANES))):
                emit_strip(builder, [INT64(j * LANES) for j in range(vectors)], *operands)
        return context.get_dummy_value()

    return intrinsic(lambda _, size, operands: (types.void(types.intp, operands), emit))


_sums, _dots = _for_any_strip(_emit_sums), _for_any_strip(_emit_dots)


@inlined
def _next_strip(left: int) -> tuple[int, int]:
    """The size of the next strip, when ``left`` numbers are split into as few and as even ones as can be.

    Also the activations to a block: as many as have a bit in a mask, and room for their strips in the cache.
    """
    strips = -(-left // (STRIP_VECTORS * LANES))
    size = left // LANES // strips * LANES
    return size, min(NEAR_NUMBERS // size, MASK_BITS)


@inlined
def _non_zeros(a: Pointer, count: int) -> int:
    """A mask of the non-zero numbers among the first ``count``. It reads `MASK_BITS` numbers.

    Callers ask a row ahead. The CPU can then correct its guess of where a loop ends before the sums run dry.
    """
    mask = 0
    for k in range(0, MASK_BITS, LANES):
        mask |= simd.non_zero_lanes(simd.load(a, k)) << k
    return mask if count == MASK_BITS else mask & ((1 << count) - 1)


@kernel
def sparse_product(
    c: Pointer, rows: int, columns: int, depth: int, a: Pointer, a_row: int, b: Pointer, start: Pointer
) -> None:
    """c[i, j] = start[j] + Σ a[i * a_row + k] * b[k, j], over the k < depth at which ``a`` is not zero."""
    j, length = 0, row_length(columns)
    while j < columns:
        size, block = _next_strip(simd.padded(columns) - j)
        for k in range(0, depth, block):
            count = min(block, depth - k)
            coming = _non_zeros(a + k, count)
            for i in range(rows):
                factors, to = a + i * a_row + k, c + i * length + j
                mask, coming = coming, _non_zeros(factors + a_row, count)
                _sums(size, (mask, to, factors, b + k * length + j, length, to if k else start + j))
        j += size


@kernel
def sampled_product(c: Pointer, rows: int, columns: int, depth: int, a: Pointer, b: Pointer, where: Pointer) -> None:
    """c[i, k] = Σ a[i, j] * b[k, j] over j < depth, if where[i, k] is not zero. Elsewhere ``c`` is zero.

    The rows of ``c`` and ``where`` are padded to whole vectors.
    """
    j, c_row, length = 0, simd.padded(columns), row_length(depth)
    simd.clear(c, 0, rows * c_row)
    while j < depth:
        size, block = _next_strip(simd.padded(depth) - j)
        for k in range(0, columns, block):
            count = min(block, columns - k)
            coming = _non_zeros(where + k, count)
            for i in range(rows):
                mask, coming = coming, _non_zeros(where + (i + 1) * c_row + k, count)
                _dots(size, (mask, c + i * c_row + k, a + i * length + j, b + k * length + j, length))
        j += size
