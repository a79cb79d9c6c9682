"""Times attention and the example models beside ONNX Runtime, after checking that the answers agree.

    ./run compare models && build/peers/bin/python tests/bench/networks.py [--only REGEX] [--threads 1 2]

weft runs a session whose extents are symbols, but for resnet18_constant and the sides in resnet18_int8.
 ONNX Runtime has all its graph optimisations, and is told each extent.
Times are microseconds, the best of many. Generation takes turns with a plain loop that reads as many bytes as it does,
and their times are medians.
"""

import argparse
import ctypes
import functools
import multiprocessing
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from building import ROOT, aligned
from timing import best_times, repeating

sys.path.append(str(ROOT / "examples" / "models"))
from launch import REPOSITORIES, fetch

FOLDER = ROOT / "build" / "bench" / "networks"
SIZES = {
    # Heads, length, depth and whether it is causal.
    "attention": [(12, 512, 64, 0), (12, 512, 64, 1), (12, 128, 32, 0), (16, 197, 64, 0), (8, 2048, 64, 0)],
    "resnet18": [(1, 224), (8, 224), (1, 160), (1, 299)],  # batch and side
    "resnet18_constant": [(1, 224)],
    "resnet18_int8": [(1, 224), (8, 224)],
    "minilm": [(1, 128), (1, 16), (1, 77), (1, 512), (8, 64)],  # batch and length
    "gpt2": [(50,), (500,)],  # position
    "gpt2_int8": [(50,), (500,)],
}
GPT2_WEIGHTS = (6 * 12 * 768 + 50257) * 768


@functools.cache
def inputs(model: str, sizes: tuple) -> dict:
    rng = np.random.default_rng(1)
    if model == "attention":
        return {"x": aligned(rng.standard_normal((3, *sizes[:3]), np.float32))}
    if model.startswith("resnet18"):
        return {"x": aligned(rng.standard_normal((sizes[0], 3, sizes[1], sizes[1]), np.float32))}
    return {"x": aligned(rng.integers(1000, 20000, sizes))}


def export(model: str, file: Path) -> None:
    """Writes a model as ONNX, with PyTorch's exporter and ONNX Runtime's quantizer."""
    import timm
    import torch
    from onnxruntime import quantization
    from transformers import AutoModel

    class MiniLM(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = AutoModel.from_pretrained(REPOSITORIES["minilm"], attn_implementation="eager")

        def forward(self, x):
            states = self.encoder(x, (x != 0).long()).last_hidden_state
            return torch.nn.functional.normalize((states * (x != 0)[..., None]).sum(1))

    class Samples(quantization.CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    if model == "resnet18_int8":
        samples = iter([inputs(model, (1, 224))])
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(exported("resnet18"), file, Samples(), per_channel=True, activation_type=unsigned)
        return
    if model == "minilm":
        network, axes = MiniLM(), {0: "n0", 1: "n1"}
    else:
        network, axes = timm.create_model(f"hf-hub:{REPOSITORIES[model]}", pretrained=True), {0: "n0", 2: "n2", 3: "n3"}
    example = torch.tensor(inputs(model, (2, 64))["x"])
    torch.onnx.export(network.eval(), (example,), file, input_names=["x"], dynamic_shapes=[axes], external_data=False)


def exported(model: str) -> Path:
    model = model.removesuffix("_constant")
    file = FOLDER / f"{model}.onnx"
    if not file.exists():
        export(model, file)
    return file


def attention_graphs(sizes: tuple) -> dict:
    """The formula, and ONNX Runtime's own fused op, which takes the heads side by side."""
    from onnx import helper, numpy_helper

    heads, length, depth, causal = sizes
    node = helper.make_node
    formula = [
        node("Transpose", ["k"], ["keys"], perm=[0, 2, 1]),
        node("MatMul", ["q", "keys"], ["products"]),
        node("Mul", ["products", "scale"], ["scores"]),
        *[node("Add", ["scores", "mask"], ["masked"])] * causal,
        node("Softmax", ["masked" if causal else "scores"], ["weights"]),
        node("MatMul", ["weights", "v"], ["y"]),
    ]
    constants = {"scale": np.float32(depth**-0.5)}
    if causal:
        constants["mask"] = np.triu(np.full((length, length), -np.inf, np.float32), 1)
    fused = node(
        "MultiHeadAttention", list("qkv"), ["y"], "", None, "com.microsoft", num_heads=heads, unidirectional=causal
    )

    def graph(nodes, shape, values):
        ends = [[helper.make_tensor_value_info(name, 1, shape) for name in names] for names in ("qkv", "y")]
        tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in values.items()]
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(
            helper.make_graph(nodes, "attention", *ends, tensors), opset_imports=opsets, ir_version=8
        )
        return model.SerializeToString()

    return {"formula": graph(formula, sizes[:3], constants), "fused": graph([fused], (1, length, heads * depth), {})}


def in_onnxruntime(graph, feeds: dict, threads: int):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    for axis, extent in enumerate(next(iter(feeds.values())).shape):
        options.add_free_dimension_override_by_name(f"n{axis}", extent)
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)[0]


def library(model: str) -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(FOLDER / f"{model}.so"))
    loaded.run.restype = ctypes.POINTER(ctypes.c_float)
    return loaded


def in_weft(model: str, sizes: tuple, x: np.ndarray, threads: int):
    file = "" if model == "attention" else fetch(model.split("_")[0]) / "model.safetensors"
    own = library(model)
    own.prepare(os.fsencode(file), x.ctypes, np.array(sizes, np.int64).ctypes, threads)
    return own.run


