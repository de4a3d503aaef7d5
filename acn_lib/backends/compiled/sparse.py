"""Matrix products that skip the zeros which ReLU leaves: half of a fresh layer's activations, and more later.

The dense operands have a layer's outputs along the lanes. A strip of one of their rows stays in registers, while a
bit mask leads through the non-zero numbers in a *block* of activations.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from acn_lib.backends.compiled import simd
from acn_lib.backends.compiled.simd import INT64, LANES, Pointer, emit_row, inlined, kernel, row_length

STRIP_VECTORS = 10  # At most. So many sums and their operands fit AVX2's sixteen registers.
MASK_BITS = 64
NEAR_NUMBERS = 8192  # So many fit a first-level cache of 32 KB.


def _emit_mask(builder: Any, row: Any, count: Any) -> Any:
    """A bit for each of a row's first ``count`` numbers that is not zero, or is NaN. It reads `MASK_BITS` numbers."""
    mask = INT64(0)
    for k in map(INT64, range(0, MASK_BITS, LANES)):
        lanes = builder.fcmp_unordered("!=", simd.emit_load(builder, row, k), simd.ZERO)
        mask = builder.or_(mask, builder.shl(builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), INT64), k))
    mask = builder.and_(mask, builder.lshr(INT64(-1), builder.sub(INT64(MASK_BITS), count)))
    # An empty instruction that needs the mask, so that LLVM cannot put off making it.
    return builder.asm(ir.FunctionType(INT64, [INT64]), "", "=r,0", [mask], side_effect=True)


@contextmanager
def _each_row(builder: Any, rows: Any, activations: Any, stride: Any, count: Any) -> Iterator[tuple[Any, Any]]:
    """Emit a loop over the rows of a block, with each one's number and mask.

    Masks are made a row ahead. The CPU can then correct its guess of where one ends before its sums run dry.
    """
    coming = cgutils.alloca_once_value(builder, _emit_mask(builder, activations, count))
    with cgutils.for_range(builder, rows) as loop:
        mask, next_row = builder.load(coming), emit_row(builder, activations, builder.add(loop.index, INT64(1)), stride)
        builder.store(_emit_mask(builder, next_row, count), coming)
        yield loop.index, mask


@contextmanager
def _each_bit(builder: Any, mask: Any, together: int = 1, filler: Any = None) -> Iterator[list[Any]]:
    """Emit a loop over the places of a mask's bits, some ``together``. ``filler``'s bit fills up the last turn."""
    left = cgutils.alloca_once_value(builder, mask)
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    bits = builder.load(left)
    builder.cbranch(builder.icmp_unsigned("!=", bits, INT64(0)), body, end)
    builder.position_at_end(body)
    places = []
    for turn in range(together):
        places.append(builder.cttz(builder.or_(bits, filler) if turn else bits, cgutils.true_bit))
        bits = builder.and_(bits, builder.sub(bits, INT64(1)))
    builder.store(bits, left)
    yield places
    builder.branch(test)
    builder.position_at_end(end)


def _emit_sums(builder: Any, strip: list[Any], *operands: Any) -> None:
    """c[i, j] = start[i, j] + Σ a[i, k] * b[k, j], over the k < count at which ``a`` is not zero."""
    c, rows, count, a, a_row, b, length, start, start_row = operands
    with _each_row(builder, rows, a, a_row, count) as (i, mask):
        c_i, a_i = emit_row(builder, c, i, length), emit_row(builder, a, i, a_row)
        start_i = emit_row(builder, start, i, start_row)
        sums = [cgutils.alloca_once_value(builder, simd.emit_load(builder, start_i, j)) for j in strip]
        with _each_bit(builder, mask) as (k,):
            a_ik, b_k = simd.emit_splat(builder, builder.load(builder.gep(a_i, [k]))), emit_row(builder, b, k, length)
            for j, sum_j in zip(strip, sums, strict=True):
                builder.store(simd.emit_fma(builder, a_ik, simd.emit_load(builder, b_k, j), builder.load(sum_j)), sum_j)
        for j, sum_j in zip(strip, sums, strict=True):
            simd.emit_store(builder, c_i, j, builder.load(sum_j))


def _emit_dot(builder: Any, strip: list[Any], factors: list[Any], row: Any) -> Any:
    """A vector whose total is that of ``factors`` times a row's strip."""
    sums = builder.fmul(factors[0], simd.emit_load(builder, row, strip[0]))
    for factor, j in zip(factors[1:], strip[1:], strict=True):
        sums = simd.emit_fma(builder, factor, simd.emit_load(builder, row, j), sums)
    return sums


def _emit_dots(builder: Any, strip: list[Any], *operands: Any) -> None:
    """c[i, k] = Σ a[i, j] * b[k, j] for the k < count at which ``where`` is not zero, or += if ``adding``."""
    c, rows, count, where, c_row, a, b, length, adding = operands
    last_bit = builder.shl(INT64(1), builder.sub(count, INT64(1)))
    with _each_row(builder, rows, where, c_row, count) as (i, mask):
        c_i, a_i = emit_row(builder, c, i, c_row), emit_row(builder, a, i, length)
        factors = [simd.emit_load(builder, a_i, j) for j in strip]
        with _each_bit(builder, mask, 4, last_bit) as four:  # Four totals cost little more than one.
            sums = [_emit_dot(builder, strip, factors, emit_row(builder, b, k, length)) for k in four]
            totals, places = simd.emit_totals(builder, sums), [builder.gep(c_i, [k]) for k in four]
            values = [builder.extract_element(totals, INT64(lane)) for lane in range(4)]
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
            so_far, so_far_row = (c + j, length) if k else (start + j, 0)
            _sums(size, (c + j, rows, count, a + k, a_row, b + k * length + j, length, so_far, so_far_row))
        j += size


@kernel
def sampled_product(c: Pointer, rows: int, columns: int, depth: int, a: Pointer, b: Pointer, where: Pointer) -> None:
    """c[i, k] = Σ a[i, j] * b[k, j] over j < depth, if where[i, k] is not zero. Elsewhere ``c`` may get anything."""
    j, c_row, length = 0, row_length(columns), row_length(depth)
    while j < depth:
        size, block = _next_strip(depth - j)
        for k in range(0, columns, block):
            count = min(block, columns - k)
            _dots(size, (c + k, rows, count, where + k, c_row, a + j, b + k * length + j, length, j > 0))
        j += size
