"""The arrays that compiled code works in. It checks no bounds, so all sizes are settled here."""

from collections.abc import Sequence

import numpy as np

from acn_lib.algorithm.network import Floats, Network
from acn_lib.backends.compiled.matrices import STRIP
from acn_lib.backends.compiled.mlp import Shape
from acn_lib.backends.compiled.simd import LANES, padded
from acn_lib.backends.compiled.updates import CACHE_LINE, GRADIENT, Workspace
from acn_lib.config.topology import parameter_count

whole_vectors = padded.py_func


def aligned_zeros(size: int) -> Floats:
    """Zeros that start on a cache line, with a spare vector after them for `product` to spill on."""
    raw = np.zeros(size + CACHE_LINE + LANES, np.float32)
    start = -raw.ctypes.data // 4 % CACHE_LINE
    return raw[start : start + size]


def shape_of(network: Network) -> Shape:
    if network.params.shape != (parameter_count(network.sizes, network.layer_norm),):
        raise ValueError(f"Parameters of shape {network.params.shape} do not fit the sizes {network.sizes}.")
    return Shape(np.array(network.sizes, np.int64), bool(network.layer_norm), bool(network.squash))


def block(*rows: Floats) -> Floats:
    """A block for `updates` that starts with these rows."""
    length = whole_vectors(rows[0].size)
    result = aligned_zeros((GRADIENT + 1) * length).reshape(-1, length)
    for to, row in zip(result, rows, strict=False):
        to[: row.size] = row
    return result


def workspace(networks: Sequence[Network], fields: int, batch: int) -> Workspace:
    """Room for passes through any of these networks, on minibatches of ``fields`` numbers a row."""
    span = whole_vectors(batch)
    widest = whole_vectors(max(max(network.sizes) for network in networks))
    outputs = max(network.sizes[-1] for network in networks)
    tape = max(sum(2 * width + 1 for width in network.hidden) for network in networks)
    heights = dict.fromkeys(Workspace._fields, widest) | {
        "rows": whole_vectors(fields),
        "columns": fields + outputs + LANES,  # A transpose reads whole vectors of rows.
        "wanted": outputs,
        "given": outputs,
        "tape": tape + LANES,
        "actor_tape": tape + LANES,
        "spare": widest * -(-max(span, STRIP) // span),
        "weights": 1,
        "zero": 1,
    }
    work = Workspace(**{name: aligned_zeros(height * span) for name, height in heights.items()})
    work.weights[:batch] = 1 / batch
    return work
