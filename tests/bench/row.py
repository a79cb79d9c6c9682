"""A row of a benchmark: its operands, and how each library spells it."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import ml_dtypes
import numpy as np
from building import aligned

TYPES = {"float": np.float32, "double": np.float64, "bf16": ml_dtypes.bfloat16, "bool": np.bool_}
TYPES |= {f"{name}_t": np.dtype(name) for name in ("int8", "uint8", "int32", "int64")}


class Operand(NamedTuple):
    element: str
    dims: list[str]  # as weft's types have them
    shape: tuple[int, ...]

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(TYPES[self.element]).itemsize


@dataclass
class Row:
    """`signature` is as "x[R, C] i:int64_t[N] -> y[N, C]", where the result is always y.

    Each library's spellings are a dict, in which "formula" is the whole-array one. Those of Eigen and xtensor are C++
    statements, which may follow declarations and an @. Those of PyTorch and JAX are functions of the operands.
    ONNX Runtime and TVM are given PyTorch's, exported.
    """

    name: str
    signature: str
    extents: dict[str, int]
    weft: str  # an expression, or a statement if `interface` is "statement"
    torch: dict[str, Callable]
    jax: dict[str, Callable] = field(default_factory=dict)
    eigen: dict[str, str] = field(default_factory=dict)
    xtensor: dict[str, str] = field(default_factory=dict)
    others: dict[tuple[str, str], Callable] = field(default_factory=dict)  # (peer, spelling): arrays -> Way
    interface: str = "expression"  # or fn, bind, session or statement
    constant: bool = True  # whether the extents are in the types
    element: str = "float"  # of the operands that name none
    bound: tuple[str, ...] = ()  # weights, which come first, and which each library may prepare
    layouts: dict[str, str] = field(default_factory=dict)  # a StridedView that is transposed, sliced or stepped
    adjust: Callable[[dict], None] | None = None  # changes the random operands in place
    reference: Callable | None = None  # if not PyTorch's formula in double
    header: str = ""  # for weft
    flops: float = 0
    weight_bytes: int = 0  # read besides the operands

    @functools.cached_property
    def operands(self) -> dict[str, Operand]:
        found = {}
        for name, element, text in re.findall(r"(\w+):?(\w*)\[(.*?)\]", self.signature):
            dims = [dim for dim in text.split(", ") if dim]
            shape = tuple(eval(dim.replace("/", "//"), dict(self.extents)) for dim in dims)
            found[name] = Operand(element or self.element, list(map(str, shape)) if self.constant else dims, shape)
        return found

    def arrays(self) -> dict[str, np.ndarray]:
        """All operands but the result. Floating ones are normal, and integers uniform over a byte."""
        random, made = np.random.default_rng(1), {}
        for name, (element, _, shape) in list(self.operands.items())[:-1]:
            if element.endswith("_t"):
                made[name] = random.integers(0, 256, shape, np.uint8).astype(TYPES[element])
            else:
                made[name] = random.standard_normal(shape, np.float32).astype(TYPES[element])
        if self.adjust:
            self.adjust(made)
        return {name: laid_out(array, self.layouts.get(name)) for name, array in made.items()}


def laid_out(array: np.ndarray, layout: str | None) -> np.ndarray:
    match layout:
        case "transposed":
            return aligned(array.T).T
        case "sliced":
            return aligned(np.pad(array, [(0, 0), (1, 2)]))[:, 1:-2]
        case "stepped":
            return aligned(array.repeat(2, -1))[..., ::2]
    return aligned(array)
