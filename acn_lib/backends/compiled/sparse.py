"""Matrix products that skip the zeros which ReLU leaves: half of a fresh layer's activations, and more later.

The dense operands have a layer's outputs along the lanes. A strip of one of their rows stays in registers
while a bit mask leads through the non-zero numbers in a block of activations.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import cgutils

from acn_lib.backends.compiled import simd
from acn_lib.backends.compiled.simd import CACHE_LINE, INT64, LANES, Pointer, inlined, kernel, row_length

STRIP_VECTORS = 10  # At most. So many sums and their operands fit AVX2's sixteen registers.
MASK_BITS = 64
NEAR_NUMBERS = 8192  # So many fit a first-level cache of 32 KB.


@contextmanager
def _set_bits(builder: Any, mask: Any, filler: Any, count: int) -> Iterator[list[Any]]:
    """Emit a loop over the places of ``mask``'s bits, ``count`` at a time. ``filler``'s bit fills up the last turn."""
    left = cgutils.alloca_once_value(builder, mask)
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    bits = builder.load(left)
    builder.cbranch(builder.icmp_unsigned("!=", bits, INT64(0)), body, end)
    builder.position_at_end(body)
    places: list[Any] = []
    for _ in range(count):
        places.append(builder.cttz(builder.or_(bits, filler) if places else bits, cgutils.true_bit))
        bits = builder.and_(bits, builder.sub(bits, INT64(1)))
    builder.store(bits, left)
    yield places
    builder.branch(test)
    builder.position_at_end(end)


def _emit_prefetch(builder: Any, strip: list[Any], row: Any, length: Any) -> None:
    """Ask for this strip of the row after next, since the rows lie outside the nearest cache."""
    ahead = builder.gep(row, [builder.add(length, length)])
    for j in strip[:: CACHE_LINE // LANES]:
        simd.emit_prefetch(builder, builder.gep(ahead, [j]), level=1)


def _emit_sums(builder: Any, strip: list[Any], mask: Any, to: Any, a: Any, b: Any, b_row: Any, start: Any) -> None:
    """to[j] = start[j] + Σ a[k] * b[k, j], over the k in ``mask``."""
    sums = [cgutils.alloca_once_value(builder, simd.emit_load(builder, start, j)) for j in strip]
    _emit_prefetch(builder, strip, to, b_row)
    with _set_bits(builder, mask, None, 1) as (k,):
        factor = simd.emit_splat(builder, builder.load(builder.gep(a, [k])))
        row = builder.gep(b, [builder.mul(k, b_row)])
        for j, sum_j in zip(strip, sums, strict=True):
            builder.store(simd.emit_fma(builder, factor, simd.emit_load(builder, row, j), builder.load(sum_j)), sum_j)
    for j, sum_j in zip(strip, sums, strict=True):
        simd.emit_store(builder, to, j, builder.load(sum_j))


def _emit_dots(builder: Any, strip: list[Any], *operands: Any) -> None:
    """to[k] = Σ a[j] * b[k, j] for the k in ``mask``, plus what it held if ``adding``. Four k share their totals."""
    mask, filler, to, adding, a, b, b_row = operands
    factors = [simd.emit_load(builder, a, j) for j in strip]
    _emit_prefetch(builder, strip, a, b_row)
    with _set_bits(builder, mask, filler, 4) as four:
        rows = [builder.gep(b, [builder.mul(k, b_row)]) for k in four]
        sums = [builder.fmul(factors[0], simd.emit_load(builder, row, strip[0])) for row in rows]
        for factor, j in zip(factors[1:], strip[1:], strict=True):
            for i, row in enumerate(rows):
                sums[i] = simd.emit_fma(builder, factor, simd.emit_load(builder, row, j), sums[i])
        totals, places = simd.emit_totals(builder, sums), [builder.gep(to, [k]) for k in four]
        values = [builder.extract_element(totals, INT64(i)) for i in range(4)]
        with builder.if_else(adding) as (add, overwrite):
            with add:  # All are read before any is written, since the filler may come twice.
                before = [builder.load(place) for place in places]
                for old, value, place in zip(before, values, places, strict=True):
                    builder.store(builder.fadd(old, value), place)
            with overwrite:
                for value, place in zip(values, places, strict=True):
                    builder.store(value, place)


_sums, _dots = simd.for_any_strip(_emit_sums, STRIP_VECTORS), simd.for_any_strip(_emit_dots, STRIP_VECTORS)


@inlined
def _next_strip(left: int) -> tuple[int, int]:
    """The size of the next strip, and the activations to a block: as many as fit a mask, and their strips the cache."""
    size = simd.next_strip(left, STRIP_VECTORS)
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
        size, block = _next_strip(columns - j)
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
    """c[i, k] = Σ a[i, j] * b[k, j] over j < depth, if where[i, k] is not zero. Elsewhere ``c`` may get anything."""
    j, c_row, length = 0, row_length(columns), row_length(depth)
    while j < depth:
        size, block = _next_strip(depth - j)
        for k in range(0, columns, block):
            count = min(block, columns - k)
            coming = _non_zeros(where + k, count)
            for i in range(rows):
                mask, coming = coming, _non_zeros(where + (i + 1) * c_row + k, count)
                to = c + i * c_row + k
                _dots(size, (mask, 1 << (count - 1), to, j > 0, a + i * length + j, b + k * length + j, length))
        j += size
