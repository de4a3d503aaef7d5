"""Dense matrix products and transposes, on operands as they lie. BLAS would repack both on every call."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from acn_lib.backends.compiled import simd
from acn_lib.backends.compiled.simd import INT64, LANES, Pointer, emit_row, inlined, kernel, next_strip, row_length

TILE_VECTORS = 6 if LANES == 16 else 3  # At most. A tile's sums and operands then fill the registers.


@inlined
def _tile_rows(size: int) -> int:
    """The rows of a tile with strips of this size. It needs eight sums, since each waits for its last addition."""
    return 8 if size == LANES else 4


def _never_unroll(builder: Any, loop_end: Any) -> None:
    """Unrolled, a tile's loop needs more registers than there are."""
    module = builder.module
    loop = module.add_metadata([ir.MetaDataString(module, f"loop {len(module.metadata)}")])
    loop.operands = (loop, module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")]))
    loop_end.terminator.set_metadata("llvm.loop", loop)


def _emit_tile(builder: Any, strip: list[Any], *operands: Any) -> None:
    """The innermost loop of `product`: a strip of a few rows, whose sums stay in registers."""
    c, last_row, depth, a, a_row, a_column, b, length, start = operands
    # Rows past the last repeat it, so that a partial tile needs no code of its own.
    numbers = map(INT64, range(_tile_rows.py_func(len(strip) * LANES)))
    rows = [builder.select(builder.icmp_signed("<", i, last_row), i, last_row) for i in numbers]
    sums = [[cgutils.alloca_once_value(builder, simd.emit_load(builder, start, j)) for j in strip] for _ in rows]
    with cgutils.for_range(builder, depth) as loop:
        a_k, b_k = emit_row(builder, a, loop.index, a_column), emit_row(builder, b, loop.index, length)
        right = [simd.emit_load(builder, b_k, j) for j in strip]
        for i, sums_i in zip(rows, sums, strict=True):
            left = simd.emit_splat(builder, builder.load(emit_row(builder, a_k, i, a_row)))
            for b_j, sum_ij in zip(right, sums_i, strict=True):
                builder.store(simd.emit_fma(builder, left, b_j, builder.load(sum_ij)), sum_ij)
        loop_end = builder.block
    _never_unroll(builder, loop_end)
    for i, sums_i in zip(rows, sums, strict=True):
        for j, sum_ij in zip(strip, sums_i, strict=True):
            simd.emit_store(builder, emit_row(builder, c, i, length), j, builder.load(sum_ij))


_tile = simd.for_any_strip(_emit_tile, TILE_VECTORS)


@kernel
def product(
    c: Pointer, rows: int, columns: int, depth: int, a: Pointer, a_row: int, a_column: int, b: Pointer, start: Pointer
) -> None:
    """c[i, j] = start[j] + Σ a[i * a_row + k * a_column] * b[k, j], over k < depth."""
    j, length = 0, row_length(columns)
    while j < columns:
        size = next_strip(columns - j, TILE_VECTORS)
        for i in range(0, rows, _tile_rows(size)):
            to, factors = c + i * length + j, a + i * a_row
            _tile(size, (to, rows - 1 - i, depth, factors, a_row, a_column, b + j, length, start + j))
        j += size


@kernel
def dot_products(c: Pointer, rows: int, columns: int, depth: int, a: Pointer, b: Pointer) -> None:
    """c[i, k] = Σ a[i, j] * b[k, j], over j < depth. The rows of ``c`` are padded to whole vectors."""
    length, sums = row_length(depth), simd.square()
    for k in range(0, columns, LANES):
        for i in range(rows):
            simd.clear(sums, 0, LANES * LANES)
            for j in range(0, depth, LANES):
                factor = simd.load(a, i * length + j)
                for lane in range(LANES):
                    other = simd.load(b, (k + lane) * length + j)
                    simd.store(sums, lane * LANES, simd.fma(factor, other, simd.load(sums, lane * LANES)))
            simd.store(c, i * simd.padded(columns) + k, simd.totals(sums))


@intrinsic
def _transpose_square(_: Any, to: Any, to_row: Any, source: Any, source_row: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        to, to_row, source, source_row = arguments
        rows = [simd.emit_load(builder, source, builder.mul(source_row, INT64(i))) for i in range(LANES)]
        size = LANES
        while size := size // 2:  # Swap the off-diagonal blocks of every square, from large squares to small.
            upper = [LANES + j - size if j & size else j for j in range(LANES)]
            lower = [LANES + j if j & size else j + size for j in range(LANES)]
            rows = [
                simd.emit_shuffle(builder, rows[i & ~size], rows[i | size], lower if i & size else upper)
                for i in range(LANES)
            ]
        for i, row in enumerate(rows):
            simd.emit_store(builder, to, builder.mul(to_row, INT64(i)), row)
        return context.get_dummy_value()

    return types.void(simd.pointer_type, types.intp, simd.pointer_type, types.intp), emit


@kernel
def transpose(to: Pointer, source: Pointer, rows: int, columns: int) -> None:
    """to[j, i] = source[i, j], in whole squares. The rows of ``to`` are padded to whole vectors."""
    to_row, source_row = simd.padded(rows), row_length(columns)
    for j in range(0, columns, LANES):
        for i in range(0, rows, LANES):
            _transpose_square(to + j * to_row + i, to_row, source + i * source_row + j, source_row)


@inlined
def dot(a: Pointer, b: Pointer, size: int) -> float:
    sums, whole = simd.splat(0.0), size - size % LANES
    for i in range(0, whole, LANES):
        sums = simd.fma(simd.load(a, i), simd.load(b, i), sums)
    result = simd.total(sums)
    for i in range(whole, size):
        result += a[i] * b[i]
    return result