def beside_onnxruntime(model: str, sizes: tuple, threads: int, seconds: float) -> str:
    x = inputs(model, sizes)["x"]
    runs = {"weft": in_weft(model, sizes, x, threads)}
    if model == "attention":
        graphs = attention_graphs(sizes)
        side_by_side = aligned(x.transpose(0, 2, 1, 3)).reshape(3, 1, sizes[1], -1)
        runs["ONNX Runtime"] = in_onnxruntime(graphs["formula"], dict(zip("qkv", x, strict=True)), threads)
        runs["its fused op"] = in_onnxruntime(graphs["fused"], dict(zip("qkv", side_by_side, strict=True)), threads)
    else:
        runs["ONNX Runtime"] = in_onnxruntime(exported(model), {"x": x}, threads)
    expected = runs["ONNX Runtime"]()
    error = np.linalg.norm(np.ctypeslib.as_array(runs["weft"](), expected.shape) - expected) / np.linalg.norm(expected)
    if not error < (0.1 if model.endswith("int8") else 1e-4):
        sys.exit(f"{model} {sizes}: the answers differ by {error}")
    times = best_times({name: repeating(run) for name, run in runs.items()}, seconds, threads)
    return ", ".join(f"{name} {taken:.0f} ({taken / times['weft']:.2f})" for name, taken in times.items())


def beside_memory(model: str, sizes: tuple, threads: int, seconds: float) -> str:
    x = inputs(model, (1,))["x"]
    weight_bytes = GPT2_WEIGHTS * (1 if model.endswith("int8") else 4)
    cache_bytes = 6 * 2 * (sizes[0] + 1) * 768 * 4
    memory = aligned(np.ones((weight_bytes + cache_bytes) // 4, np.int32))
    read = library(model).read_memory
    runs = {n: lambda n=n: read(memory.ctypes, ctypes.c_int64(memory.size), n, threads) for n in (1, 2, 3, 4, 8)}
    step = in_weft(model, sizes, x, threads)

    def timed(run) -> float:
        start = time.perf_counter()
        run()
        return 1e6 * (time.perf_counter() - start)

    # Taking turns, both meet the same load on the machine, and neither finds its own bytes in the cache.
    pairs = {n: [] for n in runs}
    end = time.perf_counter() + 4 * seconds
    while time.perf_counter() < end:
        for n, run in runs.items():
            pairs[n].append((timed(step), timed(run)))
    fastest = np.array(min(pairs.values(), key=lambda times: np.median(times, axis=0)[1]))
    (own, reading), share = np.median(fastest, axis=0), np.median(fastest[:, 1] / fastest[:, 0])
    return f"weft {own:.0f}, reading {memory.nbytes / 1e6:.0f} MB {reading:.0f} ({share:.0%})"


def start_up(model: str, peer: str) -> str:
    """In a new process: the time to the first result, and how far the peak of memory rises."""

    def megabytes(name: str) -> float:
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    sizes = SIZES[model][0]
    x = inputs(model, sizes)["x"]
    before, start = megabytes("VmRSS"), time.perf_counter()
    run = in_weft(model, sizes, x, 1) if peer == "weft" else in_onnxruntime(exported(model), {"x": x}, 1)
    if peer != "weft":
        run()
    taken = time.perf_counter() - start
    return f"{peer} {1e3 * taken:.0f} ms, peak {megabytes('VmHWM') - before:.0f} MB, then {megabytes('VmRSS') - before:.0f} MB"


def build(model: str, flags: list[str]) -> None:
    includes = [f"-I{ROOT / 'include'}", f"-I{ROOT / 'examples'}", "-isystem", "/usr/include/eigen3"]
    options = ["-std=c++20", "-fopenmp", "-shared", "-fPIC", "-fvisibility-inlines-hidden", f"-D{model.upper()}"]
    source = Path(__file__).with_name("networks") / "library.cpp"
    command = [os.environ.get("CXX", "g++"), source, *options, *includes, *flags, "-o", FOLDER / f"{model}.so"]
    subprocess.run(command, check=True)
    if model.startswith(("resnet18", "minilm")):
        exported(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the models' names")
    parser.add_argument("--rows", type=int, nargs="*", help="which of each model's sizes, from 0")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument(
        "--flags", default="-O2 -march=native", help="the compiler's; with -DPROFILE, profiles are printed"
    )
    parser.add_argument("--seconds", type=float, default=0.6, help="for each figure")
    parser.add_argument("--steps", nargs="+", choices=["build", "time", "start"], default=["build", "time", "start"])
    options = parser.parse_args()

    FOLDER.mkdir(parents=True, exist_ok=True)
    for model in (name for name in SIZES if re.search(options.only, name)):
        if "build" in options.steps:
            build(model, shlex.split(options.flags))
        beside = beside_memory if model.startswith("gpt2") else beside_onnxruntime
        for row, sizes in enumerate(SIZES[model] if "time" in options.steps else []):
            for threads in options.threads if options.rows is None or row in options.rows else []:
                print(f"{model} {sizes} on {threads}: {beside(model, sizes, threads, options.seconds)}", flush=True)
                if "-DPROFILE" in options.flags:
                    library(model).print_profile()
        for peer in ["weft"] if model.startswith("gpt2") else ["weft", "ONNX Runtime"]:
            if "start" in options.steps and model not in ("attention", "resnet18_int8"):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    print(f"{model} starts: {pool.submit(start_up, model, peer).result()}", flush=True)


if __name__ == "__main__":
    main()
