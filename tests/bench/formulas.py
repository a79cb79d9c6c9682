"""The workloads, each as a function from its extents to a row."""

import torch
import torch.nn.functional as F
from building import aligned
from jax import nn
from jax import numpy as jnp
from onnx.helper import make_node
from peers import in_onnxruntime, onnx_model
from row import Row

XT_KEPT = "xt::keep_dims | xt::evaluation_strategy::immediate"


def gelu(R: int, C: int) -> Row:
    return Row(
        f"gelu(x + b) {R}×{C}",
        "x[R, C] b[C] -> y[R, C]",
        {"R": R, "C": C},
        "gelu(x + b)",
        {"formula": lambda x, b: F.gelu(x + b)},
        {"formula": lambda x, b: nn.gelu(x + b, approximate=False)},
        {
            "formula": "gelu_formula(y, x, b);",
            "rows": "each(x.rows(), [=](Index i) mutable { y.row(i) = gelu(x.row(i) + b); });",
        },
        {"formula": "xt::noalias(y) = x + b; xt::noalias(y) = 0.5F * y * (1.0F + xt::erf(y * 0.70710678F));"},
        flops=26 * R * C,  # a polynomial of degree 12
    )


def softmax(R: int, C: int) -> Row:
    return Row(
        f"softmax {R}×{C}",
        "x[R, C] -> y[R, C]",
        {"R": R, "C": C},
        "softmax(x)",
        {"formula": lambda x: x.softmax(-1)},
        {"formula": nn.softmax},
        {
            "formula": "softmax_formula(y, x);",
            "rows": "each(x.rows(), [=](Index i) mutable { softmax_row(y.row(i), x.row(i)); });",
        },
        {
            "formula": f"xt::noalias(y) = xt::exp(x - xt::amax(x, {{1}}, {XT_KEPT}));"
            f"xt::noalias(y) /= xt::sum(y, {{1}}, {XT_KEPT});"
        },
        flops=18 * R * C,  # exp takes eight multiply-adds
    )


def layer_norm(R: int, C: int) -> Row:
    def in_jax(x, r, g, b):
        return nn.standardize(x + r, epsilon=1e-5) * g + b

    return Row(
        f"layer_norm(x + r) {R}×{C}",
        "x[R, C] r[R, C] g[C] b[C] -> y[R, C]",
        {"R": R, "C": C},
        "layer_norm(x + r, g, b)",
        {"formula": lambda x, r, g, b: F.layer_norm(x + r, (C,), g, b)},
        {"formula": in_jax},
        {
            "formula": "layer_norm_formula(y, x + r, g, b);",
            "rows": "each(x.rows(), [=](Index i) mutable { layer_norm_row(y.row(i), x.row(i) + r.row(i), g, b); });",
        },
        {
            "formula": f"xt::noalias(y) = x + r; xt::noalias(y) -= xt::eval(xt::sum(y, {{1}}, {XT_KEPT}) / {C}.0F);"
            f"xt::noalias(y) = y / xt::eval(xt::sqrt(xt::sum(y * y, {{1}}, {XT_KEPT}) / {C}.0F + 1e-5F)) * g + b;"
        },
    )


def z_score(R: int, C: int) -> Row:
    return Row(
        f"z-score of columns {R}×{C}",
        "x[R, C] -> y[R, C]",
        {"R": R, "C": C},
        "(x - mean(x, axis<0>)) / sqrt(var(x, axis<0>))",
        {"formula": lambda x: (x - x.mean(0)) / x.var(0, unbiased=False).sqrt()},
        {"formula": lambda x: (x - x.mean(0)) / jnp.sqrt(x.var(0))},
        {"formula": "z_score_formula(y, x);", "rows": "z_score_rows(y, x);"},
        {
            "formula": f"xt::noalias(y) = x - xt::eval(xt::sum(x, {{0}}, {XT_KEPT}) / {R}.0F);"
            f"xt::noalias(y) /= xt::eval(xt::sqrt(xt::sum(y * y, {{0}}, {XT_KEPT}) / {R}.0F));"
        },
    )


def blur(R: int, C: int) -> Row:
    def formula(x):
        across = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) * (1 / 3)
        return (across[:-2] + across[1:-1] + across[2:]) * (1 / 3)

    def thirds(view: str) -> str:
        return f"({' + '.join(view.format(part) for part in ('0_c, -2_c', '1_c, -1_c', '2_c, none'))}) * (1.0F / 3)"

    def in_xtensor(view: str) -> str:
        return thirds(view).replace("_c", "").replace("none", "xt::xnone()")

    return Row(
        f"3×3 blur {R}×{C}",
        "x[R, C] -> y[R - 2, C - 2]",
        {"R": R, "C": C},
        f"[&] {{ const auto across = {thirds('slice(x, range(), range({}))')}; return {thirds('slice(across, range({}))')}; }}()",
        {"formula": formula},
        {"formula": formula},
        {"formula": "y = down(across(x));", "three lines": "blur_lines(y, x);"},
        {
            "formula": f"xt::xtensor<float, 2> across; @ xt::noalias(across) = {in_xtensor('xt::view(x, xt::all(), xt::range({}))')};"
            f"xt::noalias(y) = {in_xtensor('xt::view(across, xt::range({}))')};"
        },
        interface="fn",
    )


