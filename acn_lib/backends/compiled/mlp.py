"""The forward and backward pass of a `Network`, for any widths and depth.

A hidden layer's values have a row for each sample, and its weights a row for each input, followed by rows for the
bias, the gain and the shift. All these rows are padded to `row_length`, the parameters' with zeros. The output layer
is narrow, so it lies the other way: its values and its weights have a row for each output.

A forward pass leaves a *tape* for the backward one. For each hidden layer it holds the normalised values,
1 / standard deviation with room to spill on, and the activations.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from acn_lib.backends.compiled.matrices import dot, dot_products, product, transpose
from acn_lib.backends.compiled.norm import EPSILON, norm_relu, norm_relu_backward
from acn_lib.backends.compiled.simd import (
    LANES,
    Pointer,
    address,
    at_least,
    flush_denormals,
    inlined,
    kernel,
    load,
    padded,
    restore_float_mode,
    row_length,
    splat,
    store,
    tanh,
    where_positive,
)
from acn_lib.backends.compiled.sparse import sampled_product, sparse_product

NARROW = 3 * LANES  # A layer no wider than this gains nothing from skipping zeros.
# These are NumPy's, since Numba compiles a function anew for each literal argument of Python's.
ONE = np.int64(1)
LEARN = np.int64(-1)
KEEP, DISCARD = np.True_, np.False_  # Whether a forward pass leaves its tape.


class Shape(NamedTuple):
    """A `Network` without its parameters, and how they lie in a row of its block."""

    sizes: Any  # An int64 array.
    starts: Any  # Another: where each layer's weights start, and where the last layer ends.
    layer_norm: bool
    squash: bool


class Scratch(NamedTuple):
    """Memory that the passes work in."""

    batch: int
    span: int  # The batch, padded to whole vectors.
    input_row: int  # From one sample's inputs to the next one's.
    zero: Pointer  # Zeros, with as many ones before them.
    delta: Pointer  # The gradient at a layer's outputs, and ...
    other_delta: Pointer  # ... at its inputs.
    spare: Pointer


@inlined
def _on_tape(tape: Pointer, shape: Shape, layer: int, span: int) -> tuple[Pointer, Pointer, Pointer]:
    """A hidden layer's normalised values, their scale, and its activations."""
    for earlier in range(layer):
        tape += 2 * (row_length(shape.sizes[earlier + 1]) + 1) * span
    scale = tape + row_length(shape.sizes[layer + 1]) * span
    return tape, scale, scale + 2 * span


@kernel
def forward(
    shape: Shape, params: Pointer, x: Pointer, out: Pointer, tape: Pointer, keep: bool, scratch: Scratch
) -> None:
    """Write the outputs for the inputs ``x`` to ``out``. Without ``keep``, the scratch's deltas are lost."""
    batch, span, x_row, last = scratch.batch, scratch.span, scratch.input_row, len(shape.sizes) - 2
    for layer in range(last):
        inputs, width, weight = shape.sizes[layer], shape.sizes[layer + 1], params + shape.starts[layer]
        length = row_length(width)
        bias = weight + inputs * length
        z, scale, active = _on_tape(tape, shape, layer, span)
        if not keep:  # Working in place is kinder to the cache.
            z = active = scratch.other_delta if layer % 2 else scratch.delta
        if layer and width > NARROW:
            sparse_product(z, batch, width, inputs, x, x_row, weight, bias)
        else:
            product(z, batch, width, inputs, x, x_row, ONE, weight, bias)
        if shape.layer_norm:
            norm_relu(z, scale, active, bias + length, scratch.zero + -width, batch, width, keep)
        else:
            for i in range(0, batch * length, LANES):
                store(active, i, at_least(load(z, i), splat(0.0)))
        x, x_row = active, length

    inputs, outputs, weight = shape.sizes[last], shape.sizes[last + 1], params + shape.starts[last]
    bias = weight + outputs * row_length(inputs)
    dot_products(out, outputs, batch, inputs, weight, x)
    for output in range(outputs):
        for i in range(output * span, (output + 1) * span, LANES):
            value = load(out, i) + splat(bias[output])
            store(out, i, tanh(value) if shape.squash else value)


