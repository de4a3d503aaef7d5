"""The forward and backward pass of a `Network`, for any widths and depth.

Activations are (features, batch), with the batch padded to ``span``, a whole number of vectors. A lane is
then a sample: LayerNorm needs no sums across lanes, and an odd width needs no special case.

A forward pass leaves a *tape* for the backward one. For each hidden layer of width w it holds w rows of
normalised values, one row of 1 / standard deviation, and w rows of activations.

A large layer between two hidden ones is *sparse*: its products skip the zeros among its inputs. While it trains,
its weights lie transposed, as (inputs, outputs), with rows of `row_length` that are padded with zeros.
"""

from typing import Any, NamedTuple

from numba import types

from acn_lib.backends.compiled.matrices import dot, product, transpose, transposed_product
from acn_lib.backends.compiled.simd import (
    LANES,
    Pointer,
    at_least,
    clear,
    fma,
    inlined,
    kernel,
    load,
    padded,
    splat,
    sqrt,
    store,
    tanh,
    total,
    where_positive,
)
from acn_lib.backends.compiled.sparse import row_length, sampled_product, sparse_product

EPSILON = 1e-5  # LayerNorm's, as in torch.


class Shape(NamedTuple):
    """A `Network` without its parameters, and how they lie in a row of its block."""

    sizes: Any  # An int64 array.
    starts: Any  # Another: where each layer's weights start, and where the last layer ends.
    sparse: Any  # For each layer, whether it is sparse.
    layer_norm: bool
    squash: bool


class Scratch(NamedTuple):
    """Memory that the passes work in."""

    batch: int
    span: int
    zero: Pointer
    tape: Pointer
    delta: Pointer  # The gradient at a layer's outputs, and ...
    other_delta: Pointer  # ... at its inputs.
    spare: Pointer


@kernel
def forward(shape: Shape, params: Pointer, x: Pointer, out: Pointer, tape: Pointer, scratch: Scratch) -> None:
    """Write the outputs for the inputs ``x`` to ``out``."""
    span, last = scratch.span, len(shape.sizes) - 2
    for layer in range(last + 1):
        inputs, width = shape.sizes[layer], shape.sizes[layer + 1]
        weight = params + shape.starts[layer]
        if shape.sparse[layer]:
            bias = weight + inputs * row_length(width)
            _sparse_linear(tape, width, inputs, weight, x, bias, scratch)
        else:
            bias = weight + width * inputs
            product(out if layer == last else tape, width, span, inputs, weight, inputs, x, bias, types.intp(1))
        if layer < last:
            x = tape + (width + 1) * span
            if shape.layer_norm:
                _norm_relu(tape, x, bias + width, width, span)
            else:
                for i in range(0, width * span, LANES):
                    store(x, i, at_least(load(tape, i), splat(0.0)))
            tape = x + width * span
    if shape.squash:
        for i in range(0, shape.sizes[last + 1] * span, LANES):
            store(out, i, tanh(load(out, i)))


@inlined
def _sparse_linear(
    z: Pointer, width: int, inputs: int, weight: Pointer, x: Pointer, bias: Pointer, scratch: Scratch
) -> None:
    """A sparse layer's product. The rows that it writes past ``width`` land on tape that is still to be written."""
    span, length, x_rows, z_rows = scratch.span, row_length(width), scratch.spare, scratch.other_delta
    transpose(x_rows, x, padded(inputs), span)  # A row for each sample.
    sparse_product(z_rows, scratch.batch, width, inputs, x_rows, padded(inputs), weight, bias)
    clear(z_rows, scratch.batch * length, span * length)
    transpose(z, z_rows, span, length)


@kernel
def _norm_relu(z: Pointer, out: Pointer, gain: Pointer, width: int, span: int) -> None:
    """Normalise ``z`` in place, put 1 / standard deviation after it, and write the activations to ``out``."""
    scale, share, zero = z + width * span, splat(1 / width), splat(0.0)
    for j in range(0, span, LANES):
        column, whole = z + j, width - width % 4
        a = b = c = d = zero  # Four running sums, since each addition must wait for the one before.
        for i in range(0, whole * span, 4 * span):
            a, b = a + load(column, i), b + load(column, i + span)
            c, d = c + load(column, i + 2 * span), d + load(column, i + 3 * span)
        for i in range(whole, width):
            a += load(column, i * span)
        mean = (a + b + (c + d)) * share
        a = b = c = d = zero
        for i in range(0, whole * span, 4 * span):
            p, q = load(column, i) - mean, load(column, i + span) - mean
            r, s = load(column, i + 2 * span) - mean, load(column, i + 3 * span) - mean
            a, b, c, d = fma(p, p, a), fma(q, q, b), fma(r, r, c), fma(s, s, d)
        for i in range(whole, width):
            p = load(column, i * span) - mean
            a = fma(p, p, a)
        inverse = splat(1.0) / sqrt(fma(a + b + (c + d), share, splat(EPSILON)))
        store(scale, j, inverse)
        for i in range(width):
            normal = (load(column, i * span) - mean) * inverse
            store(column, i * span, normal)
            store(out + j, i * span, at_least(fma(normal, splat(gain[i]), splat(gain[width + i])), zero))


