"""Times the comprehensions of comprehensions.hpp beside built-in ops, PyTorch and ONNX Runtime, on one thread.

    ./run compare && build/peers/bin/python tests/bench/comprehensions.py [--only REGEX]

Every answer is first checked against PyTorch's. Weights are bound, and weft runs a session. Times are in microseconds.
The last column is the least time that limits.py allows, as a share of the comprehension's.
"""

import functools
import itertools
import math

import numpy as np
import torch
import torch.nn.functional as F
from building import aligned
from limits import limit
from workloads import Operand, Workload, measure_all, node

TABLE_ROWS = 10**7


def both(function: str) -> list[str]:
    return [f"comprehended::{function}", f"built_in::{function}"]


def tmm(m: int, k: int, n: int, name: str = "tmm") -> Workload:
    nodes = [node("Gemm", "x w", "y0", transB=1)]
    shapes = {"w": (n, k), "x": (m, k)}
    return Workload(f"{name} {m}×{k}×{n}", both("tmm"), shapes, lambda w, x: F.linear(x, w), nodes, flops=2 * m * k * n)


def tbmm(*shape: int) -> Workload:
    nodes = [node("Transpose", "z", "t", perm=[0, 2, 1]), node("MatMul", "x t", "y0")]
    name, flops = f"tbmm {'×'.join(map(str, (*shape, shape[1])))}", 2 * math.prod(shape) * shape[1]
    return Workload(name, both("tbmm"), {"x": shape, "z": shape}, lambda x, z: x @ z.mT, nodes, flops=flops)


def group_conv(c: int, size: int) -> Workload:
    return Workload(
        f"group conv {c} channels, {size}×{size}",
        both("group_conv"),
        {"w": (32, c, c, 3, 3), "wb": (32, c), "x": (32, 32, c, size, size)},
        lambda w, b, x: F.conv2d(x, w, b, groups=32),
        [node("Conv", "x w wb", "y0", group=32)],
        {"w": (-1, c, 3, 3), "wb": (-1,), "x": (32, -1, size, size)},
        flops=2 * (32 * c * 3 * (size - 2)) ** 2,
    )


def lut(tables: int) -> Workload:
    def table(ids: np.ndarray) -> np.ndarray:
        rows = aligned(np.broadcast_to(np.float32(0), (TABLE_ROWS, 64)))
        rows[ids] = np.random.default_rng(ids[0]).random((*ids.shape, 64), np.float32)
        return rows

    operands = {}
    for at, ids in enumerate(np.random.default_rng(1).integers(TABLE_ROWS, size=(tables, 128, 50))):
        operands |= {f"t{at}": Operand((TABLE_ROWS, 64), functools.partial(table, ids)), f"i{at}": ids}
    return Workload(
        f"{tables}LUT",
        both(f"lut{tables}"),
        operands,
        lambda *all: [F.embedding_bag(ids, table, mode="sum") for table, ids in zip(all[::2], all[1::2], strict=True)],
        [
            each
            for at in range(tables)
            for each in (node("Gather", f"t{at} i{at}", f"g{at}"), node("ReduceSum", f"g{at} one", f"y{at}", keepdims=0))
        ],
        constants={"one": np.array([1])},
        read=tables * 128 * 50 * (64 * 4 + 8),
    )


def mlp1(batch: int, inputs: int, outputs: int) -> Workload:
    shapes = {"w": (inputs, outputs), "wb": (outputs,), "x": (batch, inputs)}
    nodes = [node("Gemm", "x w wb", "sums"), node("Relu", "sums", "y0")]
    name, flops = f"MLP1 {batch}×{inputs}×{outputs}", 2 * batch * inputs * outputs
    return Workload(name, both("mlp1"), shapes, lambda w, b, x: b.addmm(x, w).relu_(), nodes, flops=flops)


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
    flops = 2 * batch * sum(map(math.prod, itertools.pairwise(widths)))
    return Workload("MLP3", both("mlp3"), shapes | {"x": (batch, widths[0])}, in_pytorch, nodes, flops=flops)


def kronecker(*sizes: int) -> Workload:
    return Workload(
        f"Kronecker {'×'.join(map(str, sizes))}",
        both("kronecker"),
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
        flops=2 * 256 * sum(math.prod(sizes[: 3 - at]) * 16 ** (at + 1) for at in range(3)),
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
    reshaped, flops = {"wr": (32, 32, 1), "ws": (256, 32, 1)}, 2 * 4000 * sum(map(math.prod, weights.values()))
    return Workload(f"WaveNet, dilation {gap}", both("wavenet"), shapes, in_pytorch, nodes, reshaped, flops=flops)


def group_norm(batch: int, size: int) -> Workload:
    return Workload(
        f"group norm {batch}×512×{size}×{size}",
        both("group_norm"),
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
    return Workload(f"moments {rows}×{length}", both("moments"), {"x": (rows, length)}, in_pytorch, nodes, constants=constants)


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


if __name__ == "__main__":
    heading = "Comprehension | Built-in ops | PyTorch | ONNX Runtime | Gain | Of the limit"
    for work, found in measure_all(WORKLOADS, __doc__, heading, '#include "comprehensions.hpp"\n'):
        share = limit(work.flops, found.read, found.written) / found.own[0]
        print(f"| {work.name} | {found.cells()} | {share:.0%} |", flush=True)
