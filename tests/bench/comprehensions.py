"""Times the comprehensions of comprehensions.hpp beside built-in ops, PyTorch and ONNX Runtime, on one thread.

    ./run compare && build/peers/bin/python tests/bench/comprehensions.py [--only REGEX]

Every answer is first checked against PyTorch's. Weights are bound, and weft runs a session. Times are as in convolutions.py.
"""

import argparse
import ctypes
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from convolutions import ROOT, aligned, best_times, build, onnxruntime_graph
from onnx import helper

WAYS = ("comprehended", "built_in")
TABLE_ROWS = 10**6


@dataclass
class Workload:
    """Operands are named by `shapes`. Those that start with w are bound, and those that start with i are indices.

    `nodes` go to "y0", "y1" and so on. The peers are given the operands in the shapes of `reshaped`, if it has them.
    """

    name: str
    function: str
    shapes: dict[str, tuple]
    in_pytorch: Callable
    nodes: list
    reshaped: dict[str, tuple] = field(default_factory=dict)
    constants: dict[str, np.ndarray] = field(default_factory=dict)


def node(kind: str, inputs: str, output: str, **attributes):
    return helper.make_node(kind, inputs.split(), [output], **attributes)


def tmm(m: int, k: int, n: int, name: str = "tmm") -> Workload:
    nodes = [node("Gemm", "x w", "y0", transB=1)]
    return Workload(f"{name} {m}×{k}×{n}", "tmm", {"w": (n, k), "x": (m, k)}, lambda w, x: F.linear(x, w), nodes)


def tbmm(*shape: int) -> Workload:
    nodes = [node("Transpose", "z", "t", perm=[0, 2, 1]), node("MatMul", "x t", "y0")]
    return Workload("tbmm 500×26×72×26", "tbmm", {"x": shape, "z": shape}, lambda x, z: x @ z.mT, nodes)


def group_conv(c: int, size: int) -> Workload:
    return Workload(
        f"group conv {c} channels, {size}×{size}",
        "group_conv",
        {"w": (32, c, c, 3, 3), "wb": (32, c), "x": (32, 32, c, size, size)},
        lambda w, b, x: F.conv2d(x, w, b, groups=32),
        [node("Conv", "x w wb", "y0", group=32)],
        {"w": (-1, c, 3, 3), "wb": (-1,), "x": (32, -1, size, size)},
    )


def lut(tables: int) -> Workload:
    return Workload(
        f"{tables}LUT",
        f"lut{tables}",
        {name: shape for at in range(tables) for name, shape in ((f"t{at}", (TABLE_ROWS, 64)), (f"i{at}", (128, 50)))},
        lambda *all: [F.embedding_bag(ids, table, mode="sum") for table, ids in zip(all[::2], all[1::2], strict=True)],
        [
            each
            for at in range(tables)
            for each in (node("Gather", f"t{at} i{at}", f"g{at}"), node("ReduceSum", f"g{at} one", f"y{at}", keepdims=0))
        ],
        constants={"one": np.array([1])},
    )


def mlp1(batch: int, inputs: int, outputs: int) -> Workload:
    shapes = {"w": (inputs, outputs), "wb": (outputs,), "x": (batch, inputs)}
    nodes = [node("Gemm", "x w wb", "sums"), node("Relu", "sums", "y0")]
    return Workload(f"MLP1 {batch}×{inputs}×{outputs}", "mlp1", shapes, lambda w, b, x: b.addmm(x, w).relu_(), nodes)


def mlp3(batch: int, *widths: int) -> Workload:
    def in_pytorch(*operands):
        x = operands[-1]
        for at in range(3):
            x = F.linear(x, *operands[2 * at : 2 * at + 2]).relu_()
        return x

    shapes, nodes, names = {}, [], ["x", "h1", "h2", "y0"]
    for at in range(3):
        shapes |= {f"w{at}": (widths[at + 1], widths[at]), f"wb{at}": (widths[at + 1],)}
        nodes += [node("Gemm", f"{names[at]} w{at} wb{at}", f"s{at}", transB=1), node("Relu", f"s{at}", names[at + 1])]
    return Workload("MLP3", "mlp3", shapes | {"x": (batch, widths[0])}, in_pytorch, nodes)


