"""Times bound convolutions beside ONNX Runtime and PyTorch, on one thread, after checking that the answers agree.

    ./run compare && build/peers/bin/python tests/bench/convolutions.py [--only REGEX] [--symbolic]

Each layer is convolution, bias and activation. weft reads and writes NHWC, and then NCHW. ONNX Runtime has only NCHW;
PyTorch is given both, and the faster counts. Times are microseconds, the best of many, with the call from Python.
"""

import argparse
import ctypes
import os
import re
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
LAYOUTS = ("nhwc", "nchw")


@dataclass(frozen=True)
class Layer:
    name: str
    channels: int
    filters: int
    size: int
    taps: int = 3
    stride: int = 1
    groups: int = 1
    relu6: bool = False

    @property
    def pad(self) -> int:
        return self.taps // 2

    def __str__(self) -> str:
        return f"{self.name} {self.channels}->{self.filters} {self.size}x{self.size}"

    def operands(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """NCHW data, OIHW weights and the bias."""
        random = np.random.default_rng(1)
        x = random.standard_normal((1, self.channels, self.size, self.size), np.float32)
        w = random.standard_normal((self.filters, self.channels // self.groups, self.taps, self.taps), np.float32)
        return x, w / np.float32(np.sqrt(w[0].size)), random.standard_normal(self.filters, np.float32)

    def expected(self) -> np.ndarray:
        x, w, b = (operand.astype(np.float64) for operand in self.operands())
        padded = np.pad(x[0], [(0, 0), (self.pad, self.pad), (self.pad, self.pad)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (1, 2))[:, :: self.stride, :: self.stride]
        rows = windows.transpose(0, 3, 4, 1, 2).reshape(self.groups, w[0].size, -1)
        sums = (w.reshape(self.groups, -1, w[0].size) @ rows).reshape(1, self.filters, *windows.shape[1:3])
        return np.clip(sums + b[:, None, None], 0, 6 if self.relu6 else None)


LAYERS = [
    Layer("resnet 7x7/2", 3, 64, 224, taps=7, stride=2),
    Layer("resnet 3x3", 64, 64, 56),
    Layer("resnet 3x3", 128, 128, 28),
    Layer("resnet 3x3", 256, 256, 14),
    Layer("resnet 3x3", 512, 512, 7),
    Layer("resnet 3x3/2", 64, 128, 56, stride=2),
    Layer("resnet 3x3/2", 128, 256, 28, stride=2),
    Layer("resnet 3x3/2", 256, 512, 14, stride=2),
    Layer("resnet 1x1/2", 64, 128, 56, taps=1, stride=2),
    Layer("resnet 1x1/2", 128, 256, 28, taps=1, stride=2),
    Layer("resnet 1x1/2", 256, 512, 14, taps=1, stride=2),
    Layer("1x1", 64, 256, 56, taps=1),
    Layer("1x1", 256, 64, 56, taps=1),
    Layer("1x1", 256, 128, 64, taps=1),
    Layer("depthwise 3x3", 96, 96, 56, groups=96, relu6=True),
    Layer("depthwise 3x3/2", 144, 144, 56, stride=2, groups=144, relu6=True),
    Layer("depthwise 7x7", 192, 192, 28, taps=7, groups=192),
    Layer("32 groups 3x3", 128, 128, 56, groups=32),
    Layer("4 groups 3x3", 128, 128, 28, groups=4),
    Layer("odd 3x3", 37, 53, 45),
    Layer("odd 5x5", 19, 23, 31, taps=5),
    Layer("blur 3x3", 1, 1, 512),
]

PRELUDE = """#include <weft/weft.hpp>
using namespace weft;
[[maybe_unused]] constexpr auto N = sym<"N">;
[[maybe_unused]] constexpr auto H = sym<"H">;
[[maybe_unused]] constexpr auto W = sym<"W">;
"""


def entry_point(number: int, layer: Layer, layout: str, symbolic: bool) -> str:
    """C++ for a function that binds the weights when it is first called, and runs the layer."""
    batch, image = ("N", "H, W") if symbolic else ("1", f"{layer.size}, {layer.size}")
    dims = f"{batch}, {image}, {layer.channels}" if layout == "nhwc" else f"{batch}, {layer.channels}, {image}"
    attributes = f"strides<{layer.stride}>, padding<{layer.pad}>, groups<{layer.groups}>"
    sums = f"conv2d(x, w, b, {attributes}{', nhwc' if layout == 'nhwc' else ''})"
    return f"""
extern "C" const float* {layout}_{number}(const float* data, const float* weights, const float* bias) {{
  static constexpr auto layer = fn([](auto w, auto b, auto x) {{
    return {f"clip({sums}, 0, 6)" if layer.relu6 else f"relu({sums})"};
  }});
  static const auto model = layer.bind(
      View<const float, {layer.filters}, {layer.channels // layer.groups}, {layer.taps}, {layer.taps}>(weights),
      View<const float, {layer.filters}>(bias));
  const View<const float, {dims}> x(data{f", 1, {layer.size}, {layer.size}" if symbolic else ""});
  static Tensor y = model(x);
  y = model(x);
  return y.data();
}}
"""


def build(library: Path, text: str, flags: str) -> None:
    library.parent.mkdir(parents=True, exist_ok=True)
    source = library.with_suffix(".cpp")
    source.write_text(text)
    includes = [f"-I{ROOT / 'include'}", "-isystem", "/usr/include/eigen3"]
    options = ["-std=c++20", "-shared", "-fPIC", "-fvisibility-inlines-hidden", *includes, *shlex.split(flags)]
    subprocess.run([os.environ.get("CXX", "g++"), source, *options, "-o", library], check=True)


def aligned(array: np.ndarray) -> np.ndarray:
    """A row-major copy that starts on a cache line, as the tensors of all three libraries do."""
    room = np.empty(array.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


# Each of these gives a function to time, and its result as NCHW.


def in_weft(function, layer: Layer, layout: str, shape: tuple):
    x, w, b = layer.operands()
    order = (0, 2, 3, 1) if layout == "nhwc" else (0, 1, 2, 3)
    pointers = [aligned(array).ctypes.data_as(ctypes.c_void_p) for array in (x.transpose(order), w, b)]
    function.restype = ctypes.POINTER(ctypes.c_float)
    result = np.ctypeslib.as_array(function(*pointers), [shape[axis] for axis in order])
    return lambda: function(*pointers), result.transpose(np.argsort(order))


def onnxruntime_model(nodes: list, constants: dict, x: np.ndarray, shape: tuple):
    """The nodes go from "x" to "y", which have the same element type."""
    y = aligned(np.zeros(shape, x.dtype))
    return onnxruntime_graph(nodes, constants, {"x": aligned(x)}, {"y": y}), y


def onnxruntime_graph(nodes: list, constants: dict, inputs: dict, outputs: dict):
    """Gives a function that reads the arrays `inputs` and writes the arrays `outputs`, and has been called once."""
    import onnxruntime
    from onnx import helper, numpy_helper

    ends = [
        [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape) for name, a in end.items()]
        for end in (inputs, outputs)
    ]
    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(helper.make_graph(nodes, "layer", *ends, weights), opset_imports=opsets, ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    for name, x in inputs.items():
        binding.bind_cpu_input(name, x)
    for name, y in outputs.items():
        binding.bind_output(name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    return lambda kept=(inputs, outputs): session.run_with_iobinding(binding)


def in_onnxruntime(layer: Layer, shape: tuple):
    from onnx import helper

    x, w, b = layer.operands()
    constants = {"w": w, "b": b} | ({"low": np.float32(0), "high": np.float32(6)} if layer.relu6 else {})
    attributes = {"strides": [layer.stride] * 2, "pads": [layer.pad] * 4, "group": layer.groups}
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["sums"], **attributes),
        helper.make_node(*(("Clip", ["sums", "low", "high"]) if layer.relu6 else ("Relu", ["sums"])), ["y"]),
    ]
    return onnxruntime_model(nodes, constants, x, shape)


def in_pytorch(layer: Layer, layout: str):
    import torch

    torch.set_num_threads(1)
    form = torch.channels_last if layout == "nhwc" else torch.contiguous_format
    x, w, b = (torch.tensor(operand) for operand in layer.operands())
    x, w = x.contiguous(memory_format=form), w.contiguous(memory_format=form)

    def run():
        sums = torch.conv2d(x, w, b, layer.stride, layer.pad, 1, layer.groups)
        return sums.clamp_(0, 6) if layer.relu6 else sums.relu_()

    return run, run().numpy()


def best_times(runs: dict, seconds: float) -> dict:
    """Takes turns, so that a slow spell of the machine falls on all alike."""
    best = dict.fromkeys(runs, np.inf)
    for _ in range(3):
        for name, run in runs.items():
            end = time.perf_counter() + seconds / 3
            while (start := time.perf_counter()) < end:
                run()
                best[name] = min(best[name], 1e6 * (time.perf_counter() - start))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the layers' names")
    parser.add_argument("--symbolic", action="store_true", help="make the batch, the height and the width symbols")
    parser.add_argument("--peers", nargs="*", choices=["onnxruntime", "pytorch"], default=["onnxruntime", "pytorch"])
    parser.add_argument("--flags", default="-O2 -march=native", help="the compiler's")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each figure")
    parser.add_argument("--step", choices=["build", "time"], help="only build, or only time what was built")
    options = parser.parse_args()

    layers = {number: layer for number, layer in enumerate(LAYERS) if re.search(options.only, str(layer))}
    path = ROOT / "build" / "bench" / f"convolutions{'_symbolic' if options.symbolic else ''}.so"
    if options.step != "time":
        entries = [entry_point(*numbered, layout, options.symbolic) for numbered in layers.items() for layout in LAYOUTS]
        build(path, PRELUDE + "".join(entries), options.flags)
    if options.step == "build":
        return
    library = ctypes.CDLL(str(path))

    columns = ["Layer", "weft NHWC", "weft NCHW", *options.peers, *["NHWC gain", "NCHW gain"] * bool(options.peers)]
    print("| " + " | ".join([*columns, "weft's L2 error"]) + " |\n" + "|---" * (len(columns) + 1) + "|")
    for number, layer in layers.items():
        expected = layer.expected()
        ways = {("weft", form): in_weft(library[f"{form}_{number}"], layer, form, expected.shape) for form in LAYOUTS}
        if "onnxruntime" in options.peers:
            ways["onnxruntime", "nchw"] = in_onnxruntime(layer, expected.shape)
        if "pytorch" in options.peers:
            ways |= {("pytorch", form): in_pytorch(layer, form) for form in LAYOUTS}
        errors = {way: np.linalg.norm(result - expected) / np.linalg.norm(expected) for way, (_, result) in ways.items()}
        if wrong := {way: error for way, error in errors.items() if not error < 3e-6}:
            sys.exit(f"{layer}: wrong answers, with these relative L2 errors: {wrong}")
        times = best_times({way: run for way, (run, _) in ways.items()}, options.seconds)
        own = [times["weft", form] for form in LAYOUTS]
        peers = [min(taken for way, taken in times.items() if way[0] == peer) for peer in options.peers]
        gains = [f"{min(peers) / taken:.2f}" for taken in own if peers]
        cells = [str(layer), *(f"{taken:.0f}" for taken in own + peers), *gains, f"{errors['weft', 'nhwc']:.0e}"]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
