"""The rows of each table of `./run bench`."""

from dataclasses import replace

import formulas
import layers
import torch
from layers import Layer
from row import Row


def at_run_time(row: Row) -> Row:
    return replace(row, name=f"{row.name}, run-time", constant=False)


def main() -> list[Row]:
    return [
        formulas.gelu(128, 768),
        formulas.softmax(256, 384),
        formulas.layer_norm(96, 768),
        formulas.z_score(4096, 24),
        formulas.blur(1080, 1920),
        formulas.nearest_centroid(8192, 8, 32),
        formulas.matmul(1024, 1024, 1024),
        formulas.batched_product(500, 26, 72),
        formulas.attention(12, 512, 64),
        formulas.mlp(1),
        layers.convolution(Layer(64, 64, 56), nhwc=False),
        layers.convolution(Layer(96, 96, 56, groups=96), nhwc=True),
        layers.quantized_convolution(Layer(64, 64, 56)),
        layers.resnet18(1, 224),
        layers.minilm(1, 128),
    ]


def odd() -> list[Row]:
    """The main table on other shapes, with run-time extents."""
    rows = [
        formulas.gelu(131, 757),
        formulas.softmax(251, 389),
        formulas.softmax(8191, 10),
        formulas.layer_norm(99, 757),
        formulas.z_score(4099, 23),
        formulas.blur(1087, 1913),
        formulas.nearest_centroid(8209, 7, 37),
        formulas.matmul(1009, 997, 1013),
        formulas.batched_product(487, 29, 67),
        formulas.attention(16, 197, 64),
        formulas.mlp(32),
        layers.convolution(Layer(37, 53, 45), nhwc=False),
        layers.convolution(Layer(100, 100, 45, groups=100), nhwc=True),
        layers.quantized_convolution(Layer(37, 53, 45)),
        layers.resnet18(1, 160),
        layers.minilm(1, 77),
    ]
    return list(map(at_run_time, rows))


def proportions() -> list[Row]:
    """The formulas of the main table on shapes that are far from its own, with run-time extents."""
    shapes = {
        formulas.gelu: [(4001, 35), (3, 50021)],
        formulas.softmax: [(3001, 33), (1201, 70), (4, 50257)],
        formulas.layer_norm: [(3001, 40), (601, 130), (9, 12289)],
        formulas.z_score: [(50021, 3), (1001, 130), (97, 1500)],
        formulas.blur: [(9001, 45), (130, 130)],
        formulas.nearest_centroid: [(20011, 2, 5), (1001, 50, 10), (257, 19, 300)],
        formulas.matmul: [(67, 67, 67), (9, 1500, 1100), (3001, 700, 11), (2001, 13, 900), (41, 9001, 37)],
        formulas.batched_product: [(9001, 4, 5), (2001, 9, 33), (37, 100, 20)],
        formulas.attention: [(96, 17, 32), (2, 1500, 128), (8, 77, 40)],
        formulas.mlp: [(3,), (7,)],
    }
    rows = [formula(*extents) for formula, cases in shapes.items() for extents in cases]
    rows += [layers.convolution(Layer(3, 16, 99), nhwc=False), layers.convolution(Layer(20, 20, 9), nhwc=True)]
    rows += [layers.convolution(Layer(side, side, 777 // side, 5, groups=side), nhwc=True) for side in (11, 70)]
    return list(map(at_run_time, rows))


LAYERS = [
    Layer(3, 64, 224, taps=7, stride=2),  # the first eleven are ResNet-18's
    *(Layer(64 << stage, 64 << stage, 56 >> stage) for stage in range(4)),
    *(Layer(64 << stage, 128 << stage, 56 >> stage, taps, stride=2) for taps in (3, 1) for stage in range(3)),
    Layer(64, 256, 56, taps=1),
    Layer(256, 64, 56, taps=1),
    Layer(256, 128, 64, taps=1),
    Layer(96, 96, 56, groups=96),
    Layer(144, 144, 56, stride=2, groups=144),
    Layer(192, 192, 28, taps=7, groups=192),
    Layer(128, 128, 56, groups=32),
    Layer(128, 128, 28, groups=4),
    Layer(37, 53, 45),
    Layer(19, 23, 31, taps=5),
    Layer(1, 1, 512),
]


def convolutions() -> list[Row]:
    return [layers.convolution(layer, nhwc) for layer in LAYERS for nhwc in (True, False)]


def int8() -> list[Row]:
    return list(map(layers.quantized_convolution, LAYERS))


def small() -> list[Row]:
    """One line on small views, and sessions whose cost is the call."""
    vectors, squares = "a[N] b[N] -> y[N]", "a[N, N] b[N, N] -> y[N, N]"
    lines = [
        ("a * 2 + b", vectors, lambda a, b: a * 2 + b, "y = a * 2 + b;"),
        ("sum(a * b)", "a[N] b[N] -> y[]", torch.dot, "y(0) = (a * b).sum();"),
        ("softmax(a)", vectors, lambda a, _: a.softmax(0), "y = (a - a.maxCoeff()).exp(); y /= y.sum();"),
        ("matmul(a, b)", squares, torch.matmul, "y.matrix().noalias() = a.matrix() * b.matrix();"),
        ("a + transpose(b)", squares, lambda a, b: a + b.T, "y = a + b.transpose();"),
    ]
    rows = [
        Row(f"{weft}, {n}{f'×{n}' * (ends == squares)}", ends, {"N": n}, weft, {"formula": f}, eigen={"formula": eigen})
        for weft, ends, f, eigen in lines
        for n in ([4, 16] if ends == squares else [16, 100, 256])
    ]
    rows.append(
        Row(
            "session of a 16-wide layer",
            "w[16, 16] b[16] x[N, 16] -> y[N, 16]",
            {"N": 1},
            "relu(dense(x, w, b))",
            {"formula": lambda w, b, x: (x @ w.T + b).relu()},
            eigen={"formula": "y.row(0) = (x.row(0).matrix() * w.matrix().transpose() + b.matrix()).array().max(0);"},
            interface="session",
            bound=("w", "b"),
        )
    )
    rows.append(
        Row(
            "session that writes a row of 100,000×64 and reads two",
            "x[N, 64] -> y[1, 64]",
            {"N": 1},
            "static constexpr auto f = fn([](auto state, auto v, auto at) { const auto next = update_slice(state, v, at);"
            "return std::tuple{next, sum(narrow(next, at - 1, 2_c), axis<0>, keepdims)}; });"
            "Tensor<float, dyn, 64> cache(100000); auto call = f.reserve(cache, x, 100000);"
            "@ assign(std::tie(cache, y), call(cache, x, 500));",
            {},
            eigen={
                "formula": "Grid<> cache = Grid<>::Zero(100000, 64);"
                "@ cache.row(500) = x; y = cache.middleRows(499, 2).colwise().sum();"
            },
            interface="statement",
            reference=lambda x: x,
        )
    )
    return [form for row in rows for form in (row, at_run_time(row))]


TABLES = {table.__name__: table for table in (main, odd, proportions, small, convolutions, int8)}
