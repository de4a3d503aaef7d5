"""The arrays that compiled code works in. It checks no bounds, so all sizes are settled here."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from acn_lib.algorithm.network import Floats, Network
from acn_lib.backends.compiled import simd
from acn_lib.backends.compiled.mlp import Shape
from acn_lib.backends.compiled.simd import CACHE_LINE
from acn_lib.backends.compiled.sparse import MASK_BITS
from acn_lib.backends.compiled.updates import BLOCK_ROWS, Workspace
from acn_lib.config.topology import parameter_count

padded, row_length = simd.padded.py_func, simd.row_length.py_func


def aligned_zeros(size: int) -> Floats:
    """Zeros that start on a cache line."""
    raw = np.zeros(size + CACHE_LINE, np.float32)
    start = -raw.ctypes.data // 4 % CACHE_LINE
    return raw[start : start + size]


def shape_of(network: Network) -> Shape:
    """The plan of a network's block."""
    if network.params.shape != (parameter_count(network.sizes, network.layer_norm),) or not network.hidden:
        raise ValueError(f"Parameters of shape {network.params.shape} do not fit the sizes {network.sizes}.")
    vectors = 3 if network.layer_norm else 1
    lengths = [(inputs + vectors) * row_length(width) for inputs, width in pairwise(network.sizes[:-1])]
    inputs, outputs = network.sizes[-2:]
    lengths.append(outputs * row_length(inputs) + padded(outputs))
    starts = np.cumsum([0, *lengths], dtype=np.int64)
    return Shape(np.array(network.sizes, np.int64), starts, bool(network.layer_norm), bool(network.squash))


def block(shape: Shape, *rows: Floats) -> Floats:
    """A block for `updates` that starts with these rows, each in the order of a `Network`'s parameters."""
    result = aligned_zeros(len(BLOCK_ROWS) * shape.starts[-1]).reshape(len(BLOCK_ROWS), -1)
    for row, in_block in zip(rows, result, strict=False):
        for source, to in _matching_parts(shape, row, in_block):
            to[:] = source
    return result


def unpack(shape: Shape, trained: Floats, *rows: Floats) -> None:
    """Copy the first rows of a block back to where `block` took them from."""
    for row, in_block in zip(rows, trained, strict=False):
        for to, source in _matching_parts(shape, row, in_block):
            to[:] = source


def _matching_parts(shape: Shape, row: Floats, in_block: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Pairs of views that hold the same numbers, in a row as a `Network` orders it and as a block does."""
    *hidden, output = Network(tuple(shape.sizes.tolist()), row, shape.layer_norm, shape.squash).layers()
    for (weight, *vectors), (start, end) in zip(hidden, pairwise(shape.starts), strict=False):
        width, inputs = weight.shape
        matrix = in_block[start:end].reshape(-1, row_length(width))[:, :width]
        yield weight, matrix[:inputs].T
        yield from zip(vectors, matrix[inputs:], strict=False)  # The bias, and any gain and shift.
    outputs, inputs = output.weight.shape
    bias = in_block[-padded(outputs) :]
    yield output.weight, in_block[shape.starts[-2] : -len(bias)].reshape(outputs, -1)[:, :inputs]
    yield output.bias, bias[:outputs]


def workspace(networks: Sequence[Network], fields: int, batch: int) -> Workspace:
    """Room for passes through any of these networks, on minibatches of ``fields`` numbers a row."""
    span = padded(batch)
    outputs = max(network.sizes[-1] for network in networks)
    widest = max(row_length(size) for network in networks for size in network.sizes[1:])
    tape = max(sum(2 * (row_length(width) + 1) for width in network.hidden) for network in networks)

    def matrix(width: int) -> Floats:
        # A sparse product reads one row too far, and a whole mask at its end.
        return aligned_zeros(width * span + max(widest, span) + MASK_BITS)

    rows = aligned_zeros(batch * row_length(fields + outputs)).reshape(batch, -1)
    ones_and_zeros = aligned_zeros(2 * max(widest, span))
    ones_and_zeros[: len(ones_and_zeros) // 2] = 1
    return Workspace(
        rows=rows,
        wanted=matrix(outputs),
        given=matrix(outputs),
        chosen=matrix(outputs),
        gradient=aligned_zeros(max(shape_of(network).starts[-1] for network in networks)),
        tape=matrix(tape),
        actor_tape=matrix(tape),
        delta=matrix(widest),
        other_delta=matrix(widest),
        spare=matrix(widest),
        ones_and_zeros=ones_and_zeros,
    )