def kronecker(*sizes: int) -> Workload:
    return Workload(
        f"Kronecker {'×'.join(map(str, sizes))}",
        "kronecker",
        {f"w{at}": (16, size) for at, size in enumerate(sizes)} | {"x": (256, *sizes)},
        lambda a, b, c, x: a @ (b @ F.linear(x, c)).flatten(2),
        [
            node("Transpose", "w2", "t"),
            node("MatMul", "x t", "a"),
            node("MatMul", "w1 a", "b"),
            node("Reshape", "b flat", "c"),
            node("MatMul", "w0 c", "y0"),
        ],
        constants={"flat": np.array([0, 0, -1])},
    )


def wavenet(gap: int) -> Workload:
    def in_pytorch(wf, bf, wg, bg, wr, br, ws, bs, _, x):
        padded = F.pad(x, (gap, 0))
        u = F.conv1d(padded, wf, bf, dilation=gap).tanh_() * F.conv1d(padded, wg, bg, dilation=gap).sigmoid_()
        return F.conv1d(u, wr, br).add_(x), F.conv1d(u, ws, bs)

    weights = {"wf": (32, 32, 2), "wg": (32, 32, 2), "wr": (32, 32), "ws": (256, 32)}
    shapes = {key: value for name, shape in weights.items() for key, value in ((name, shape), (name + "b", shape[:1]))}
    nodes = [
        *(node("Conv", f"x w{each} w{each}b", each, dilations=[gap], pads=[gap, 0]) for each in "fg"),
        node("Tanh", "f", "tf"),
        node("Sigmoid", "g", "sg"),
        node("Mul", "tf sg", "u"),
        node("Conv", "u wr wrb", "r"),
        node("Add", "r x", "y0"),
        node("Conv", "u ws wsb", "y1"),
    ]
    shapes |= {"wgap": (gap,), "x": (1, 32, 4000)}
    return Workload(f"WaveNet, dilation {gap}", "wavenet", shapes, in_pytorch, nodes, {"wr": (32, 32, 1), "ws": (256, 32, 1)})


def group_norm(batch: int, size: int) -> Workload:
    return Workload(
        f"group norm {batch}×512×{size}×{size}",
        "group_norm",
        {"w": (32, 16), "wb": (32, 16), "x": (batch, 32, 16, size, size)},
        lambda w, b, x: F.group_norm(x, 32, w.view(-1), b.view(-1)),
        [
            node("Reshape", "x grouped", "g"),
            node("InstanceNormalization", "g ones zeros", "n"),
            node("Reshape", "n whole", "r"),
            node("Mul", "r w", "s"),
            node("Add", "s wb", "y0"),
        ],
        {"w": (-1, 1, 1), "wb": (-1, 1, 1), "x": (batch, -1, size, size)},
        {"grouped": np.array([0, 32, -1]), "whole": np.array([0, -1, size, size])}
        | {"ones": np.ones(32, np.float32), "zeros": np.zeros(32, np.float32)},
    )


def moments(rows: int, length: int) -> Workload:
    def in_pytorch(x):
        mean = x.mean(1)
        return mean, torch.linalg.vector_norm(x, dim=1) ** 2 / length - mean * mean

    nodes = [
        node("ReduceMean", "x", "y0", axes=[1], keepdims=0),
        node("ReduceSumSquare", "x", "squares", axes=[1], keepdims=0),
        node("Div", "squares length", "second"),
        node("Mul", "y0 y0", "first"),
        node("Sub", "second first", "y1"),
    ]
    constants = {"length": np.float32(length)}
    return Workload(f"moments {rows}×{length}", "moments", {"x": (rows, length)}, in_pytorch, nodes, constants=constants)


WORKLOADS = [
    *(tmm(128, *sizes) for sizes in [(32, 256), (1024, 1024), (4096, 16384)]),
    tbmm(500, 26, 72),
    *(group_conv(*sizes) for sizes in [(4, 56), (8, 28), (16, 14), (32, 7)]),
    lut(1),
    lut(2),
    tmm(128, 1000, 1024, "C3"),
    mlp1(128, 2000, 128),
    mlp3(128, 128, 64, 32, 2),
    *(kronecker(*sizes) for sizes in [(32, 32, 32), (64, 64, 64), (64, 128, 128)]),
    wavenet(1),
    wavenet(32),
    group_norm(4, 12),
    group_norm(32, 48),
    moments(128, 2304),
    moments(1024, 36864),
]

