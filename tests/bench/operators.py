"""Times einsum, the recurrent layers, cross_entropy and linalg beside PyTorch and ONNX Runtime, on one thread.

    ./run compare && build/peers/bin/python tests/bench/operators.py [--only REGEX]

Every answer is first checked against PyTorch's. Weights are bound. Times are as in convolutions.py.
"""

import argparse
import ctypes
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from convolutions import PRELUDE, ROOT, aligned, best_times, build, onnxruntime_model
from onnx import helper


@dataclass
class Workload:
    """`formula` is C++ over `x` and the names of `rest`, which are bound if they start with w."""

    name: str
    formula: str
    x: np.ndarray
    rest: dict[str, np.ndarray]
    in_pytorch: Callable
    onnx: tuple[list, dict] | None = None  # nodes from "x" to "y", and their constants


def floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def einsum(equation: str, *shapes: tuple) -> Workload:
    rest = {f"a{number}": floats(*shape) for number, shape in enumerate(shapes[1:])}
    name = f"einsum {equation} {', '.join('×'.join(map(str, shape)) for shape in shapes)}"
    node = helper.make_node("Einsum", ["x", *rest], ["y"], equation=equation)
    formula = f'einsum<"{equation}">({", ".join(["x", *rest])})'
    return Workload(name, formula, floats(*shapes[0]), rest, lambda *all: torch.einsum(equation, *all), ([node], rest))


def recurrent(kind: str, steps: int, batch: int, width: int, units: int) -> Workload:
    layer = getattr(torch.nn, kind)(width, units).requires_grad_(False)
    weights = [value.numpy() for value in layer.state_dict().values()]
    order = [1, 0, 2] if kind == "GRU" else [0, 3, 1, 2]  # ONNX's gates
    w, r, *biases = (np.concatenate([np.split(each, len(order))[gate] for gate in order])[None] for each in weights)
    own = {"linear_before_reset": 1} if kind == "GRU" else {}
    nodes = [
        helper.make_node(kind, ["x", "w", "r", "b"], ["all"], hidden_size=units, **own),
        helper.make_node("Squeeze", ["all", "axes"], ["y"]),
    ]
    return Workload(
        f"{kind.lower()} {steps} steps, batch {batch}, {width}→{units}",
        f"std::get<0>({kind.lower()}(x, {'h, ' * (len(order) - 2)}w0, w1, w2, w3))",
        floats(steps, batch, width),
        {f"w{number}": each for number, each in enumerate(weights)} | {"h": np.zeros((batch, units), np.float32)},
        lambda x, *_: layer(x)[0],
        (nodes, {"w": w, "r": r, "b": np.concatenate(biases, 1), "axes": np.array([1])}),
    )


def cross_entropy(samples: int, classes: int) -> Workload:
    rest = {"labels": np.arange(samples) % classes}
    onnx = [helper.make_node("SoftmaxCrossEntropyLoss", ["x", "labels"], ["y"])], rest
    name, loss = f"cross_entropy {samples}×{classes}", torch.nn.functional.cross_entropy
    return Workload(name, "cross_entropy(x, labels)", floats(samples, classes), rest, loss, onnx)


def linalg(name: str, *shape: int) -> Workload:
    """Of several results, the one without free signs is kept."""
    x = floats(*shape, shape[-1])
    x = x @ x.mT / shape[-1] + np.eye(shape[-1], dtype=np.float32)
    rest = {"b": floats(shape[-1])} if name == "solve" else {}
    formula, theirs = (
        f"linalg::{name}({', '.join(['x', *rest])})",
        getattr(torch.linalg, name.replace("inverse", "inv")),
    )
    which = {"eigh": 0, "qr": 1, "svd": 1}.get(name)
    return Workload(
        f"{name} {'×'.join(map(str, x.shape))}",
        formula if which is None else f"abs(std::get<{which}>({formula}))",
        x,
        rest,
        theirs if which is None else lambda a: theirs(a)[which].abs(),
    )


