"""Draws programs, each spelled twice: in weft and in NumPy.

A dimension is a label: "A", "B" or "C" for an extent of the inputs, "1", or a formula of those. Only values whose labels
agree are combined, so every program compiles. On floating types every step is continuous, so rounding stays small.
"""

import re
from dataclasses import dataclass, field
from random import Random

import numpy as np

from harness import attribute


@dataclass
class Value:
    name: str
    dims: list[str]
    weft: str = ""
    numpy: str = ""
    reads: list["Value"] = field(default_factory=list)


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def replaced(dims, axis, *labels):
    return [*dims[:axis], *labels, *dims[axis + 1 :]]


def broadcast(a, b):
    pairs = list(zip(["1"] * (len(b) - len(a)) + a, ["1"] * (len(a) - len(b)) + b, strict=True))
    return [y if x == "1" else x for x, y in pairs] if all(x == y or "1" in (x, y) for x, y in pairs) else None


class Drawer:
    """Each step takes a value `a` and one of its axes, and gives weft's text, NumPy's and the labels, or nothing."""

    def __init__(self, random: Random, inputs: list[Value], floating: bool, branches: bool):
        self.random, self.values, self.floating, self.branches = random, list(inputs), floating, branches

    def other(self, suits):
        return self.random.choice([value for value in self.values if suits(value.dims)] or [None])

    def pick(self, anywhere, floating, integral):
        """A text that is the same on both sides, but for `np.`, may stand alone."""
        texts = self.random.choice(anywhere + (floating if self.floating else integral))
        return (texts.replace("np.", ""), texts) if isinstance(texts, str) else texts

    def unary(self, a, _):
        x = a.name
        anywhere = [
            f"{x} * 2",
            f"3 - {x}",
            f"np.abs({x})",
            f"np.clip({x}, 1, 5)",
            (f"relu({x})", f"np.maximum({x}, 0)"),
        ]
        floating = [f"np.tanh({x})", f"np.exp(-np.abs({x}))", f"np.sqrt({x} * {x} + 1)", f"np.sin({x})"]
        return *self.pick(anywhere, floating, [f"~{x}", f"{x} >> 1", f"{x} % 7"]), a.dims

    def binary(self, a, _):
        b = self.other(lambda dims: broadcast(a.dims, dims) is not None)
        x, y = self.random.sample([a.name, b.name], 2)
        anywhere = [f"{x} + {y}", f"{x} - {y}", f"{x} * {y}", f"np.maximum({x}, {y})", f"np.where({x} < {y}, {x}, {y})"]
        integral = [f"{x} ^ {y}", (f"{x} / {y}", f"{x} // {y}"), f"np.where({x} > 2, {y}, ~{x})"]
        return *self.pick(anywhere, [f"{x} / (np.abs({y}) + 1)"], integral), broadcast(a.dims, b.dims)

    def reduce(self, a, axis):
        axes = sorted({axis, *(i for i in range(len(a.dims)) if self.random.random() < 0.2)})
        keep = self.random.random() < 0.6
        op = self.random.choice(
            ["max", "min", *(["mean", "mean", "var"] if self.floating else ["sum", "sum", "argmax"])]
        )
        axes = [axis] if op == "argmax" else axes
        weft = f"cast<T>({op}({a.name}, {attribute('axes', axes)}{', keepdims' * keep}))"
        numpy = f"np.{op}({a.name}, {axis if op == 'argmax' else tuple(axes)}, keepdims={keep}).astype(T)"
        return weft, numpy, ["1" if i in axes else label for i, label in enumerate(a.dims) if keep or i not in axes]

    def along(self, a, axis):
        x, on = a.name, f"axis<{axis}>"
        anywhere = [(f"sort({x}, {on})", f"np.sort({x}, {axis})"), (f"flip({x}, {on})", f"np.flip({x}, {axis})")]
        floating = [(f"softmax({x}, {on})", f"softmax({x}, {axis})")] * 2
        integral = [(f"cast<T>(cumsum({x}, {on}))", f"np.cumsum({x}, {axis}).astype(T)")]
        return *self.pick(anywhere, floating, integral), a.dims

    def transpose(self, a, _):
        order = self.random.sample(range(len(a.dims)), len(a.dims))
        weft = f"transpose({a.name}, {attribute('axes', order)})"
        return weft, f"np.transpose({a.name}, {order})", [a.dims[i] for i in order]

    def slice(self, a, axis):
        picks = [("none, none, 2_c", "::2", "half"), ("none, none, -2_c", "::-2", "half")]
        picks += [("1_c, none", "1:", "less"), ("none, -1_c", ":-1", "less")]
        weft, numpy, change = self.random.choice(picks)
        if a.dims[axis] == "1" or self.random.random() < 0.15:
            return f"slice({a.name}, {'range(), ' * axis}-1)", f"{a.name}[{':, ' * axis}-1]", replaced(a.dims, axis)
        dims = replaced(a.dims, axis, f"{change}({a.dims[axis]})")
        return f"slice({a.name}, {'range(), ' * axis}range({weft}))", f"{a.name}[{':, ' * axis}{numpy}]", dims

    def reshape(self, a, axis):
        x, rest = a.name, [label for label in a.dims[axis:] if label != "1"]
        if len(rest) > 1:
            numpy = f"{x}.reshape(*{x}.shape[:{axis}], np.prod({x}.shape[{axis}:]))"
            return f"flatten({x}, axis<{axis}>)", numpy, [*a.dims[:axis], f"({' '.join(rest)})"]
        if len(a.dims) < 4:
            dims = replaced(a.dims, axis, "1", a.dims[axis])
            return f"expand_dims({x}, axis<{axis}>)", f"np.expand_dims({x}, {axis})", dims
        return None

    def pad(self, a, axis):
        mode = self.random.choice(["edge", "wrap", "reflect", "constant"])
        amounts = [(1, 2) if i == axis else (0, 0) for i in range(len(a.dims))]
        weft = f"pad({a.name}, 1_c, 2_c, axis<{axis}>, pad_{mode.replace('constant', 'value(0)')})"
        return weft, f"np.pad({a.name}, {amounts}, '{mode}')", replaced(a.dims, axis, f"padded({a.dims[axis]})")

    def concat(self, a, axis):
        b = self.other(lambda dims: len(dims) == len(a.dims) and replaced(dims, axis) == replaced(a.dims, axis))
        dims = replaced(a.dims, axis, f"({a.dims[axis]} + {b.dims[axis]})")
        return f"concat({a.name}, {b.name}, axis<{axis}>)", f"np.concatenate([{a.name}, {b.name}], {axis})", dims

    def gather(self, a, axis):
        x, on = a.name, f"axis<{axis}>"
        weft = f"take_along_axis({x}, argmin({x}, {on}, keepdims), {on})"
        return weft, f"np.min({x}, {axis}, keepdims=True)", replaced(a.dims, axis, "1")

    def product(self, a, _):
        b = self.other(lambda dims: len(dims) == 2 and a.dims[-1] in dims)
        if b is None:
            return None
        x, y, plain = a.name, b.name, b.dims[0] == a.dims[-1]
        weft, numpy = (f"matmul({x}, {y})", f"{x} @ {y}") if plain else (f"dense({x}, {y})", f"{x} @ {y}.T")
        if self.floating:
            weft, numpy = f"{weft} / ({x}.dim(-1_c) + 1_c)", f"{numpy} / ({x}.shape[-1] + 1)"
        return weft, numpy, [*a.dims[:-1], b.dims[plain]]

    def branch(self, a, _):
        if not self.branches:
            return None
        x = a.name
        weft = f"if_else(any(x0 > 2), [&] {{ return {x} + 1; }}, [&] {{ return {x} * {x}; }})"
        return weft, f"{x} + 1 if np.any(x0 > 2) else {x} * {x}", a.dims

    def step(self):
        a = self.values[-1] if self.random.random() < 0.7 else self.random.choice(self.values)
        weights = {self.unary: 3, self.binary: 12, self.branch: 0.5}
        if a.dims:
            weights |= {self.reduce: 5, self.along: 3, self.transpose: 2, self.slice: 3, self.reshape: 2}
            weights |= {self.pad: 1, self.concat: 1, self.gather: 0.5, self.product: 3}
        (kind,) = self.random.choices(list(weights), list(weights.values()))
        if drawn := kind(a, self.random.randrange(max(len(a.dims), 1))):
            weft, numpy, dims = drawn
            reads = [value for value in self.values if re.search(rf"\b{value.name}\b", weft)]
            self.values.append(Value(f"v{len(self.values)}", dims, weft, numpy, reads))


def draw_program(random: Random, floating: bool, branches: bool):
    """Gives the inputs, the steps that some result depends on, and the results."""
    first = list("ABC"[: random.choice([1, 2, 2, 2, 3])])
    others = [first, first, first[1:] or first, first[::-1], [*first[:-1], "1"], [first[-1], "C"]]
    inputs = [Value(f"x{i}", dims) for i, dims in enumerate([first, *random.sample(others, random.randint(1, 2))])]
    drawer = Drawer(random, inputs, floating, branches)
    length = len(inputs) + random.randint(3, 12)
    while len(drawer.values) < length:
        drawer.step()
    results = [drawer.values[-1], *random.sample(drawer.values[:-1], random.random() < 0.35)]
    needed = {value.name for value in results}
    for value in reversed(drawer.values):
        if value.name in needed:
            needed |= {read.name for read in value.reads}
    return inputs, [value for value in drawer.values[len(inputs) :] if value.name in needed], results
