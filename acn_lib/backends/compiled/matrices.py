"""Matrix products and transposes on operands as they lie.

BLAS repacks both operands on every call, which at a batch of 100 costs a large share of the product.
benchmarks/products.py times the two side by side.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from acn_lib.backends.compiled import simd
from acn_lib.backends.compiled.simd import INT64, LANES, Pointer, inlined, kernel, pointer_type

_P, _N = pointer_type, types.intp
ROWS = 4  # With three vectors across, a tile's sums and operands fill AVX2's sixteen registers.


def _tile(rows: int, vectors: int) -> Any:
    """The innermost loop of `product`: a tile of ``rows`` × ``vectors`` sums that stay in registers."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        c, c_row, a, a_row, a_step, b, b_row, last_row, depth, start, start_row = arguments
        # Rows past the last repeat it, so that a partial tile needs no code of its own.
        places = [builder.select(builder.icmp_signed("<", INT64(i), last_row), INT64(i), last_row) for i in range(rows)]
        a_rows = [builder.gep(a, [builder.mul(i, a_row)]) for i in places]
        starts = [simd.emit_splat(builder, builder.load(builder.gep(start, [builder.mul(i, start_row)]))) for i in places]
        sums = [[cgutils.alloca_once_value(builder, value) for _ in range(vectors)] for value in starts]
        with cgutils.for_range(builder, depth) as loop:
            b_now = builder.gep(b, [builder.mul(loop.index, b_row)])
            right = [simd.emit_load(builder, b_now, INT64(j * LANES)) for j in range(vectors)]
            for a_i, sums_i in zip(a_rows, sums, strict=True):
                left = simd.emit_splat(builder, builder.load(builder.gep(a_i, [builder.mul(loop.index, a_step)])))
                for b_j, sum_ij in zip(right, sums_i, strict=True):
                    builder.store(simd.emit_fma(builder, left, b_j, builder.load(sum_ij)), sum_ij)
        for i, sums_i in zip(places, sums, strict=True):
            c_i = builder.gep(c, [builder.mul(i, c_row)])
            for j, sum_ij in enumerate(sums_i):
                simd.emit_store(builder, c_i, INT64(j * LANES), builder.load(sum_ij))
        return context.get_dummy_value()

    @intrinsic
    def tile(_, c, c_row, a, a_row, a_step, b, b_row, last_row, depth, start, start_row):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return types.void(_P, _N, _P, _N, _N, _P, _N, _N, _N, _P, _N), emit

    return tile


_tile_3, _tile_2, _tile_1, _row_tile = _tile(ROWS, 3), _tile(ROWS, 2), _tile(ROWS, 1), _tile(1, 7)


@kernel
def product(
    c: Pointer, rows: int, columns: int, depth: int,
    a: Pointer, a_row: int, a_step: int,
    b: Pointer, b_row: int,
    start: Pointer, start_row: int,
) -> None:  # fmt: skip
    """c[i, j] = start[i * start_row] + Σ a[i * a_row + k * a_step] * b[k * b_row + j], over k < depth.

    ``c`` is contiguous. The rows of ``b`` are read in whole vectors. Likewise the last vector of a row of
    ``c`` may spill into the next row, so tiles go from right to left and from top to bottom: whatever is
    spilt on is written later. What lies after ``c`` is put back.
    """
    after = simd.load(c, rows * columns)
    vectors = simd.padded(columns) // LANES
    for i in range(0, rows, ROWS):
        c_i, a_i, start_i, last = c + i * columns, a + i * a_row, start + i * start_row, rows - 1 - i
        left = vectors
        while left > 0:
            if rows == 1 and vectors >= 7:
                left = max(left - 7, 0)
                _row_tile(c_i + left * LANES, columns, a_i, a_row, a_step, b + left * LANES, b_row, last, depth, start_i, start_row)
            elif left == 1:
                left = 0
                _tile_1(c_i, columns, a_i, a_row, a_step, b, b_row, last, depth, start_i, start_row)
            elif left % 3:
                left -= 2
                _tile_2(c_i + left * LANES, columns, a_i, a_row, a_step, b + left * LANES, b_row, last, depth, start_i, start_row)
            else:
                left -= 3
                _tile_3(c_i + left * LANES, columns, a_i, a_row, a_step, b + left * LANES, b_row, last, depth, start_i, start_row)
    simd.store(c, rows * columns, after)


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
