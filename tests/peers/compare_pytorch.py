"""The windows family beside PyTorch, on random attributes, layouts and kinds of dimension."""

import numpy as np
import torch
from harness import Case, attribute, main
from torch.nn import functional

TOLERANCE = 4e-6  # of the largest result, which PyTorch works out in double


def floats(random, *shape):
    return random.standard_normal(shape).astype(np.float32)


def wide(array):
    return None if array is None else torch.from_numpy(array.astype(np.float64))


def windowed_case(random, function, arguments, operands, expected, **limits):
    """Calls `function` on `operands` and `arguments`, with the data "x" in either layout and any kind of dimension."""
    x, expected = operands["x"], expected.numpy().astype(operands["x"].dtype)
    dims = [
        [str(extent) for extent in x.shape],
        ["N", str(x.shape[1]), *"DHW"[5 - x.ndim :]],
        ["dyn"] * x.ndim,
    ][random.integers(3)]
    if random.integers(2):
        x, expected = np.moveaxis(x, 1, -1), np.moveaxis(expected, 1, -1)
        dims, arguments = [dims[0], *dims[2:], dims[1]], [*arguments, "nhwc"]
    operands = {name: np.ascontiguousarray(array) for name, array in (operands | {"x": x}).items() if array is not None}
    expression = f"{function}({', '.join([*operands, *arguments])})"
    return Case(expression, operands, expected, {"x": ", ".join(dims)}, **(limits or {"tolerance": TOLERANCE}))


def convolution(random, spatial):
    groups = int(random.choice([1, 1, 2, 3, 16]))
    inputs, outputs = (1, 1) if groups == 16 else random.choice([1, 3, 8, 17, 32], 2)
    taps, strides, dilation = (random.integers(1, most + 1, spatial) for most in (5 if spatial < 3 else 3, 3, 2))
    if random.integers(4) == 0:
        taps[:], strides[:], dilation[:] = 3, 1, 1
    span = (taps - 1) * dilation + 1
    extents = span + random.integers(0, 30 if spatial < 3 else 6, spatial)
    if random.integers(4) == 0:
        total = np.maximum((-(-extents // strides) - 1) * strides + span - extents, 0)
        before, after, padding = total // 2, total - total // 2, "same_padding"
    else:
        before, after = random.integers(0, 4, (2, spatial))
        padding = attribute("padding", [*before, *after])
    x = floats(random, random.integers(1, 4), inputs * groups, *extents)
    w = floats(random, outputs * groups, inputs, *taps)
    b = floats(random, outputs * groups) if random.integers(2) else None
    padded = functional.pad(wide(x), np.stack([before, after], 1)[::-1].flatten().tolist())
    name = f"conv{spatial}d"
    expected = getattr(functional, name)(padded, wide(w), wide(b), strides.tolist(), 0, dilation.tolist(), groups)
    attributes = [attribute("strides", strides), padding, attribute("dilation", dilation), f"groups<{groups}>"]
    return windowed_case(random, name, attributes, {"x": x, "w": w, "b": b}, expected)


def conv2d(random):
    return convolution(random, 2)


def conv1d_and_conv3d(random):
    return convolution(random, int(random.choice([1, 3])))


if __name__ == "__main__":
    main("pytorch", [conv2d, conv1d_and_conv3d])
