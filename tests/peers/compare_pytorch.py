"""Windows and their gradients, einsum, recurrent layers, losses and linear algebra beside PyTorch, on random cases."""

import numpy as np
import torch
from torch.nn import functional

from harness import Case, attribute, main

TOLERANCE = 4e-6  # of the largest result, which PyTorch works out in double


def floats(random, *shape):
    return random.standard_normal(shape).astype(np.float32)


LEAVES = {}  # the tensor that `wide` last made of each array


def wide(array):
    if array is None:
        return None
    LEAVES[id(array)] = torch.from_numpy(array.astype(np.float64))
    return LEAVES[id(array)].requires_grad_(torch.is_grad_enabled() and array.dtype.kind == "f")


def gradient_case(random, function, arguments, operands, result):
    """The gradient of one operand of `windowed_case`, for a random seed."""
    operands = {name: array for name, array in operands.items() if array is not None}
    names, seed = list(operands), floats(random, *result.shape)
    which = int(random.integers(min(len(names), 3)))
    (expected,) = torch.autograd.grad(result, LEAVES[id(operands[names[which]])], wide(seed).detach())
    expected, operands = expected.float().numpy(), operands | {"seed": seed}
    if random.integers(2):
        operands |= {name: np.moveaxis(operands[name], 1, -1).copy() for name in ("x", "seed")}
        expected, arguments = np.moveaxis(expected, 1, -1) if which == 0 else expected, [*arguments, "nhwc"]
    inner = [f"{name}_" for name in names]
    body = f"[](auto {', auto '.join(inner)}) {{ return {function}({', '.join([*inner, *arguments])}); }}"
    return plain_case(random, f"vjp<{which}>(fn({body}))({', '.join(operands)})", operands, expected)


def gradients(generate):
    def draw(random):
        with torch.enable_grad():
            return generate(random)

    draw.__name__ = f"gradient_of_{generate.__name__}"
    return draw


def windowed_case(random, function, arguments, operands, expected, **limits):
    """Calls `function` on `operands` and `arguments`, with the data "x" in either layout and any kind of dimension."""
    if expected.requires_grad:
        return gradient_case(random, function, arguments, operands, expected)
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


def conv2d_transpose(random):
    groups = int(random.choice([1, 1, 2, 3]))
    inputs, outputs = random.choice([1, 3, 8, 17], 2)
    taps, strides, dilation = (random.integers(1, most + 1, 2) for most in (5, 3, 2))
    padding, extra = random.integers(0, 4, 2), random.integers(0, np.maximum(strides, dilation))
    x = floats(random, random.integers(1, 3), inputs * groups, *random.integers(7, 20, 2))
    w = floats(random, inputs * groups, outputs, *taps)
    b = floats(random, outputs * groups) if random.integers(2) else None
    lists = {"strides": strides, "padding": padding, "output_padding": extra, "groups": [groups], "dilation": dilation}
    expected = functional.conv_transpose2d(
        wide(x), wide(w), wide(b), strides.tolist(), padding.tolist(), extra.tolist(), groups, dilation.tolist()
    )
    attributes = [attribute(name, values) for name, values in lists.items()]
    return windowed_case(random, "conv2d_transpose", attributes, {"x": x, "w": w, "b": b}, expected)