@kernel
def backward(
    shape: Shape, params: Pointer, x: Pointer, tape: Pointer, scratch: Scratch, to: Pointer, first_input: int
) -> None:
    """Carry ``scratch.delta``, the gradient at the last linear layer's outputs, back through the tape.

    With a negative ``first_input``, ``to`` gets the gradient of the parameters. Otherwise it gets only that of
    the inputs from that one on, which is all that the actor needs from a critic.
    """
    span, delta, below, last = scratch.span, scratch.delta, scratch.other_delta, len(shape.sizes) - 2
    learning, zero, spare = first_input < 0, scratch.zero, scratch.spare
    for layer in range(last):
        tape += (2 * shape.sizes[layer + 1] + 1) * span
    for layer in range(last, -1, -1):
        inputs, width = shape.sizes[layer], shape.sizes[layer + 1]
        start, sparse = shape.starts[layer], shape.sparse[layer]
        length = row_length(width) if sparse else width
        weight, bias = params + start, start + inputs * length
        if layer < last:
            tape += -(2 * width + 1) * span
            gradient = to + bias if learning else spare
            if shape.layer_norm:
                _norm_relu_backward(delta, tape, params + bias + width, gradient, below, width, span)
            else:
                for i in range(0, width * span, LANES):
                    store(delta, i, where_positive(load(tape, i), load(delta, i)))
        activations = tape + -inputs * span if layer else x
        if sparse:  # Its products read `spare`: the gradient with a row for each sample, padded with zeros.
            clear(delta, width * span, length * span)
            transpose(spare, delta, length, span)
        if learning:
            if layer == last or not shape.layer_norm:
                _row_sums(to + bias, delta, width, span)
            if sparse:
                sparse_product(to + start, inputs, width, scratch.batch, activations, span, spare, zero)
            elif width == 1:
                for i in range(inputs):
                    to[start + i] = dot(delta, activations + i * span, span)
            else:
                transpose(spare, activations, padded(inputs), span)
                product(to + start, width, inputs, scratch.batch, delta, span, spare, zero, types.intp(0))
        if sparse:  # ReLU passes the gradient back only where its output is not zero.
            sampled_product(below, inputs, scratch.batch, width, weight, spare, activations)
        elif layer:
            transposed_product(below, inputs, span, width, weight, inputs, delta, zero, spare)
        elif not learning:
            transposed_product(to, inputs - first_input, span, width, weight + first_input, inputs, delta, zero, spare)
        delta, below = below, delta


@inlined
def _row_sums(to: Pointer, matrix: Pointer, rows: int, span: int) -> None:
    for i in range(rows):
        sums = splat(0.0)
        for j in range(0, span, LANES):
            sums += load(matrix, i * span + j)
        to[i] = total(sums)


@kernel
def _norm_relu_backward(
    delta: Pointer, tape: Pointer, gain: Pointer, gradient: Pointer, spare: Pointer, width: int, span: int
) -> None:
    """Carry ``delta`` back through ReLU and LayerNorm in place. ``gradient`` gets the bias, gain and shift's."""
    scale, active, zero = tape + width * span, tape + (width + 1) * span, splat(0.0)
    plain, weighted = spare, spare + span  # Sums over features of the gradient, alone and times the normal value.
    for j in range(0, 2 * span, LANES):
        store(spare, j, zero)
    for i in range(width):
        gain_sum, shift_sum, factor, row = zero, zero, splat(gain[i]), i * span
        for j in range(0, span, LANES):
            normal, passed = load(tape + row, j), where_positive(load(active + row, j), load(delta + row, j))
            gain_sum, shift_sum = fma(passed, normal, gain_sum), shift_sum + passed
            passed *= factor
            store(delta + row, j, passed)
            store(plain, j, load(plain, j) + passed)
            store(weighted, j, fma(passed, normal, load(weighted, j)))
        gradient[width + i], gradient[2 * width + i] = total(gain_sum), total(shift_sum)
    for j in range(0, 2 * span, LANES):
        store(spare, j, load(spare, j) * splat(-1 / width))
    for i in range(width):
        bias_sum, row = zero, i * span
        for j in range(0, span, LANES):
            centred = fma(load(tape + row, j), load(weighted, j), load(delta + row, j) + load(plain, j))
            result = centred * load(scale, j)
            store(delta + row, j, result)
            bias_sum += result
        gradient[i] = total(bias_sum)


@kernel
def forward_one(sizes: Any, layer_norm: bool, params: Pointer, x: Pointer, out: Pointer, spare: Pointer) -> None:
    """An actor's action for a single state, from a `Network`'s own parameters. ``out`` has room for whole vectors."""
    last = len(sizes) - 2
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