def nearest_centroid(R: int, C: int, K: int) -> Row:
    def formula(x, c):
        return ((x[:, None] - c) ** 2).sum(2).argmin(1)

    def product(x, c):
        return ((c * c).sum(1) / 2 - x @ c.T).argmin(1)

    return Row(
        f"nearest of {K} centroids {R}×{C}",
        "x[R, C] c[K, C] -> y:int64_t[R]",
        {"R": R, "C": C, "K": K},
        "argmin(sum(square(expand_dims(x, axis<1>) - c), axis<2>), axis<1>)",
        {"formula": formula, "product": product},
        {"formula": formula, "product": product},
        {
            "formula": "for (Index i = 0; i < x.rows(); ++i) nearest_row(y, x, c, i);",
            "rows": "each(x.rows(), [=](Index i) { nearest_row(y, x, c, i); });",
            "product": "Grid<> distances(c.rows(), x.rows()); @ nearest_by_product(y, x, c, distances);",
        },
        {
            "formula": "y = xt::argmin(xt::eval(xt::sum(xt::square(xt::view(x, xt::all(), xt::newaxis()) - c), {2})), 1);"
        },
        flops=2 * R * C * K,
    )


def matmul(R: int, K: int, C: int) -> Row:
    return Row(
        f"matmul {R}×{K}×{C}",
        "a[R, K] b[K, C] -> y[R, C]",
        {"R": R, "K": K, "C": C},
        "matmul(a, b)",
        {"formula": torch.matmul},
        {"formula": jnp.matmul},
        {"formula": "y.matrix().noalias() = a.matrix() * b.matrix();"},
        flops=2 * R * K * C,
    )


def batched_product(B: int, R: int, C: int) -> Row:
    loop = f"each({B}, [=](Index i) {{ member<{{0}}>(y, i, {B}).noalias() = {{1}}; }});"
    a, b = (f"member<{{0}}>({name}, i, {B})" for name in "ab")
    return Row(
        f"batched X Yᵀ {B}×{R}×{C}",
        "a[B, R, C] b[B, R, C] -> y[B, R, R]",
        {"B": B, "R": R, "C": C},
        "matmul(a, transpose(b, axes<0, 2, 1>))",
        {"formula": lambda a, b: a @ b.transpose(1, 2)},
        {"formula": lambda a, b: a @ b.mT},
        {
            "formula": loop.replace("{1}", f"{a} * {b}.transpose()").replace("{0}", "Dynamic"),
            "lazy": loop.replace("{1}", f"{a}.lazyProduct({b}.transpose())").replace("{0}", str(R)),
        },
        flops=2 * B * R * R * C,
    )


def attention(H: int, L: int, D: int) -> Row:
    def fused(*operands):
        side_by_side = [aligned(each.transpose(1, 0, 2)).reshape(1, L, -1) for each in operands]
        node = make_node("MultiHeadAttention", list("qkv"), ["y"], domain="com.microsoft", num_heads=H)
        model = onnx_model([node], {}, dict(zip("qkv", side_by_side, strict=True)), {"y": side_by_side[0]})
        run, y = in_onnxruntime(model, side_by_side)
        return run, y.reshape(L, H, D).transpose(1, 0, 2)

    return Row(
        f"attention {H}×{L}×{D}",
        "q[H, L, D] k[H, L, D] v[H, L, D] -> y[H, L, D]",
        {"H": H, "L": L, "D": D},
        "attention(q, k, v)",
        {
            "formula": lambda q, k, v: (q @ k.transpose(1, 2) * D**-0.5).softmax(-1) @ v,
            "fused": lambda q, k, v: F.scaled_dot_product_attention(q[None], k[None], v[None]),
        },
        {"formula": lambda q, k, v: nn.softmax(q @ k.mT * D**-0.5) @ v},
        {"rows": f"attention_heads(y, q, k, v, {H});"},
        others={("ORT", "MultiHeadAttention"): fused},
        flops=4 * H * L * L * D,
    )


def mlp(B: int) -> Row:
    def formula(w1, b1, w2, x):
        return (x @ w1.T + b1).clip(0) @ w2.T

    return Row(
        f"MLP 784-128-10, batch {B}",
        "w1[128, 784] b1[128] w2[10, 128] x[B, 784] -> y[B, 10]",
        {"B": B},
        "dense(relu(dense(x, w1, b1)), w2)",
        {"formula": formula},
        {"formula": formula},
        {
            spelling: f"Grid<{1 if B == 1 else 'Dynamic'}, {width}> hidden({B}, 128); @"
            "hidden.matrix().noalias() = x.matrix() * w1.matrix().transpose(); hidden = (hidden.rowwise() + b1).max(0);"
            "y.matrix().noalias() = hidden.matrix() * w2.matrix().transpose();"
            for spelling, width in [("formula", "Dynamic"), ("fixed sizes", 128)]
        },
        interface="bind",
        bound=("w1", "b1", "w2"),
        flops=2 * B * 128 * 794,
    )
