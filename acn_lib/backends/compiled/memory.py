"""The arrays that compiled code works in. It checks no bounds, so all sizes are settled here."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from acn_lib.algorithm.network import Floats, Network
from acn_lib.backends.compiled.matrices import STRIP
from acn_lib.backends.compiled.mlp import Shape
from acn_lib.backends.compiled.simd import CACHE_LINE, LANES, padded
from acn_lib.backends.compiled.sparse import pays_to_skip, row_length
from acn_lib.backends.compiled.updates import GRADIENT, Workspace
from acn_lib.config.topology import parameter_count

whole_vectors = padded.py_func


def aligned_zeros(size: int) -> Floats:
    """Zeros that start on a cache line, with a spare vector after them for `product` to spill on."""
    raw = np.zeros(size + CACHE_LINE + LANES, np.float32)
    start = -raw.ctypes.data // 4 % CACHE_LINE
    return raw[start : start + size]


def shape_of(network: Network, skip_zeros: bool = True) -> Shape:
    """The plan of a network's block. It depends on the sizes alone, so a resumed run takes the same path."""
    if network.params.shape != (parameter_count(network.sizes, network.layer_norm),):
        raise ValueError(f"Parameters of shape {network.params.shape} do not fit the sizes {network.sizes}.")
    sparse, starts = [], [0]
    for depth, (inputs, width) in enumerate(pairwise(network.sizes)):
        hidden = depth < len(network.hidden)
        sparse.append(skip_zeros and hidden and depth > 0 and pays_to_skip(inputs, width))
        if sparse[-1]:
            starts[-1] = whole_vectors(starts[-1])
        weights = inputs * (row_length.py_func(width) if sparse[-1] else width)
        starts.append(starts[-1] + weights + (3 if hidden and network.layer_norm else 1) * width)
    arrays = np.array(network.sizes, np.int64), np.array(starts, np.int64), np.array(sparse, bool)
    return Shape(*arrays, bool(network.layer_norm), bool(network.squash))


def block(shape: Shape, *rows: Floats) -> Floats:
    """A block for `updates` that starts with these rows, each in the order of a `Network`'s parameters."""
    length = whole_vectors(int(shape.starts[-1]))
    result = aligned_zeros((GRADIENT + 1) * length).reshape(-1, length)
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
    sizes, done, place = shape.sizes.tolist(), 0, 0
    for layer in np.flatnonzero(shape.sparse):
        inputs, width, start = sizes[layer], sizes[layer + 1], shape.starts[layer]
        # The earlier layers as a network of their own, plus the gain and shift that its last layer would lack.
        before = parameter_count(sizes[: layer + 1], shape.layer_norm) + 2 * inputs * shape.layer_norm
        yield row[done:before], in_block[place : place + before - done]
        done, place = before + width * inputs, start + inputs * row_length.py_func(width)
        yield row[before:done].reshape(width, inputs), in_block[start:place].reshape(inputs, -1)[:, :width].T
    yield row[done:], in_block[place : place + row.size - done]


def workspace(networks: Sequence[Network], fields: int, batch: int) -> Workspace:
    """Room for passes through any of these networks, on minibatches of ``fields`` numbers a row."""
    span = whole_vectors(batch)
    widest = max(row_length.py_func(size) for network in networks for size in network.sizes)
    outputs = max(network.sizes[-1] for network in networks)
    tape = max(sum(2 * width + 1 for width in network.hidden) for network in networks)
    heights = dict.fromkeys(Workspace._fields, widest) | {
        "rows": whole_vectors(fields),
        "columns": fields + outputs + LANES,  # A transpose reads whole vectors of rows.
        "wanted": outputs,
        "given": outputs,
        "tape": tape + LANES,
        "actor_tape": tape + LANES,
        "spare": widest * -(-max(span + 2, STRIP) // span),  # A sparse product reads past the last sample.
        "weights": 1,
        "zero": -(-widest // span),
    }
    work = Workspace(**{name: aligned_zeros(height * span) for name, height in heights.items()})
    work.weights[:batch] = 1 / batch
    return work