PRELUDE = f"""#include <optional>
#include "{ROOT / "tests" / "bench" / "comprehensions.hpp"}"
using namespace weft;
struct Pointer {{ const void* to; template <class T> operator const T*() const {{ return static_cast<const T*>(to); }} }};
"""


def entry_point(number: int, work: Workload, way: str) -> str:
    """C++ for a function that binds the weights when it is first called, and runs the layer. Without operands it frees all."""
    views = {
        name: f"View<const {'index_t' if name[0] == 'i' else 'float'}, {str(list(shape))[1:-1]}>(at[{place}])"
        for place, (name, shape) in enumerate(work.shapes.items())
    }
    bound = ", ".join(view for name, view in views.items() if name[0] == "w")
    given = ", ".join(view for name, view in views.items() if name[0] != "w")
    return f"""
extern "C" void {way}_{number}(const Pointer* at, const float** results) {{
  const auto reserve = [&] {{ return {way}::{work.function}.bind({bound}).reserve({given}); }};
  static std::optional<decltype(reserve())> session;
  static decltype(eval((*session)({given}))) y;
  if (at == nullptr) return session.reset(), void(y = {{}});
  if (!session) session.emplace(reserve());
  assign(y, (*session)({given}));
  detail::for_each_leaf(y, [&](const auto& each) {{ *results++ = each.data(); }});
}}
"""


def measure(work: Workload, functions: dict, seconds: float) -> dict:
    random = np.random.default_rng(1)
    arrays = {
        name: aligned(random.integers(TABLE_ROWS, size=shape) if name[0] == "i" else random.random(shape, np.float32) - 0.5)
        for name, shape in work.shapes.items()
    }
    theirs = {name: array.reshape(work.reshaped.get(name, array.shape)) for name, array in arrays.items()}
    tensors = [torch.from_numpy(array) for array in theirs.values()]
    results = work.in_pytorch(*tensors)
    expected = [each.numpy() for each in ([results] if torch.is_tensor(results) else results)]

    def check(way: str, found) -> None:
        for own, wanted in zip(found, expected, strict=True):
            if not np.linalg.norm(own.ravel() - wanted.ravel()) < 1e-4 * np.linalg.norm(wanted):
                sys.exit(f"{work.name}: {way} gives another answer")

    pointers = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays.values()))
    written = (ctypes.POINTER(ctypes.c_float) * len(expected))()
    runs = {way: lambda function=function: function(pointers, written) for way, function in functions.items()}
    for way, run in runs.items():
        run()
        check(way, [np.ctypeslib.as_array(at, [each.size]) for at, each in zip(written, expected, strict=True)])
    runs["pytorch"] = lambda: work.in_pytorch(*tensors)
    used = {name: array for name, array in theirs.items() if any(name in each.input for each in work.nodes)}
    weights = {name: used.pop(name) for name in list(used) if name[0] == "w"}
    outputs = {f"y{at}": aligned(np.zeros_like(each)) for at, each in enumerate(expected)}
    runs["onnxruntime"] = onnxruntime_graph(work.nodes, weights | work.constants, used, outputs)
    check("onnxruntime", outputs.values())
    times = best_times(runs, seconds)
    for function in functions.values():
        function(None, None)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the workloads' names")
    parser.add_argument("--flags", default="-O2 -march=native", help="the compiler's")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each figure")
    parser.add_argument("--step", choices=["build", "time"], help="only build, or only time what was built")
    options = parser.parse_args()
    torch.set_num_threads(1)

    chosen = {number: work for number, work in enumerate(WORKLOADS) if re.search(options.only, work.name)}
    path = ROOT / "build" / "bench" / "comprehensions.so"
    if options.step != "time":
        build(path, PRELUDE + "".join(entry_point(*each, way) for each in chosen.items() for way in WAYS), options.flags)
    if options.step == "build":
        return
    library = ctypes.CDLL(str(path))
    print("| Workload | Comprehension | Built-in ops | PyTorch | ONNX Runtime | Gain |\n|---|--:|--:|--:|--:|--:|")
    for number, work in chosen.items():
        times = list(measure(work, {way: library[f"{way}_{number}"] for way in WAYS}, options.seconds).values())
        cells = " | ".join(f"{taken:,.{0 if taken >= 100 else 1}f}" for taken in times)
        print(f"| {work.name} | {cells} | {min(times[2:]) / times[0]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
