"""Pointers and SIMD vectors for Numba code.

A `Vector` is ``LANES`` float32 numbers in one register, with the usual arithmetic. Writing the kernels on
vectors makes every inner loop SIMD by construction and fixes the order of every sum. So they need no
``fastmath``, under which a fresh compilation and a cached one can give different bits.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in FEATURES.split(",") else 8
CACHE_LINE = 16  # In numbers.

FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
VECTOR = ir.VectorType(FLOAT, LANES)
ZERO = ir.Constant(VECTOR, None)

# For annotations. These values exist only in compiled code.
Pointer = Any
Vector = Any

# Numba's runtime is off, so nothing allocates or counts references.
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
kernel: Callable[[Any], Any] = njit(no_cpython_wrapper=True, **OPTIONS)
"""Compiles a function that only compiled code calls."""
inlined: Callable[[Any], Any] = njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)


class _PointerType(types.CPointer):  # A type of our own, so that `+` is not defined for other people's pointers.
    pass


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


register_model(_PointerType)(models.PointerModel)
pointer_type, vector_type = _PointerType(types.float32), _VectorType(f"float32x{LANES}")


def emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def emit_shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, LANES), order))


def emit_splat(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ZERO, value, INT32(0))
    return emit_shuffle(builder, single, single, [0] * LANES)


def emit_row(builder: Any, pointer: Any, index: Any, stride: Any) -> Any:
    return builder.gep(pointer, [builder.mul(index, stride)])


def emit_load(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(pointer, [offset]), VECTOR.as_pointer()), align=4)


def emit_store(builder: Any, pointer: Any, offset: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(builder.gep(pointer, [offset]), VECTOR.as_pointer()), align=4)


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return emit_call(builder, f"llvm.fmuladd.v{LANES}f32", VECTOR, a, b, c)


def _primitive(signature: Any, emit: Callable[..., Any]) -> Any:
    """A function of compiled code that stands for the instructions ``emit(builder, *arguments)``."""

    def function(*arguments: Any) -> Any:
        raise TypeError("This function exists only in compiled code.")

    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result = emit(builder, *arguments)
        return context.get_dummy_value() if signature.return_type == types.void else result

    typers = [lambda: signature, lambda a: signature, lambda a, b: signature, lambda a, b, c: signature]
    type_callable(function)(lambda _: typers[len(signature.args)])
    lower_builtin(function, *signature.args)(lower)
    return function


def _operator(symbol: Any, signature: Any, emit: Callable[..., Any]) -> None:
    """Define a binary operator for a left operand of one of our types."""
    type_callable(symbol)(lambda _: lambda left, right: signature if left == signature.args[0] else None)
    lower_builtin(symbol, *signature.args)(lambda _, builder, __, arguments: emit(builder, *arguments))


def emit_totals(builder: Any, vectors: list[Any]) -> Any:
    """A vector whose lane i is the total of ``vectors[i]``, for a power of two of them.

    Each round folds two vectors into one: twice within runs of four lanes, which is cheapest, and then across runs.
    """
    for step, run in [(1, 4), (1, 4), (4, LANES), (4, LANES)][: LANES.bit_length() - 1]:
        lanes = [side + first + i for first in range(0, LANES, run) for side in (0, LANES) for i in range(run)]
        halves = [[lane for lane in lanes if lane // step % 2 == parity] for parity in (0, 1)]
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)  # A single vector is folded with itself.
        vectors = [builder.fadd(*(emit_shuffle(builder, *pair, half) for half in halves)) for pair in pairs]
    return vectors[0]


def _emit_total(builder: Any, vector: Any) -> Any:
    return builder.extract_element(emit_totals(builder, [vector]), INT32(0))


def _emit_square_totals(builder: Any, square: Any) -> Any:
    return emit_totals(builder, [emit_load(builder, square, INT64(i * LANES)) for i in range(LANES)])


def _emit_square(builder: Any) -> Any:
    with builder.goto_entry_block():
        room = builder.alloca(VECTOR, LANES)
    return builder.bitcast(room, FLOAT.as_pointer())


def _emit_prefetch(builder: Any, pointer: Any) -> None:
    """Ask the second-level cache to fetch a line."""
    address = builder.bitcast(pointer, ir.IntType(8).as_pointer())
    emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(2), INT32(1))


_V, _P = vector_type, pointer_type
for _name in ("add", "sub", "mul", "truediv"):
    for _symbol in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _operator(_symbol, _V(_V, _V), getattr(ir.IRBuilder, "f" + _name[-3:]))
for _symbol in (operator.add, operator.iadd):
    _operator(_symbol, _P(_P, types.intp), lambda builder, pointer, offset: builder.gep(pointer, [offset]))

load = _primitive(_V(_P, types.intp), emit_load)
store = _primitive(types.void(_P, types.intp, _V), emit_store)
splat = _primitive(_V(types.float32), emit_splat)  # One number in every lane.
total = _primitive(types.float32(_V), _emit_total)  # The sum of the lanes.
square = _primitive(_P(), _emit_square)  # Room on the stack for LANES vectors.
totals = _primitive(_V(_P), _emit_square_totals)  # Lane i gets the total of a square's vector i.
swap_halves = _primitive(_V(_V), lambda b, x: emit_shuffle(b, x, x, [i ^ LANES // 2 for i in range(LANES)]))
fma = _primitive(_V(_V, _V, _V), emit_fma)  # a * b + c
sqrt = _primitive(_V(_V), lambda b, x: emit_call(b, f"llvm.sqrt.v{LANES}f32", VECTOR, x))
# These two keep a NaN in their first argument, so that a diverged network cannot look sound.
at_least = _primitive(_V(_V, _V), lambda b, x, low: b.select(b.fcmp_ordered(">", low, x), low, x))
at_most = _primitive(_V(_V, _V), lambda b, x, high: b.select(b.fcmp_ordered("<", high, x), high, x))
# The second argument where the first is positive, and zero elsewhere.
where_positive = _primitive(_V(_V, _V), lambda b, test, x: b.select(b.fcmp_ordered(">", test, ZERO), x, ZERO))
prefetch = _primitive(types.void(_P), _emit_prefetch)


def for_any_strip(emit_strip: Callable[..., None], most_vectors: int) -> Any:
    """A function of compiled code, of a strip's size and a tuple of operands, with instructions for each size.

    A *strip* is a part of a row that stays in registers. ``emit_strip`` gets the offsets of its vectors.
    """

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        size, operands = arguments[0], cgutils.unpack_tuple(builder, arguments[1])
        for vectors in range(1, most_vectors + 1):
            with builder.if_then(builder.icmp_signed("==", size, INT64(vectors * LANES))):
                emit_strip(builder, [INT64(j * LANES) for j in range(vectors)], *operands)
        return context.get_dummy_value()

    return intrinsic(lambda _, size, operands: (types.void(types.intp, operands), emit))


@intrinsic
def address(_: Any, array: Any) -> Any:
    """A pointer to the first number of a contiguous float32 array, which the caller keeps alive."""
    if array.dtype != types.float32 or array.layout != "C":
        return None
    return _P(array), lambda context, builder, _, args: context.make_array(array)(context, builder, args[0]).data


def _emit_set_float_mode(builder: Any, keep: Any, flags: Any) -> Any:
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return INT32(0)
    slot = cgutils.alloca_once(builder, INT32)
    emit_call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(slot, ir.IntType(8).as_pointer()))
    before = builder.load(slot)
    builder.store(builder.or_(builder.and_(before, keep), flags), slot)
    emit_call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(slot, ir.IntType(8).as_pointer()))
    return before


_set_float_mode = _primitive(types.int32(types.int32, types.int32), _emit_set_float_mode)


@inlined
def flush_denormals() -> int:
    """Treat denormals as zero on this x86 thread, and return the mode to restore.

    Adam's averages for a dead unit decay into them, and many x86 CPUs take a hundred times longer on one.
    """
    return _set_float_mode(types.int32(-1), types.int32(0x8040))


@inlined
def restore_float_mode(mode: int) -> None:
    _set_float_mode(types.int32(0), mode)


@inlined
def padded(count: int) -> int:
    """``count``, rounded up to whole vectors."""
    return -(-count // LANES) * LANES


@inlined
def row_length(width: int) -> int:
    """The numbers in a matrix's row. Rows a large power of two apart would compete for the cache."""
    length = -(-width // LANES) * LANES
    return length if length % 256 else length + CACHE_LINE


@inlined
def next_strip(left: int, most_vectors: int) -> int:
    """The size of the next strip, when ``left`` numbers are split into as few and as even ones as can be."""
    strips = -(-left // (most_vectors * LANES))
    return padded(left) // LANES // strips * LANES


@inlined
def clear(to: Pointer, first: int, end: int) -> None:
    for i in range(first, end, LANES):
        store(to, i, splat(0.0))


@inlined
def tanh(x: Vector) -> Vector:
    """tanh x = e / (e + 2) with e = exp(2x) - 1, which is a short series at x / 16, doubled five times."""
    y = at_least(at_most(x, splat(9.5)), splat(-9.5)) * splat(1 / 16)
    series = splat(1 / 5040)
    for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0):
        series = fma(series, y, splat(coefficient))
    e = series * y
    for _ in range(5):
        e = fma(e, e, e + e)
    return e / (e + splat(2.0))
