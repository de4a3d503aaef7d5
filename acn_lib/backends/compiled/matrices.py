"""Matrix products and transposes on operands as they lie.

BLAS repacks both operands on every call, which at a batch of 100 costs a large share of the product.
benchmarks/products.py times the two side by side.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from acn_lib.backends.compiled import simd
from acn_lib.backends.compiled.simd import INT64, LANES, Pointer, inlined, kernel, pointer_type

_P, _N = pointer_type, types.intp
ROWS = 4  # With three vectors across, a tile's sums and operands fill AVX2's sixteen registers.
STRIP = 64  # Columns of a matrix that are transposed at a time: few enough to stay in the cache.


def _never_unroll(builder: Any, loop_end: Any) -> None:
    """Unrolled, a tile's loop needs more registers than there are."""
    module = builder.module
    loop = module.add_metadata([ir.MetaDataString(module, f"loop {len(module.metadata)}")])
    loop.operands = (loop, module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")]))
    loop_end.terminator.set_metadata("llvm.loop", loop)


def _tile(rows: int, vectors: int) -> Any:
    """The innermost loop of `product`: a tile of ``rows`` × ``vectors`` sums that stay in registers."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        c, c_row, a, a_row, last_row, depth, start, start_row = cgutils.unpack_tuple(builder, arguments[0])
        b, b_row, column = arguments[1:]

        def at(pointer: Any, index: Any, stride: Any) -> Any:
            return builder.gep(pointer, [builder.mul(index, stride)])

        # Rows past the last repeat it, so that a partial tile needs no code of its own.
        places = [builder.select(builder.icmp_signed("<", INT64(i), last_row), INT64(i), last_row) for i in range(rows)]
        offsets = [builder.add(column, INT64(j * LANES)) for j in range(vectors)]
        starts = [simd.emit_splat(builder, builder.load(at(start, i, start_row))) for i in places]
        sums = [[cgutils.alloca_once_value(builder, value) for _ in offsets] for value in starts]
        with cgutils.for_range(builder, depth) as loop:
            if vectors == 2:  # Narrow tiles have a load to spare for the next rows of `a`.
                simd.emit_prefetch(builder, at(at(a, INT64(rows), a_row), loop.index, INT64(rows)))
            right = [simd.emit_load(builder, at(b, loop.index, b_row), offset) for offset in offsets]
            for i, sums_i in zip(places, sums, strict=True):
                left = simd.emit_splat(builder, builder.load(builder.gep(at(a, i, a_row), [loop.index])))
                for b_j, sum_ij in zip(right, sums_i, strict=True):
                    builder.store(simd.emit_fma(builder, left, b_j, builder.load(sum_ij)), sum_ij)
            loop_end = builder.block
        _never_unroll(builder, loop_end)
        for i, sums_i in zip(places, sums, strict=True):
            for offset, sum_ij in zip(offsets, sums_i, strict=True):
                simd.emit_store(builder, at(c, i, c_row), offset, builder.load(sum_ij))
        return context.get_dummy_value()

    @intrinsic
    def tile(_: Any, strip: Any, b: Any, b_row: Any, column: Any) -> Any:
        return types.void(types.Tuple([_P, _N, _P, _N, _N, _N, _P, _N]), _P, _N, _N), emit

    return tile


_tile_3, _tile_2, _tile_1, _row_tile = _tile(ROWS, 3), _tile(ROWS, 2), _tile(ROWS, 1), _tile(1, 7)


@kernel
def product(
    c: Pointer, rows: int, columns: int, depth: int, a: Pointer, a_row: int, b: Pointer, start: Pointer, start_row: int
) -> None:
    """c[i, j] = start[i * start_row] + Σ a[i * a_row + k] * b[k, j], over k < depth.

    The rows of ``b`` are padded to whole vectors and those of ``c`` are not. So the last vector of a row may
    spill into the next, and tiles go from right to left and from top to bottom: whatever is spilt on is
    written later. What lies after ``c`` is put back.
    """
    after, b_row = simd.load(c, rows * columns), simd.padded(columns)
    for i in range(0, rows, ROWS):
        strip = (c + i * columns, columns, a + i * a_row, a_row, rows - 1 - i, depth, start + i * start_row, start_row)
        left = b_row // LANES
        while left > 0:
            if rows == 1 and b_row >= 7 * LANES:
                left = max(left - 7, 0)
                _row_tile(strip, b, b_row, left * LANES)
            elif left == 1:
                left -= 1
                _tile_1(strip, b, b_row, left * LANES)
            elif left % 3:
                left -= 2
                _tile_2(strip, b, b_row, left * LANES)
            else:
                left -= 3
                _tile_3(strip, b, b_row, left * LANES)
    simd.store(c, rows * columns, after)


@kernel
def transposed_product(
    c: Pointer, rows: int, columns: int, depth: int, a: Pointer, a_row: int, b: Pointer, zero: Pointer, spare: Pointer
) -> None:
    """c[i, j] = Σ a[k * a_row + i] * b[k, j]. A strip of ``a`` at a time is transposed into ``spare``."""
    whole = depth - depth % LANES
    for first in range(0, rows, STRIP):
        count = min(STRIP, rows - first)
        for k in range(0, whole, LANES):
            for i in range(0, count, LANES):
                _transpose_square(spare + i * depth + k, depth, a + k * a_row + first + i, a_row)
        for k in range(whole, depth):
            for i in range(count):
                spare[i * depth + k] = a[k * a_row + first + i]
        product(c + first * columns, count, columns, depth, spare, depth, b, zero, types.intp(0))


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

    return types.void(_P, _N, _P, _N), emit


@kernel
def transpose(to: Pointer, source: Pointer, rows: int, columns: int) -> None:
    """Transpose a contiguous matrix. Both sides must be whole numbers of vectors."""
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            _transpose_square(to + j * rows + i, rows, source + i * columns + j, columns)


@inlined
def dot(a: Pointer, b: Pointer, size: int) -> float:
    sums, whole = simd.splat(0.0), size - size % LANES
    for i in range(0, whole, LANES):
        sums = simd.fma(simd.load(a, i), simd.load(b, i), sums)
    result = simd.total(sums)
    for i in range(whole, size):
        result += a[i] * b[i]
    return result
