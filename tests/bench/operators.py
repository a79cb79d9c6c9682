"""Times einsum, the recurrent layers, cross_entropy and linalg beside PyTorch and ONNX Runtime, on one thread.

    ./run compare && build/peers/bin/python tests/bench/operators.py [--only REGEX]

Every answer is first checked against PyTorch's. Weights are bound, and weft runs a session. Times are in microseconds.
"""

import numpy as np
import torch
from workloads import Workload, measure_all, node


def formula(text: str, operands: dict) -> list[str]:
    return [f"fn([]({', '.join(f'auto {name}' for name in operands)}) {{ return {text}; }})"]


def floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def einsum(equation: str, *shapes: tuple) -> Workload:
    operands = {f"a{number}": shape for number, shape in enumerate(shapes)}
    return Workload(
        f"einsum {equation} {', '.join('×'.join(map(str, shape)) for shape in shapes)}",
        formula(f'einsum<"{equation}">({", ".join(operands)})', operands),
        operands,
        lambda *all: torch.einsum(equation, *all),
        [node("Einsum", " ".join(operands), "y0", equation=equation)],
    )


def recurrent(kind: str, steps: int, batch: int, width: int, units: int) -> Workload:
    layer = getattr(torch.nn, kind)(width, units).requires_grad_(False)
    weights = [value.numpy() for value in layer.state_dict().values()]
    order = [1, 0, 2] if kind == "GRU" else [0, 3, 1, 2]  # ONNX's gates
    w, r, *biases = (np.concatenate([np.split(each, len(order))[gate] for gate in order])[None] for each in weights)
    own = {"linear_before_reset": 1} if kind == "GRU" else {}
    operands = {f"w{number}": each for number, each in enumerate(weights)}
    operands |= {"h": np.zeros((batch, units), np.float32), "x": floats(steps, batch, width)}
    return Workload(
        f"{kind.lower()} {steps} steps, batch {batch}, {width}→{units}",
        formula(f"std::get<0>({kind.lower()}(x, {'h, ' * (len(order) - 2)}w0, w1, w2, w3))", operands),
        operands,
        lambda *all: layer(all[-1])[0],
        [node(kind, "x w r b", "all", hidden_size=units, **own), node("Squeeze", "all axes", "y0")],
        constants={"w": w, "r": r, "b": np.concatenate(biases, 1), "axes": np.array([1])},
    )


def cross_entropy(samples: int, classes: int) -> Workload:
    operands = {"x": floats(samples, classes), "labels": np.arange(samples) % classes}
    return Workload(
        f"cross_entropy {samples}×{classes}",
        formula("cross_entropy(x, labels)", operands),
        operands,
        torch.nn.functional.cross_entropy,
        [node("SoftmaxCrossEntropyLoss", "x labels", "y0")],
    )


def linalg(name: str, *shape: int) -> Workload:
    """Of several results, the one without free signs is kept."""
    x = floats(*shape, shape[-1])
    x = x @ x.mT / shape[-1] + np.eye(shape[-1], dtype=np.float32)
    operands = {"x": x} | ({"b": floats(shape[-1])} if name == "solve" else {})
    text, theirs = f"linalg::{name}({', '.join(operands)})", getattr(torch.linalg, name.replace("inverse", "inv"))
    which = {"eigh": 0, "qr": 1, "svd": 1}.get(name)
    return Workload(
        f"{name} {'×'.join(map(str, x.shape))}",
        formula(text if which is None else f"abs(std::get<{which}>({text}))", operands),
        operands,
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


if __name__ == "__main__":
    for work, found in measure_all(WORKLOADS, __doc__, "weft | PyTorch | ONNX Runtime | Gain"):
        print(f"| {work.name} | {found.cells()} |", flush=True)