@kernel
def backward(
    shape: Shape, params: Pointer, x: Pointer, tape: Pointer, scratch: Scratch, to: Pointer, first_input: int
) -> None:
    """Carry ``scratch.delta``, the gradient at the last linear layer's outputs, back through the tape.

    If ``first_input`` is `LEARN`, ``to`` gets the gradient of the parameters. Otherwise it gets only that of
    the inputs from that one on, a row for each, which is all that the actor needs from a critic.
    """
    batch, span, zero, spare = scratch.batch, scratch.span, scratch.zero, scratch.spare
    delta, below = scratch.delta, scratch.other_delta
    learning, last = first_input == LEARN, len(shape.sizes) - 2
    ones = zero + -batch

    inputs, outputs, start = shape.sizes[last], shape.sizes[last + 1], shape.starts[last]
    z, scale, active = _on_tape(tape, shape, last - 1, span)
    if learning:
        sparse_product(to + start, outputs, inputs, batch, delta, span, active, zero)
        for output in range(outputs):
            to[start + outputs * row_length(inputs) + output] = dot(delta + output * span, ones, batch)
    product(below, batch, inputs, outputs, delta, ONE, span, params + start, zero)

    for layer in range(last - 1, -1, -1):
        delta, below = below, delta
        inputs, width, start = shape.sizes[layer], shape.sizes[layer + 1], shape.starts[layer]
        length = row_length(width)
        bias = start + inputs * length
        gradient = to + bias if learning else spare
        if shape.layer_norm:
            norm_relu_backward(delta, z, scale, params + bias + length, gradient, zero + -width, batch, width)
        else:
            for i in range(0, batch * length, LANES):
                store(delta, i, where_positive(load(active, i), load(delta, i)))
            product(gradient, ONE, width, batch, ones, batch, ONE, delta, zero)
        if layer:
            z, scale, active = _on_tape(tape, shape, layer - 1, span)
            if learning and width <= NARROW:
                product(to + start, inputs, width, batch, active, ONE, row_length(inputs), delta, zero)
            elif learning:
                transpose(spare, active, batch, inputs)
                sparse_product(to + start, inputs, width, batch, spare, span, delta, zero)
            # ReLU passes the gradient back only where its output is not zero.
            sampled_product(below, batch, inputs, width, delta, params + start, active)
        elif learning:
            product(to, inputs, width, batch, x, ONE, scratch.input_row, delta, zero)
        else:
            dot_products(to, inputs - first_input, batch, width, params + first_input * length, delta)


def forward_one(sizes: Any, layer_norm: bool, weights: Any, state: Any, action: Any, room: Any) -> None:
    """An actor's action for a single state, from a `Network`'s own parameters. ``action`` is of whole vectors."""
    params, x, out, spare = address(weights), address(state), address(action), address(room)
    last, mode = len(sizes) - 2, flush_denormals()
    for layer in range(last + 1):
        inputs, width = sizes[layer], sizes[layer + 1]
        y, bias = out if layer == last else spare, params + width * inputs
        for i in range(width):
            y[i] = bias[i] + dot(params + i * inputs, x, inputs)
        if layer < last:
            if layer_norm:
                mean = types.float32(0)
                for i in range(width):
                    mean += y[i]
                mean /= types.float32(width)
                for i in range(width):
                    y[i] -= mean
                inverse = types.float32((dot(y, y, width) / width + EPSILON) ** -0.5)
                for i in range(width):
                    y[i] = y[i] * inverse * bias[width + i] + bias[2 * width + i]
            for i in range(0, width, LANES):
                store(y, i, at_least(load(y, i), splat(0.0)))
            params = bias + (3 if layer_norm else 1) * width
            x, spare = y, spare + padded(width)
    for i in range(0, sizes[last + 1], LANES):
        store(out, i, tanh(load(out, i)))
    restore_float_mode(mode)