def pool(random, kind):
    spatial = int(random.choice([1, 2, 2, 2, 3]))
    taps, strides = random.integers(1, random.choice([4, 4, 8]), spatial), random.integers(1, 4, spatial)
    padding, ceil = random.integers(0, taps // 2 + 1), bool(random.integers(2))
    dilation = random.choice([1, 1, 2], spatial) if kind == "max" else np.ones(spatial, int)
    extents = (taps - 1) * dilation + 1 + random.integers(0, 70 if spatial < 3 else 12, spatial)
    x = floats(random, random.integers(1, 3), random.choice([1, 3, 20]), *extents)
    attributes = [attribute("window", taps), attribute("strides", strides), attribute("padding", padding)]
    attributes += ["ceil_mode"] * ceil
    if kind == "max":
        own = {"dilation": dilation.tolist()}
        attributes.append(attribute("dilation", dilation))
        if (dilation == 1).all() and random.integers(2):
            x = random.integers(0, 128, x.shape).astype(random.choice(["uint8", "int8", "int16", "int64"]))
    else:
        own = {"count_include_pad": bool(random.integers(2))}
        attributes += ["exclude_padding"] * (not own["count_include_pad"])
    name = f"{kind}_pool{spatial}d"
    expected = getattr(functional, name)(
        wide(x), taps.tolist(), strides.tolist(), padding.tolist(), ceil_mode=ceil, **own
    )
    return windowed_case(random, name, attributes, {"x": x}, expected, tolerance=0 if kind == "max" else TOLERANCE)


def max_pool(random):
    return pool(random, "max")


def avg_pool(random):
    return pool(random, "avg")


def resize2d(random):
    method = str(random.choice(["nearest", "bilinear", "bicubic"]))
    aligned = method != "nearest" and bool(random.integers(2))
    x = floats(random, random.integers(1, 3), random.choice([1, 3, 20]), *random.integers(1, 50, 2))
    size = random.integers(1, 100, 2).tolist()
    arguments = [f"{extent}{random.choice(['', '_c'])}" for extent in size] + [method] + ["align_corners"] * aligned
    limits = {}
    if random.integers(3) == 0:
        x = random.integers(0, 256, x.shape).astype(np.uint8)
        limits = {"slack": int(method != "nearest")}  # a value at a half may round either way
    # On double, PyTorch's choice of the nearest pixel depends on the layout.
    data = wide(x).float() if method == "nearest" else wide(x)
    expected = functional.interpolate(data, size, mode=method, align_corners=aligned or None)
    if x.dtype == np.uint8:
        expected = expected.round().clamp(0, 255)
    return windowed_case(random, "resize2d", arguments, {"x": x}, expected, **limits)


def norms(random):
    groups = int(random.integers(1, 5))
    channels = groups * random.integers(2, 9)
    x = floats(random, random.integers(1, 4), channels, *random.integers(2, 20, random.integers(1, 4)))
    gamma, beta, centre, variance = floats(random, 4, channels)
    operands = {"x": x, "gamma": gamma, "beta": beta}
    if random.integers(2):
        expected = functional.group_norm(wide(x), groups, wide(gamma), wide(beta), 1e-3)
        return windowed_case(random, "group_norm", [f"groups<{groups}>", "epsilon(1e-3)"], operands, expected)
    operands |= {"centre": centre, "variance": np.abs(variance)}
    statistics = (wide(array).detach() for array in (centre, operands["variance"]))
    expected = functional.batch_norm(wide(x), *statistics, wide(gamma), wide(beta))
    return windowed_case(random, "batch_norm", [], operands, expected)


def plain_case(random, expression, operands, expected, tolerance=TOLERANCE):
    """All dimensions are constants, or all are `dyn`."""
    dims = {name: ", ".join(["dyn"] * array.ndim) for name, array in operands.items()} if random.integers(2) else None
    return Case(expression, operands, np.asarray(expected, np.float32), dims, tolerance)


def einsum(random):
    letters = list("abcdEF")
    extents = dict(zip(letters, random.choice([1, 2, 3, 7, 18], len(letters)), strict=True))
    terms = [
        "".join(random.choice(letters, random.integers(0, 5))) for _ in range(random.choice([1, 2, 2, 2, 3, 4, 6]))
    ]
    used = sorted(set("".join(terms)))
    result = "".join(random.permutation(used)[: random.integers(0, 5)])
    batch = random.integers(2, 4, random.integers(1, 3)).tolist() if random.integers(3) == 0 else None
    operands = {}
    for number, term in enumerate(terms):
        shape = [extents[letter] for letter in term]
        if batch:
            at = random.integers(len(term) + 1)
            shape[at:at] = [random.choice([1, extent]) for extent in batch[random.integers(2) :]]
            terms[number] = f"{term[:at]}...{term[at:]}"
        operands[f"x{number}"] = np.asarray(random.uniform(0.5, 1.5, shape), np.float32)
    equation = ",".join(terms) + (f"->{result}{'...' if batch else ''}" if random.integers(4) else "")
    expected = torch.einsum(equation, *(torch.tensor(x, dtype=torch.float64) for x in operands.values()))
    return plain_case(random, f'einsum<"{equation}">({", ".join(operands)})', operands, expected)


def cross_entropy(random):
    classes, rest = random.choice([2, 10, 1000]), random.integers(1, 20, random.integers(1, 4)).tolist()
    logits = 5 * floats(random, rest[0], classes, *rest[1:])
    labels = random.integers(0, classes, rest) if random.integers(3) else np.abs(floats(random, *logits.shape))
    expected = functional.cross_entropy(
        wide(logits), torch.from_numpy(labels) if labels.dtype.kind == "i" else wide(labels)
    )
    return plain_case(random, "cross_entropy(logits, labels)", {"logits": logits, "labels": labels}, expected)


def gru_and_lstm(random):
    name, (steps, width, units) = random.choice(["GRU", "LSTM"]), random.integers(1, 40, 3).tolist()
    batch = random.integers(1, 20, random.integers(2)).tolist()
    layer = getattr(torch.nn, name)(width, units, bias=bool(random.integers(3)), dtype=torch.float64)
    weights = {key: floats(random, *value.shape) / 8 for key, value in layer.state_dict().items()}
    layer.load_state_dict({key: wide(value) for key, value in weights.items()})
    x = floats(random, steps, *batch, width)
    states = {key: floats(random, *batch, units) for key in ("hc" if name == "LSTM" else "h")}
    initial = tuple(wide(state)[None] for state in states.values())
    with torch.no_grad():
        outputs, last = layer(wide(x), initial if name == "LSTM" else initial[0])
    results = [outputs, *(state[0] for state in (last if name == "LSTM" else [last]))]
    which, operands = random.integers(len(results)), {"x": x, **states, **weights}
    return plain_case(
        random, f"std::get<{which}>(eval({name.lower()}({', '.join(operands)})))", operands, results[which]
    )


def linear_algebra(random):
    """Factors whose signs are free are compared by magnitude. Operands are double, so conditioning stays out of it."""
    name = random.choice(["solve", "inverse", "det", "cholesky", "eigh", "qr", "svd"])
    rows, columns = random.choice([1, 2, 3, 4, 9, 40], 2)
    batch = random.integers(1, 4, random.integers(3)).tolist()
    a = random.standard_normal([*batch, rows, columns if name in ("qr", "svd") else rows])
    operands = {"a": a @ a.mT + np.eye(rows) if name == "cholesky" else a}
    if name == "solve":
        operands["b"] = random.standard_normal([rows] if random.integers(2) else [*batch, rows, columns])
    keywords, reduced = ({"full_matrices": False}, ", linalg::reduced") if name == "svd" else ({}, "")
    expected = getattr(torch.linalg, name.replace("inverse", "inv"))(*map(wide, operands.values()), **keywords)
    expression = f"linalg::{name}({', '.join(operands)}{reduced})"
    if isinstance(expected, tuple):
        which = random.integers(len(expected))
        expression, expected = f"abs(std::get<{which}>(eval({expression})))", expected[which].abs()
    return plain_case(random, f"cast<float>({expression})", operands, expected, 2e-7)


if __name__ == "__main__":
    windows = [conv2d, conv1d_and_conv3d, conv2d_transpose, max_pool, avg_pool, resize2d, norms]
    torch.set_grad_enabled(False)
    others = [einsum, cross_entropy, gru_and_lstm, linear_algebra]
    main("pytorch", [*windows, *others, *map(gradients, windows)])
