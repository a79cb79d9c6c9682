"""Times bound int8 convolutions beside ONNX Runtime's QLinearConv and weft's `float`, on one thread.

    ./run compare && build/peers/bin/python tests/bench/quantized_convolutions.py [--only REGEX]

Each layer is convolution, bias and requantization per channel, from `uint8_t` to `uint8_t` with `int8_t`
weights. All are NHWC, and the two int8 answers must be equal. Times are as in convolutions.py.
"""

import argparse
import ctypes
import re
import sys

import numpy as np
from convolutions import (
    LAYERS,
    PRELUDE,
    ROOT,
    Layer,
    aligned,
    best_times,
    build,
    entry_point,
    in_weft,
    onnxruntime_model,
)

ZERO_POINT = 3
# How often ResNet-18 has the layers that it repeats.
REPEATS = {
    "resnet 3x3 64->64 56x56": 4,
    "resnet 3x3 128->128 28x28": 3,
    "resnet 3x3 256->256 14x14": 3,
    "resnet 3x3 512->512 7x7": 3,
}


def operands(layer: Layer) -> list[np.ndarray]:
    """NHWC data, OIHW weights, the bias, and scales that spread the results over their range."""
    random = np.random.default_rng(1)
    x = random.integers(0, 256, (1, layer.size, layer.size, layer.channels), np.uint8)
    # Without VNNI, ONNX Runtime's sums saturate on weights of more than 7 bits.
    w = random.integers(-63, 64, (layer.filters, layer.channels // layer.groups, layer.taps, layer.taps), np.int8)
    scales = random.uniform(0.01, 0.02, layer.filters) / np.sqrt(w[0].size)
    return [aligned(array) for array in (x, w, random.integers(-999, 999, layer.filters, np.int32), scales.astype("f"))]


def quantized_entry_point(number: int, layer: Layer) -> str:
    attributes = f"strides<{layer.stride}>, padding<{layer.pad}>, groups<{layer.groups}>, nhwc"
    return f"""
extern "C" const uint8_t* int8_{number}(const uint8_t* data, const int8_t* weights, const int32_t* bias,
                                        const float* scales) {{
  static constexpr auto layer = fn([](auto w, auto b, auto s, auto zero, auto x) {{
    const auto sums = qnn::conv2d(x, w, b, zero, 0, {attributes});
    return qnn::requantize<uint8_t>(sums, s, 0, 1.0, zero);
  }});
  static const int32_t zero = {ZERO_POINT};
  static const auto model = layer.bind(
      View<const int8_t, {layer.filters}, {layer.channels // layer.groups}, {layer.taps}, {layer.taps}>(weights),
      View<const int32_t, {layer.filters}>(bias), View<const float, {layer.filters}>(scales),
      View<const int32_t>(&zero));
  const View<const uint8_t, 1, {layer.size}, {layer.size}, {layer.channels}> x(data);
  static Tensor y = model(x);
  y = model(x);
  return y.data();
}}
"""


# Each of these gives a function to time, and its result.


def quantized_in_weft(function, layer: Layer, shape: tuple):
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in operands(layer)]
    function.restype = ctypes.POINTER(ctypes.c_uint8)
    return lambda: function(*pointers), np.ctypeslib.as_array(function(*pointers), shape)


def quantized_in_onnxruntime(layer: Layer, shape: tuple):
    """The operator to which ONNX Runtime rewrites QLinearConv, without the transposes around it."""
    from onnx import helper

    x, w, b, scales = operands(layer)
    constants = {"one": np.float32(1), "zero": np.uint8(ZERO_POINT), "w": w, "s": scales, "w0": np.int8(0), "b": b}
    node = helper.make_node(
        "QLinearConv",
        ["x", "one", "zero", "w", "s", "w0", "one", "zero", "b"],
        ["y"],
        domain="com.microsoft",
        channels_last=1,
        strides=[layer.stride] * 2,
        pads=[layer.pad] * 4,
        group=layer.groups,
    )
    return onnxruntime_model([node], constants, x, shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression for the layers' names")
    parser.add_argument("--flags", default="-O2 -march=native", help="the compiler's")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each figure")
    parser.add_argument("--step", choices=["build", "time"], help="only build, or only time what was built")
    options = parser.parse_args()

    layers = {number: layer for number, layer in enumerate(LAYERS) if re.search(options.only, str(layer))}
    path = ROOT / "build" / "bench" / "quantized_convolutions.so"
    if options.step != "time":
        entries = [quantized_entry_point(*pair) + entry_point(*pair, "nhwc", False) for pair in layers.items()]
        build(path, PRELUDE + "".join(entries), options.flags)
    if options.step == "build":
        return
    library = ctypes.CDLL(str(path))

    def print_row(name: str, times: np.ndarray) -> None:
        cells = [name, *(f"{taken:.0f}" for taken in times), *(f"{taken / times[0]:.2f}" for taken in times[1:])]
        print("| " + " | ".join(cells) + " |", flush=True)

    print("| Layer | weft int8 | ONNX Runtime int8 | weft float | Gain on ORT | Gain on float |\n" + "|---" * 6 + "|")
    resnet = []
    for number, layer in layers.items():
        side = (layer.size + 2 * layer.pad - layer.taps) // layer.stride + 1
        shape = (1, side, side, layer.filters)
        own, result = quantized_in_weft(library[f"int8_{number}"], layer, shape)
        peer, expected = quantized_in_onnxruntime(layer, shape)
        if not np.array_equal(result, expected):
            sys.exit(f"{layer}: {np.count_nonzero(result != expected)} answers differ")
        floating, _ = in_weft(library[f"nhwc_{number}"], layer, "nhwc", (1, layer.filters, side, side))
        times = np.array(list(best_times({"own": own, "peer": peer, "float": floating}, options.seconds).values()))
        print_row(str(layer), times)
        resnet += [times] * REPEATS.get(str(layer), int(layer.name.startswith("resnet")))
    if len(resnet) == 20:
        print_row("ResNet-18's 20 convolutions", sum(resnet))


if __name__ == "__main__":
    main()
