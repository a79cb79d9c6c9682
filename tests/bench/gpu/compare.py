"""Times weft's CUDA back end beside PyTorch, after checking that the answers agree.

    compare.py LIBRARY [--only REGEX] [--small]

A time is the median microseconds of one call in a loop. PyTorch's is the best of eager, compiled, and each of those
in a CUDA graph, with TF32 off. With --small the shapes are tiny and PyTorch runs on the CPU, which checks a library
that was built for the stand-in device; those times mean nothing.
"""

import argparse
import ctypes
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from safetensors.torch import save_file

# Compiling stops here, so that the whole command ends within ten minutes.
COMPILE_UNTIL = time.monotonic() + 300


class Array(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("extents", ctypes.c_int64 * 8)]


class Request(ctypes.Structure):
    _fields_ = [
        ("operands", ctypes.POINTER(Array)),
        ("result", ctypes.c_void_p),
        ("weights", ctypes.c_char_p),
        ("calls", ctypes.c_int),
    ]


@dataclass
class Row:
    workload: str
    formula: Callable
    operands: list[torch.Tensor]
    model: torch.nn.Module | None = None


def blur(x):
    rows = (x[..., :-2] + x[..., 1:-1] + x[..., 2:]) * (1 / 3)
    return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) * (1 / 3)


def mlp3(x, *layers):
    for weight, bias in zip(layers[::2], layers[1::2], strict=True):
        x = F.relu(F.linear(x, weight, bias))
    return x


def wavenet(x, filter, gate, residual, skip):
    padded = F.pad(x, (1, 0))
    u = torch.tanh(F.conv1d(padded, filter)) * torch.sigmoid(F.conv1d(padded, gate))
    return torch.cat([x + residual @ u, skip @ u], 1)


def gated(wf, bf, wg, bg, wr, br, ws, bs, x):
    padded = F.pad(x, (1, 0))
    u = torch.tanh(F.conv1d(padded, wf, bf)) * torch.sigmoid(F.conv1d(padded, wg, bg))
    return torch.cat([x + wr @ u + br[:, None], ws @ u + bs[:, None]], 1)


def rows(small: bool) -> Iterator[Row]:
    def n(extent: int, tiny: int = 5) -> int:
        return tiny if small else extent

    def floats(*shapes, dtype=torch.float32):
        return [torch.randn(shape, dtype=dtype) for shape in shapes]

    yield Row("gelu", lambda x, b: F.gelu(x + b), floats((n(16384), 4096), (4096,)))
    for shape in (n(16384), 4096), (n(1048576), 32):
        yield Row("softmax", lambda x: F.softmax(x, -1), floats(shape))
    shapes = [(n(32768), 1024)] * 2 + [(1024,)] * 2
    yield Row("layer_norm", lambda x, r, g, b: F.layer_norm(x + r, (1024,), g, b), floats(*shapes))
    yield Row("z_score", lambda x: (x - x.mean(0)) / x.std(0, correction=0), floats((n(2097152), 24)))
    yield Row("blur", blur, floats((n(16), n(2160), n(3840))))
    points = [(x * 8).round() for x in floats((n(1048576), 8), (32, 8))]  # so that no rounding breaks a tie
    yield Row("nearest_centroid", lambda x, c: ((x[:, None] - c) ** 2).sum(2).argmin(1), points)
    shapes = [(n(32, 1), 512, n(48), n(48)), (512,), (512,)]
    yield Row("group_norm", lambda x, g, b: F.group_norm(x, 32, g, b), floats(*shapes))
    yield Row("batched", lambda x, y: x @ y.mT, floats(*[(n(500), 26, 72)] * 2))
    shapes = [(n(32, 1), 128, n(56), n(56)), (128, 4, 3, 3), (128,)]
    yield Row("grouped_conv", lambda x, w, b: F.conv2d(x, w, b, groups=32), floats(*shapes))
    tables = floats(*[(n(10**6), 64)] * 2)
    operands = [each for table in tables for each in (table, torch.randint(len(table), (n(128), 50)))]
    yield Row("lookup_tables", lambda a, i, b, j: a[i].sum(1) + b[j].sum(1), operands)
    yield Row("mlp3", mlp3, floats((n(128), 128), (64, 128), (64,), (32, 64), (32,), (2, 32), (2,)))
    shapes = [(n(256, 1), 32, 32, 32)] + [(16, 32)] * 3
    yield Row("kronecker", lambda *x: torch.einsum("mijk,ai,bj,ck->mabc", *x), floats(*shapes))
    yield Row("wavenet", wavenet, floats((1, 32, n(4000)), (32, 32, 2), (32, 32, 2), (32, 32), (256, 32)))
    yield Row("tc_tmm", lambda w, x: F.linear(x, w), floats((n(1024), 1024), (n(128), 1024)))
    yield Row("tc_tbmm", lambda x, y: x @ y.mT, floats(*[(n(500), 26, 72)] * 2))
    yield Row(
        "tc_group_conv",
        lambda w, b, x: F.conv2d(x.flatten(1, 2), w.flatten(0, 1), b.flatten(), groups=32),
        floats((32, 4, 4, 3, 3), (32, 4), (n(32, 1), 32, 4, n(56), n(56))),
    )
    yield Row("tc_lut2", lambda a, i, b, j: a[i].sum(1) + b[j].sum(1), operands)
    yield Row("tc_mlp1", lambda w, b, x: F.relu(x @ w + b), floats((2000, 128), (128,), (n(128), 2000)))
    shapes = [(64, 128), (64,), (32, 64), (32,), (2, 32), (2,), (n(128), 128)]
    yield Row("tc_mlp3", lambda *x: mlp3(x[-1], *x[:-1]), floats(*shapes))
    shapes = [(16, 32)] * 3 + [(n(256, 1), 32, 32, 32)]
    yield Row("tc_kronecker", lambda *x: torch.einsum("mijk,ai,bj,ck->mabc", x[-1], *x[:-1]), floats(*shapes))
    shapes = [(32, 32, 2), (32,)] * 2 + [(32, 32), (32,), (256, 32), (256,), (1, 32, n(4000))]
    yield Row("tc_wavenet", gated, floats(*shapes))
    shapes = [(32, 16), (32, 16), (n(32, 1), 32, 16, n(48), n(48))]
    yield Row("tc_group_norm", lambda g, b, x: F.group_norm(x.flatten(1, 2), 32, g.view(-1), b.view(-1)), floats(*shapes))
    yield Row("tc_moments", lambda x: sum(torch.var_mean(x, 1, correction=0)), floats((n(1024), n(36864))))
    square = [(n(4096, 260), n(4096, 260))] * 2
    yield Row("matmul", torch.matmul, floats(*square))
    yield Row("matmul_bf16", torch.matmul, floats(*square, dtype=torch.bfloat16))
    heads = floats(*[(n(8, 1), n(12, 2), n(1024), 64)] * 3, dtype=torch.bfloat16)
    yield Row("attention", lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), heads)

    import timm
    from transformers import BertConfig, BertModel

    resnet = timm.create_model("resnet18", zero_init_last=False).eval()
    yield Row("resnet18", resnet, floats((1, 3, n(224, 32), n(224, 32))), resnet)
    bert = BertModel(BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)).eval()
    ids = torch.randint(30522, (1, n(128)))

    def embed(ids, _):  # The mask is all true, and reading it would keep PyTorch from recording a graph.
        return F.normalize(bert(ids).last_hidden_state.sum(1))

    yield Row("minilm", embed, [ids, torch.ones_like(ids, dtype=torch.bool)], bert)


