"""Convolutions and published networks, as rows."""

import sys

import numpy as np
import torch
from building import ROOT, aligned
from jax import lax, nn
from jax import numpy as jnp
from onnx.helper import make_node
from peers import Network, exported, in_onnxruntime, in_pytorch, onnx_model
from row import Row

sys.path.append(str(ROOT / "examples" / "models"))
from launch import REPOSITORIES, fetch

TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)


class Layer:
    """A convolution of square images, padded by half its window. A depthwise one ends in relu6, and others in relu."""

    def __init__(self, channels: int, filters: int, side: int, taps: int = 3, stride: int = 1, groups: int = 1):
        self.channels, self.filters, self.side, self.taps = channels, filters, side, taps
        self.stride, self.groups, self.pad = stride, groups, taps // 2
        self.ceiling = 6 if groups == channels > 1 else None
        kind = "depthwise" if self.ceiling else f"{groups} groups" if groups > 1 else "conv"
        self.name = f"{kind} {taps}×{taps}{f'/{stride}' * (stride > 1)} {channels}→{filters} {side}×{side}"
        self.attributes = f"strides<{stride}>, padding<{self.pad}>, groups<{groups}>"
        self.weight = f"{filters}, {channels // groups}, {taps}, {taps}"
        self.terms = channels // groups * taps**2
        self.flops = 2 * self.terms * filters * ((side - 1) // stride + 1) ** 2

    def images(self, nhwc: bool) -> tuple[str, str]:
        sides = ", ".join(f"({side} - 1) / {self.stride} + 1" for side in "HW")
        form = "N, {1}, {0}" if nhwc else "N, {0}, {1}"
        return form.format(self.channels, "H, W"), form.format(self.filters, sides)

    def sums(self, w, b, x):
        return torch.conv2d(x, w, b, self.stride, self.pad, 1, self.groups)

    def sums_in_jax(self, w, x, nhwc: bool, **options):
        form = "NHWC" if nhwc else "NCHW"
        steps, pads = [self.stride] * 2, [(self.pad, self.pad)] * 2
        return lax.conv_general_dilated(x, w, steps, pads, None, None, (form, "OIHW", form), self.groups, **options)


def convolution(layer: Layer, nhwc: bool) -> Row:
    """Its peers are also given the other layout, as if the data had come that way."""

    def in_nchw(w, b, x):
        return layer.sums(w, b, x).clamp_(0, 6) if layer.ceiling else layer.sums(w, b, x).relu_()

    def in_jax(w, b, x):
        return (layer.sums_in_jax(w, x, nhwc) + (b if nhwc else b[:, None, None])).clip(0, layer.ceiling)

    def onnxruntime_nchw(w, b, x):
        inputs = [aligned(x.transpose(TO_NCHW))]
        run, y = in_onnxruntime(exported(in_nchw, [w, b], inputs), inputs)
        return run, y.transpose(TO_NHWC)

    def pytorch_nhwc(w, b, x):
        w, x = (aligned(each.transpose(TO_NHWC)).transpose(TO_NCHW) for each in (w, x))
        return in_pytorch(in_nchw, [w, b], [x])

    sums = f"conv2d(x, w, b, {layer.attributes}{', nhwc' * nhwc})"
    return Row(
        f"{layer.name}, {'NHWC' if nhwc else 'NCHW'}",
        "w[{}] b[{}] x[{}] -> y[{}]".format(layer.weight, layer.filters, *layer.images(nhwc)),
        {"N": 1, "H": layer.side, "W": layer.side},
        f"clip({sums}, 0, 6)" if layer.ceiling else f"relu({sums})",
        {"formula": (lambda w, b, x: in_nchw(w, b, x.permute(TO_NCHW)).permute(TO_NHWC)) if nhwc else in_nchw},
        {"formula": in_jax},
        others={("ORT", "NCHW"): onnxruntime_nchw} if nhwc else {("PyTorch", "NHWC"): pytorch_nhwc},
        interface="bind",
        bound=("w", "b"),
        adjust=lambda made: made.update(w=made["w"] / np.float32(layer.terms**0.5)),
        flops=layer.flops,
    )


def quantized_convolution(layer: Layer) -> Row:
    """NHWC, from `uint8_t` to `uint8_t` with a zero point of 3, and a scale for each channel."""

    def adjust(made: dict) -> None:
        # Without VNNI, ONNX Runtime's sums saturate on weights of more than 7 bits.
        made.update(
            w=made["w"] // 2, s=np.linspace(0.01, 0.02, layer.filters, dtype="f") / np.float32(layer.terms**0.5)
        )

    def exactly(w, b, s, x):
        sums = layer.sums(w.double(), b.double(), x.permute(TO_NCHW).double() - 3).permute(TO_NHWC)
        return ((sums.float() * s.float()).round() + 3).clamp(0, 255)

    def onnxruntime(w, b, s, x):
        """The operator to which it rewrites QLinearConv, without the transposes around it."""
        constants = {"one": np.float32(1), "zero": np.uint8(3), "w": w, "s": s, "w0": np.int8(0), "b": b}
        attributes = {"strides": [layer.stride] * 2, "pads": [layer.pad] * 4, "group": layer.groups, "channels_last": 1}
        operands = ["x", "one", "zero", "w", "s", "w0", "one", "zero", "b"]
        node = make_node("QLinearConv", operands, ["y"], domain="com.microsoft", **attributes)
        return in_onnxruntime(
            onnx_model([node], constants, {"x": x}, {"y": np.empty(row.operands["y"].shape, "B")}), [x]
        )

    def pytorch(w, b, s, x):
        w, b, s, x = map(torch.from_numpy, (w, b, s, x))
        weights = torch._make_per_channel_quantized_tensor(w, s.double(), torch.zeros(len(s), dtype=torch.long), 0)
        ops, attributes = torch.ops.quantized, ([layer.stride] * 2, [layer.pad] * 2, [1, 1], layer.groups)
        packed = ops.conv2d_prepack(weights, b * s, *attributes)
        data = torch._make_per_tensor_quantized_tensor(x, 1.0, 3).permute(TO_NCHW)
        return (run := lambda: ops.conv2d(data, packed, 1.0, 3)), run().int_repr().permute(TO_NHWC).numpy()

    row = Row(
        f"int8 {layer.name}, NHWC",
        "w:int8_t[{0}] b:int32_t[{1}] s:float[{1}] x[{2}] -> y[{3}]".format(
            layer.weight, layer.filters, *layer.images(True)
        ),
        {"N": 1, "H": layer.side, "W": layer.side},
        f"qnn::requantize<uint8_t>(qnn::conv2d(x, w, b, 3, 0, {layer.attributes}, nhwc), s, 0, 1.0, 3)",
        {},
        others={("ORT", "formula"): onnxruntime, ("PyTorch", "formula"): pytorch},
        interface="bind",
        element="uint8_t",
        bound=("w", "b", "s"),
        adjust=adjust,
        reference=exactly,
        flops=layer.flops,
    )
    return row


def published(model: str, arguments: str) -> dict:
    """The fields of a row in which weft runs a session of an example."""
    file = fetch(model) / "model.safetensors"
    setup = f'{model}::Params params; load_safetensors(R"({file})", params);'
    setup += (
        f"auto call = {model}::network.bind(std::move(params)).reserve({arguments}, threads(omp_get_max_threads()));"
    )
    return {"weft": f"{setup} @ y = call({arguments});", "interface": "statement", "header": f'#include "{model}.hpp"'}


def weights_of(network: Network) -> dict:
    return {name: jnp.asarray(value.numpy()) for name, value in network.module().state_dict().items()}


def resnet18(N: int, side: int) -> Row:
    def load():
        import timm

        return timm.create_model(f"hf-hub:{REPOSITORIES['resnet18']}", pretrained=True)

    def in_jax(x):
        p = weights_of(network)

        def conv_norm(x, conv, norm, stride=1):
            w = p[f"{conv}.weight"]
            scale = p[f"{norm}.weight"] * lax.rsqrt(p[f"{norm}.running_var"] + 1e-5)
            sums = Layer(0, 0, 0, w.shape[-1], stride).sums_in_jax(w, x, nhwc=True)
            return sums * scale + (p[f"{norm}.bias"] - p[f"{norm}.running_mean"] * scale)

        x = nn.relu(conv_norm(x.transpose(TO_NHWC), "conv1", "bn1", 2))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])
        for at in (f"layer{layer}.{block}." for layer in range(1, 5) for block in range(2)):
            halves = at + "downsample.0.weight" in p
            y = conv_norm(nn.relu(conv_norm(x, at + "conv1", at + "bn1", 1 + halves)), at + "conv2", at + "bn2")
            x = nn.relu(y + (conv_norm(x, at + "downsample.0", at + "downsample.1", 2) if halves else x))
        return x.mean((1, 2)) @ p["fc.weight"].T + p["fc.bias"]

    network = Network(load)
    return Row(
        f"ResNet-18 {N}×{side}×{side}",
        "x[N, 3, H, W] -> y[N, 1000]",
        {"N": N, "H": side, "W": side},
        torch={"formula": network},
        jax={"formula": in_jax},
        reference=lambda x: network.module()(x.float()),
        flops=3.63e9 * N * (side / 224) ** 2,
        weight_bytes=4 * 11_689_512,
        **published("resnet18", "x"),
    )