WORKLOADS = [
    einsum("bij,bkj->bik", (500, 26, 72), (500, 26, 72)),
    einsum("bqhd,bkhd->bhqk", (2, 131, 12, 64), (2, 131, 12, 64)),
    einsum("bhqd,hdo->bqo", (2, 12, 131, 64), (12, 64, 768)),
    einsum("ij,jk,kl->il", (512, 512), (512, 512), (512, 8)),
    einsum("bi,bi->b", (8191, 67), (8191, 67)),
    recurrent("GRU", 4096, 1, 1, 32),
    recurrent("GRU", 100, 1, 80, 256),
    recurrent("GRU", 100, 32, 128, 256),
    recurrent("LSTM", 4096, 1, 1, 40),
    recurrent("LSTM", 100, 1, 80, 256),
    recurrent("LSTM", 100, 32, 128, 256),
    cross_entropy(256, 1000),
    cross_entropy(8191, 10),
    *(
        linalg(name, *shape)
        for name in ["solve", "inverse", "cholesky", "eigh", "qr", "svd"]
        for shape in [(4096, 3), (256,)]
    ),
]


def entry_point(work: Workload) -> str:
    operands = work.rest | {"x": work.x}
    views = {
        name: f"View<const {'float' if a.dtype == np.float32 else 'index_t'}, {str(list(a.shape))[1:-1]}>(at[{number}])"
        for number, (name, a) in enumerate(operands.items())
    }
    bound = ", ".join(view for name, view in views.items() if name[0] == "w")
    given = ", ".join(view for name, view in views.items() if name[0] != "w")
    return f"""
struct Pointer {{ const void* to; template <class T> operator const T*() const {{ return static_cast<const T*>(to); }} }};
extern "C" const float* run(const Pointer* at) {{
  static const auto model = fn([]({", ".join(f"auto {name}" for name in views)}) {{ return {work.formula}; }}).bind({bound});
  static Tensor y = model({given});
  y = model({given});
  return y.data();
}}
"""


def measure(work: Workload, function: Callable, seconds: float) -> dict:
    tensors = [torch.tensor(array) for array in (work.x, *work.rest.values())]
    expected = work.in_pytorch(*tensors).numpy()
    arrays = [aligned(array) for array in (*work.rest.values(), work.x)]
    pointers = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
    function.restype = ctypes.POINTER(ctypes.c_float)
    ways = {
        "weft": (lambda: function(pointers), np.ctypeslib.as_array(function(pointers), [expected.size])),
        "pytorch": (lambda: work.in_pytorch(*tensors), expected),
    }
    if work.onnx:
        ways["onnxruntime"] = onnxruntime_model(*work.onnx, work.x, expected.shape)
    for way, (_, result) in ways.items():
        if not np.linalg.norm(result.ravel() - expected.ravel()) < 1e-4 * np.linalg.norm(expected):
            sys.exit(f"{work.name}: {way} gives another answer")
    return best_times({way: run for way, (run, _) in ways.items()}, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the workloads' names")
    parser.add_argument("--flags", default="-O2 -march=native", help="the compiler's")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each figure")
    parser.add_argument("--step", choices=["build", "time"], help="only build, or only time what was built")
    options = parser.parse_args()
    torch.set_num_threads(1)

    print("| Workload | weft | PyTorch | ONNX Runtime | Gain |\n|---|--:|--:|--:|--:|")
    for number, work in enumerate(WORKLOADS):
        if not re.search(options.only, work.name):
            continue
        path = ROOT / "build" / "bench" / f"operator_{number}.so"
        if options.step != "time":
            build(path, PRELUDE + entry_point(work), options.flags)
        if options.step != "build":
            own, *peers = measure(work, ctypes.CDLL(str(path)).run, options.seconds).values()
            cells = [*(f"{taken:,.0f}" for taken in (own, *peers)), ""][:3]
            print(f"| {work.name} | {' | '.join(cells)} | {min(peers) / own:.2f} |", flush=True)


if __name__ == "__main__":
    main()