def loop_time(call: Callable, calls: int) -> float:
    times = []
    for _ in range(7):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls * 1e6)
    return statistics.median(times)


def pytorch_time(formula: Callable, operands: list[torch.Tensor], calls: int) -> tuple[float, str]:
    forms = {"eager": formula}
    if time.monotonic() < COMPILE_UNTIL:
        forms["compiled"] = torch.compile(formula, dynamic=False)
    times = []
    for name, form in forms.items():
        times.append((loop_time(lambda form=form: form(*operands), calls), name))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            form(*operands)
        times.append((loop_time(graph.replay, calls), name + ", graph"))
    best, how = min(times)
    return best, how + ("" if "compiled" in forms else " (not compiled)")


def weft_time(library: ctypes.CDLL, row: Row, result: torch.Tensor, calls: int) -> float:
    with tempfile.NamedTemporaryFile(suffix=".safetensors") as weights:
        if row.model:
            save_file(row.model.state_dict(), weights.name)
        arrays = (Array * len(row.operands))(*(Array(x.data_ptr(), tuple(x.shape)) for x in row.operands))
        function = library["time_" + row.workload]
        function.restype = ctypes.c_double
        return function(ctypes.byref(Request(arrays, result.data_ptr(), weights.name.encode(), calls)))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library")
    parser.add_argument("--only", default="")
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    library = ctypes.CDLL(options.library)
    device, calls = ("cpu", 1) if options.small else ("cuda", 50)
    torch.manual_seed(1)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    print("the stand-in device" if options.small else torch.cuda.get_device_name())
    print("| Workload | Shape | Error | weft | PyTorch | Its best form | Gain |\n|---|---|--:|--:|--:|---|--:|")
    gains, wrong = [], []
    for row in rows(options.small):
        if not re.search(options.only, row.workload):
            continue
        if row.model:
            row.model.to(device)
        operands = [x.to(device) for x in row.operands]
        expected = row.formula(*operands).cpu()
        result = torch.zeros(expected.shape, dtype=expected.dtype)
        own = weft_time(library, row, result, calls)
        error = float((result.double() - expected.double()).abs().max() / expected.double().abs().max())
        if own < 0 or not error <= (2**-6 if expected.dtype == torch.bfloat16 else 1e-4):
            wrong.append(row.workload)
        peer, how = (own, "not timed") if options.small else pytorch_time(row.formula, operands, calls)
        gains.append(abs(peer / own))
        shape = " × ".join(map(str, row.operands[0].shape))
        print(f"| {row.workload} | {shape} | {error:.0e} | {own:.1f} | {peer:.1f} | {how} | {gains[-1]:.2f} |", flush=True)
    print(f"Geometric mean: {statistics.geometric_mean(gains):.2f}")
    sys.exit("the answers differ: " + ", ".join(wrong) if wrong else 0)


if __name__ == "__main__":
    main()