def minilm(N: int, L: int) -> Row:
    class Embedder(torch.nn.Module):
        def __init__(self):
            from transformers import AutoModel

            super().__init__()
            self.bert = AutoModel.from_pretrained(REPOSITORIES["minilm"], attn_implementation="eager")

        def forward(self, ids, mask):
            states = self.bert(ids, mask.long()).last_hidden_state
            return torch.nn.functional.normalize((states * mask[..., None]).sum(1))

    def in_jax(ids, mask):
        p = {name.removeprefix("bert."): value for name, value in weights_of(network).items()}

        def linear(name, x):
            return x @ p[f"{name}.weight"].T + p[f"{name}.bias"]

        def norm(name, x):
            return nn.standardize(x, epsilon=1e-12) * p[f"{name}.LayerNorm.weight"] + p[f"{name}.LayerNorm.bias"]

        words, types, places = (
            p[f"embeddings.{kind}_embeddings.weight"] for kind in ("word", "token_type", "position")
        )
        x = norm("embeddings", words[ids] + types[0] + places[:L])
        for at in (f"encoder.layer.{layer}." for layer in range(6)):
            heads = (
                linear(f"{at}attention.self.{name}", x).reshape(N, L, 12, 32) for name in ("query", "key", "value")
            )
            mixed = nn.dot_product_attention(*heads, mask=mask[:, None, None]).reshape(x.shape)
            x = norm(at + "attention.output", x + linear(at + "attention.output.dense", mixed))
            hidden = nn.gelu(linear(at + "intermediate.dense", x), approximate=False)
            x = norm(at + "output", x + linear(at + "output.dense", hidden))
        pooled = (x * mask[..., None]).sum(1)
        return pooled / jnp.linalg.norm(pooled, axis=1, keepdims=True)

    network, weights = Network(Embedder), 6 * 12 * 384**2
    return Row(
        f"MiniLM-L6 {N}×{L} tokens",
        "ids:int64_t[N, L] mask:bool[N, L] -> y[N, 384]",
        {"N": N, "L": L},
        torch={"formula": network},
        jax={"formula": in_jax},
        adjust=lambda made: made.update(ids=1000 + 70 * made["ids"]),
        reference=lambda *inputs: network.module()(*inputs),
        flops=N * L * (2 * weights + 6 * 4 * L * 384),
        weight_bytes=4 * weights,
        **published("minilm", "ids, mask"),
    )
